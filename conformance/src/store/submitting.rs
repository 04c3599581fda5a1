//! `MailboxStore::submit`.

use super::fixture::*;
use crate::harness::numbered;
use crate::samples;
use ackord_core::lifecycle::Event;
use ackord_core::message::{MAX_BODY, MAX_DELAY, MAX_HEADERS, MAX_NAME};
use ackord_core::store::Prune;
use ackord_core::{Error, Message, State};
use futures::future::join_all;
use std::time::Duration;

async fn assert_conflict(f: &Fixture, messages: &[Message], taken: &str) {
    match f.store.submit(messages).await {
        Err(Error::Conflict { id }) => assert_eq!(id, taken),
        other => panic!("{messages:?} gave {other:?}, not a conflict"),
    }
}

pub(super) async fn submitting_the_same_message_again_does_nothing(f: &Fixture) {
    let mut rich = samples::with_properties(keyed("a")).exchange("orders").expect("billing");
    rich.headers = samples::headers();
    f.put([rich.clone(), rich.clone()]).await;
    let entry = f.entry("a").await;
    f.put([rich.clone().header("traceparent", "another call"), message("b")]).await;
    assert_eq!((f.entry("a").await, f.record("a").await.message), (entry, rich.clone()));
    assert_eq!(f.claim_ids().await, ["a", "b"]);
    f.finish("a").await;
    f.put([rich]).await;
    assert_eq!(f.record("a").await.progress.state, State::Confirmed);
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn a_different_message_under_a_held_id_is_a_conflict(f: &Fixture) {
    f.put(["open", "finished"].map(message)).await;
    f.claim_all().await;
    f.finish("finished").await;
    for id in ["open", "finished"] {
        let held = message(id);
        for different in [
            Message::with_id(id, &held.topic, "another body"),
            Message::with_id(id, "another.topic", held.body.clone()),
            held.clone().key("k"),
            held.clone().exchange("orders"),
            held.clone().header("tenant", "acme"),
        ] {
            assert_conflict(f, &[message("before"), different, message("after")], id).await;
        }
        assert_eq!(f.record(id).await.message, held);
    }
    assert_conflict(f, &[message("twice"), keyed("twice")], "twice").await;
    assert_eq!(f.listed().await, ["open", "finished"], "a refused batch stores nothing");
}

pub(super) async fn a_long_batch_is_stored_whole_and_in_order_or_not_at_all(f: &Fixture) {
    let ids: Vec<_> = numbered("m", 2500).into_iter().rev().collect();
    let mut batch: Vec<_> = ids.iter().map(message).chain([keyed("held")]).collect();
    f.put([message("held")]).await;
    assert!(matches!(f.store.submit(&batch).await, Err(Error::Conflict { .. })));
    assert_eq!(f.listed().await, ["held"]);
    batch.pop();
    f.put(batch).await;
    assert_eq!(f.listed().await[1..], ids);
}

pub(super) async fn one_of_several_rivals_for_an_id_wins(f: &Fixture) {
    let rivals = (0..6).map(|n| {
        let (store, rival) = (f.store.clone(), Message::with_id("a", "topic", n.to_string()));
        tokio::spawn(async move { store.submit(std::slice::from_ref(&rival)).await.map(|()| rival) })
    });
    let (won, lost): (Vec<_>, Vec<_>) = join_all(rivals).await.into_iter().map(Result::unwrap).partition(Result::is_ok);
    assert!(lost.iter().all(|result| matches!(result, Err(Error::Conflict { .. }))), "{lost:?}");
    assert_eq!(Vec::from_iter(won.into_iter().flatten()), [f.claim_one().await.message]);
}

pub(super) async fn a_repeat_is_known_after_its_body_is_pruned(f: &Fixture) {
    f.hold(message("a")).await;
    f.finish("a").await;
    f.pass(TICK).await;
    assert_eq!(f.store.prune(&f.mailbox, Prune::Bodies, Duration::ZERO, 10).await.unwrap(), 1);
    f.put([message("a")]).await;
    assert_conflict(f, &[keyed("a")], "a").await;
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn a_forgotten_id_can_be_submitted_anew(f: &Fixture) {
    f.hold(message("a")).await;
    f.kill("a", "unroutable").await;
    f.happen("a", Event::Discarded { remember: false }).await;
    assert_eq!(f.hold(keyed("a")).await.message, keyed("a"));
}

pub(super) async fn a_message_over_a_limit_refuses_its_batch(f: &Fixture) {
    let long = "x".repeat(MAX_NAME + 1);
    for bad in [
        message(&long),
        message(""),
        message("nul\0"),
        message("a").key(&long),
        message("a").exchange(&long),
        message("a").header(&long, 1),
        message("a").header("h", "x".repeat(MAX_HEADERS)),
        message("a").delay(MAX_DELAY + HOUR),
        Message::with_id("a", &long, ""),
        Message::with_id("a", "topic", vec![0; MAX_BODY + 1]),
    ] {
        let result = f.store.submit(&[message("good"), bad]).await;
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
    assert_eq!(f.listed().await, NONE);
}

pub(super) async fn a_message_is_due_after_its_delay(f: &Fixture) {
    let delayed = [message("decade").delay(MAX_DELAY), message("hour").delay(HOUR), message("soon").delay(MOMENT)];
    let ((), span) = f.timed(f.put(delayed.clone())).await;
    span.plus(MAX_DELAY).assert_has(f.record("decade").await.due);
    span.plus(HOUR).assert_has(f.record("hour").await.due);
    let claimed = f.claim_when_due().await;
    assert!(claimed.at >= span.start + MOMENT - TICK && !claimed.abandoned, "{claimed:?}");
    assert_eq!(claimed.message, delayed[2]);
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn a_delayed_message_holds_its_key(f: &Fixture) {
    f.put([keyed("k1").delay(HOUR), keyed("k2"), keyed("j1"), keyed("j2").delay(HOUR), keyed("j3")]).await;
    assert_eq!(f.claim_ids().await, ["j1"]);
    f.finish("j1").await;
    assert_eq!(f.claim_ids().await, NONE, "unblocking does not cut a delay short");
    assert_eq!(f.record("j3").await.blocker.as_deref(), Some("j2"));
}

pub(super) async fn a_delayed_message_ages_from_the_end_of_its_delay(f: &Fixture) {
    f.put([message("a").delay(HOUR)]).await;
    f.pass(MOMENT).await;
    assert_eq!(f.stats().await.oldest_waiting.unwrap_or_default(), Duration::ZERO);
    assert!(f.busy().await);
}
