//! Arbitrary deliveries. Each is handled or dies with a reason, and what follows it gets through.

use crate::receipts::{awaiting, receipt};
use crate::{lab::*, seen::Seen, setup::*};
use ackord::core::broker::Outcome;
use ackord::{Mailbox, Message, ReceiptStatus, State, Value};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;
use std::collections::BTreeSet;

trials! {
    // The local broker carries anything, so only there does every case reach the store.
    [&STORES[..], &SERVERS].concat() => no_delivery_is_lost_or_stalls_its_queue;
    STORES => no_receipt_stalls_the_receipts_behind_it;
    BACKENDS => no_request_for_receipts_stalls_the_answers_to_others;
}

/// The same `count` values of `strategy` in every run. They go through one engine together, so they are not shrunk.
fn cases<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Text that fits a regular expression, which is compiled once.
pub fn like(pattern: &str) -> BoxedStrategy<String> {
    proptest::string::string_regex(pattern).unwrap().boxed()
}

fn text() -> BoxedStrategy<String> {
    let odd = like(r#"([\x00\r\n\t '"\\%_,.*#>:{}\x1b\x7f\u{202e}\u{ffff}é𝄞]|[a-c]|sha256:){0,6}"#);
    let long = (odd.clone(), 60..300_usize, like("[é\x00x𝄞]"))
        .prop_map(|(start, times, letter)| start + &letter.repeat(times));
    prop_oneof![8 => odd, 1 => long].boxed()
}

fn value() -> BoxedStrategy<Value> {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        2 => any::<i64>().prop_map(Value::Int),
        2 => proptest::num::f64::ANY.prop_map(Value::Float),
        1 => any::<u64>().prop_map(Value::Timestamp),
        1 => any::<(u8, u32)>().prop_map(|(scale, unscaled)| Value::Decimal { scale, unscaled }),
        6 => text().prop_map(Value::Text),
        2 => vec(any::<u8>(), 0..6).prop_map(Value::Bytes),
        1 => (28..45).prop_map(nested),
    ];
    let name = prop_oneof![text(), like(r"\$(bytes|table|float|decimal|timestamp)")];
    leaf.prop_recursive(3, 8, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::Array),
            btree_map(name.clone(), inner, 0..3).prop_map(Value::Table)
        ]
    })
    .boxed()
}

/// Publishes each message by itself, and returns those that the broker took.
async fn offer(lab: &Lab, messages: Vec<Message>) -> Vec<Message> {
    let (publisher, mut taken) = (lab.broker.publisher().await.unwrap(), Vec::new());
    for message in messages {
        match &publisher.publish(&[&message]).await[..] {
            [Outcome::Confirmed] => taken.push(message),
            [Outcome::Refused(_) | Outcome::Suspect(_)] if lab.wire != Wire::Local => {}
            outcome => panic!("{outcome:?} for {message:?}"),
        }
    }
    taken
}

/// Waits until `mailbox` holds `count` messages, each handled or dead with a reason, and returns how many are dead.
async fn until_dealt_with(lab: &Lab, mailbox: &Mailbox, count: usize) -> usize {
    let is_done = |stats: &ackord::admin::Stats| {
        stats.count(State::Confirmed) + stats.count(State::Dead) == count as u64 && stats.oldest_waiting.is_none()
    };
    until(&format!("{count} messages to be dealt with"), async || lab.stats(mailbox).await, is_done).await;
    let dead = lab.list(mailbox, Some(State::Dead)).await;
    assert!(dead.iter().all(|dead| dead.progress.error.as_ref().is_some_and(|error| !error.is_empty())));
    dead.len()
}

