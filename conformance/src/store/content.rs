//! What goes in comes out.

use super::fixture::*;
use crate::samples;
use ackord_core::lifecycle::{Next, Step};
use ackord_core::message::MAX_BODY;
use ackord_core::receipt::{ReceiptRequest, ReceiptStatus, Route};
use ackord_core::store::Filter;
use ackord_core::{Cause, Failure, Message, Progress, State};

pub(super) async fn every_field_and_header_type_survives(f: &Fixture) {
    let mut sent = samples::with_properties(keyed("a")).exchange("orders").expect("billing").broadcast();
    sent.headers = samples::headers();
    sent.headers.insert("infinity".into(), f64::NEG_INFINITY.into());
    let route = Route { exchange: Some("receipts".into()), topic: "till".into() };
    sent.receipt_request = Some(ReceiptRequest { route, id: "a".into(), send: "17".into() });
    let claimed = f.hold(sent.clone()).await;
    assert_eq!((&claimed.message, claimed.damage), (&sent, None));
    f.finish("a").await;
    assert_eq!(f.record("a").await.message, sent);
}

pub(super) async fn odd_ids_topics_and_keys_stay_exact_and_distinct(f: &Fixture) {
    let names = samples::odd_names();
    let sent: Vec<_> = names.iter().map(|name| Message::with_id(name, name, name.clone()).key(name)).collect();
    f.put(sent.clone()).await;
    let mut claimed = f.claim_all().await;
    claimed.sort_by_key(|claimed| claimed.token.seq);
    assert_eq!(Vec::from_iter(claimed.into_iter().map(|claimed| claimed.message)), sent);
    for message in sent {
        let name = Some(message.id.clone());
        assert_eq!(f.list(Filter { topic: name.clone(), ..Filter::default() }).await, name.as_slice());
        assert_eq!(f.list(Filter { key: name.clone(), ..Filter::default() }).await, name.as_slice());
        f.finish(&message.id).await;
        assert_eq!(f.record(&message.id).await.message, message);
    }
}

pub(super) async fn empty_binary_and_large_bodies_survive(f: &Fixture) {
    for size in [0, 1, 300, MAX_BODY / 16] {
        let sent = Message::with_id(size.to_string(), "", samples::body(size)).exchange("orders");
        assert!(f.hold(sent.clone()).await.message == sent, "a body of {size} bytes was claimed changed");
        assert!(f.record(&sent.id).await.message == sent, "a body of {size} bytes was read changed");
    }
}

pub(super) async fn progress_is_kept_as_given(f: &Fixture) {
    f.hold(message("a")).await;
    let long = Failure::permanent("'語\" \\ %\n\0".repeat(1000)).reason();
    let mut full =
        Progress { state: State::Retried, attempts: 2_000_000_000, error: Some(long), ..Progress::default() };
    let detail = &mut full.detail;
    (detail.outages, detail.crashes, detail.resends, detail.alone, detail.doubtful) = (255, 2, 3, true, true);
    (detail.sent, detail.cause) = (Some(f.now().await), Some(Cause::NoReceipt));
    detail.receipts = [("bill\"ing 語".into(), ReceiptStatus::Stored)].into();
    let mut blank = Progress { error: Some(String::new()), ..Progress::default() };
    blank.detail.sent = full.detail.sent;
    let steps = [full, blank.clone(), Progress { error: None, ..blank }];
    for progress in steps.clone() {
        f.apply("a", Step { progress: progress.clone(), next: Next::AsBefore, record: true }).await;
        assert_eq!(f.entry("a").await.progress, progress);
        assert_eq!(f.record("a").await.progress, progress);
        assert_eq!(f.claim_one().await.progress, progress);
    }
    assert_eq!(f.history("a").await, steps);
}

pub(super) async fn empty_calls_and_unknown_ids_find_nothing(f: &Fixture) {
    f.put([]).await;
    assert_eq!(f.claim_ids().await, NONE);
    assert!(f.renew(&[], HOUR).await.is_empty() && f.settle([]).await.is_empty());
    assert_eq!(f.store.peek(&f.mailbox, &[]).await.unwrap(), []);
    assert_eq!((f.peek("a").await, f.get("a").await), (None, None));
    assert_eq!(f.listed().await, NONE);
    assert!(!f.busy().await);
    assert_eq!(f.store.overview(&f.mailbox, 10).await.unwrap(), Default::default());
    assert_eq!(f.store.stats().await.unwrap(), [].into());
}
