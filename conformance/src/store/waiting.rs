//! `MailboxStore::wait`.

use super::fixture::*;
use crate::harness::promptly;
use ackord_core::State;
use ackord_core::lifecycle::{Event, Next};
use ackord_core::store::Change;
use futures::future::join;
use std::time::Duration;

/// Checks that a worker who is already waiting gets `id` once `cause` has happened.
async fn assert_wakes(f: &Fixture, id: &str, cause: impl Future<Output = ()>) {
    let worker = async {
        loop {
            f.store.wait(&f.mailbox).await.unwrap();
            match f.claim_ids().await {
                claimed if claimed.is_empty() => tokio::task::yield_now().await,
                claimed => return claimed,
            }
        }
    };
    let cause = async {
        tokio::time::sleep(MOMENT / 2).await;
        cause.await;
    };
    assert_eq!(promptly(&format!("a wait to end for {id:?}"), join(worker, cause)).await.0, [id]);
}

pub(super) async fn a_wait_ends_whenever_there_is_work_already(f: &Fixture) {
    f.put([message("a")]).await;
    for _ in 0..3 {
        promptly("a wait to see what is due", f.store.wait(&f.mailbox)).await.unwrap();
    }
    assert_eq!(f.claim_ids().await, ["a"], "waiting takes nothing");
}

pub(super) async fn a_wait_ends_for_a_new_message_even_after_one_was_cancelled(f: &Fixture) {
    let _ = tokio::time::timeout(TICK, f.store.wait(&f.mailbox)).await;
    assert_wakes(f, "a", f.put([message("a")])).await;
    assert_wakes(f, "b", f.put([message("b")])).await;
}

pub(super) async fn a_wait_ends_when_a_back_off_or_a_lease_does(f: &Fixture) {
    f.hold(message("a")).await;
    assert_wakes(f, "a", f.apply("a", step(State::Returned, Next::After(MOMENT)))).await;
    f.apply("a", step(State::Retried, Next::AsBefore)).await;
    assert_eq!(f.claim(MANY, MOMENT).await.len(), 1);
    assert_wakes(f, "a", async {}).await;
}

pub(super) async fn a_wait_ends_for_a_replay_an_unblocked_key_or_a_follow_up(f: &Fixture) {
    f.put(["k1", "k2"].map(keyed)).await;
    f.claim_all().await;
    f.kill("k1", "no rider").await;
    assert_wakes(f, "k1", f.happen("k1", Event::Replayed)).await;
    assert_wakes(f, "k2", f.finish("k1")).await;
    let alerts = f.beside("alerts");
    let follow_ups = vec![(alerts.mailbox.clone(), message("alert"))];
    let change = Change { follow_ups, ..Change::new(f.entry("k2").await.token, success()) };
    assert_wakes(&alerts, "alert", async { assert_eq!(f.settle([change]).await, [true]) }).await;
}

pub(super) async fn an_idle_worker_is_not_kept_busy(f: &Fixture) {
    f.put(["a-leased", "b-later", "c-dead", "c-blocked", "d-finished"].map(keyed)).await;
    f.claim_all().await;
    f.apply("b-later", step(State::Returned, Next::After(HOUR))).await;
    f.kill("c-dead", "no rider").await;
    f.finish("d-finished").await;
    f.beside("busy").put([message("elsewhere")]).await;
    let worker = async {
        for _ in 0..25 {
            f.store.wait(&f.mailbox).await.unwrap();
            assert_eq!(f.claim_ids().await, NONE);
        }
    };
    // A slow machine can only make the worker wake less often.
    assert!(tokio::time::timeout(Duration::from_millis(400), worker).await.is_err(), "it woke 25 times for nothing");
}