async fn no_delivery_is_lost_or_stalls_its_queue(lab: Lab) {
    let seen = Seen::default();
    let name = prop_oneof![text(), like("ackord-(send|expect|receipt-to)|x-death|x-delivery-count|traceparent")];
    let parts = (text(), text(), proptest::option::of(value()), btree_map(name, value(), 0..3), text());
    let messages = cases(150, parts).into_iter().enumerate().map(|(n, (id, topic, key, headers, property))| {
        let mut message = Message::with_id(id, topic, n.to_string()).exchange(&lab.name).kind(property);
        message.headers = headers;
        message.headers.extend(key.map(|key| ("ackord-key".to_owned(), key)));
        message
    });
    let ackord = lab.start(lab.queue().bind(&lab.name, "#"), seen.handler()).await;
    ackord.idle(MOMENT).await.unwrap();
    let mut taken = offer(&lab, messages.collect()).await;
    assert!(taken.len() > 20, "the broker took only {}", taken.len());

    let mut ids = BTreeSet::new();
    taken.retain(|message| message.id.is_empty() || ids.insert(message.id.clone()));
    lab.publish([lab.message("the last")]).await;
    lab.until_state(&lab.inbox, "the last", State::Confirmed).await;
    ackord.idle(MOMENT).await.unwrap();
    assert!(ackord.health().is_ready(), "{:?}", ackord.health());

    let (handled, mut bodies) = (seen.ids(), Vec::new());
    for stored in lab.list(&lab.inbox, None).await.iter().filter(|stored| stored.id != "the last") {
        let record = lab.record(&lab.inbox, &stored.id).await.unwrap();
        let is_handled = handled.iter().filter(|id| **id == stored.id).count() == 1;
        let is_explained = error(&record).contains("nests deeper") || record.blocker.is_some();
        assert!(is_handled != is_explained, "{record:?}");
        bodies.push(record.message.body);
    }
    assert_eq!(sorted(bodies), sorted(taken.into_iter().map(|message| message.body)));
}

async fn no_receipt_stalls_the_receipts_behind_it(lab: Lab) {
    const COUNT: usize = 150;
    let stamp = prop_oneof![text(), any::<i64>().prop_map(|n| n.to_string()), like("-?[0-9]{1,18}")];
    let field = |usual| prop_oneof![3 => like(usual), 1 => text()];
    let entry = (field("order|other"), field("a|c"), field("awaited|stored|dead|handled"), stamp).prop_map(
        |(id, consumer, status, send)| json!({"id": id, "consumer": consumer, "status": status, "send": send}),
    );
    let body = prop_oneof![
        6 => vec(entry, 0..3).prop_map(|entries| json!(entries).to_string().into_bytes()),
        1 => value().prop_map(|value| json!(value).to_string().into_bytes()),
        1 => vec(any::<u8>(), 0..20),
        1 => Just(vec![b'['; 100_000]),
    ];
    let (ackord, route) = awaiting(&lab).await;
    offer(&lab, cases(COUNT, body).into_iter().map(|body| Message::new(&route, body)).collect()).await;

    let dead = until_dealt_with(&lab, &Mailbox::ReceiptsIn, COUNT).await;
    assert!((1..COUNT).contains(&dead), "{dead} are dead");
    let sent = lab.record(OUTBOX, "order").await.unwrap();
    assert_eq!(sent.progress.detail.awaited().collect::<Vec<_>>(), ["b"]);
    lab.publish(["a", "b"].map(|consumer| receipt(&route, "order", consumer, "handled"))).await;
    lab.until_record(OUTBOX, "order", |sent| sent.finished.is_some()).await;
    assert!(ackord.health().is_ready(), "{:?}", ackord.health());
}

async fn no_request_for_receipts_stalls_the_answers_to_others(lab: Lab) {
    let header = || proptest::option::weighted(0.9, prop_oneof![5 => text().prop_map(Value::Text), 1 => value()]);
    let requests = cases(60, (header(), proptest::option::of(header()), header(), any::<bool>()));
    let messages = requests.into_iter().enumerate().map(|(n, (to, exchange, send, is_alone))| {
        let expect = if is_alone { lab.name.clone() } else { format!(",other,{},", lab.name) };
        let mut message = lab.message(n).header("ackord-expect", expect);
        let headers =
            [("ackord-receipt-to", to), ("ackord-receipt-exchange", exchange.flatten()), ("ackord-send", send)];
        message.headers.extend(headers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        message
    });
    let ackord = lab.start(lab.queue(), Seen::default().handler()).await;
    ackord.idle(MOMENT).await.unwrap();
    let taken = offer(&lab, messages.collect()).await.len();
    ackord.send(lab.message("honest").expect(&lab.name)).await.unwrap();

    let sent = lab.until_record(OUTBOX, "honest", |sent| sent.finished.is_some()).await;
    assert_eq!(sent.progress.detail.receipts[&lab.name], ReceiptStatus::Handled);
    assert_eq!(until_dealt_with(&lab, &lab.inbox, taken + 1).await, 0);
    let refused = async || lab.list(&Mailbox::ReceiptsOut, Some(State::Returned)).await;
    until("an answer that the broker refused", refused, |refused| !refused.is_empty()).await;
}
