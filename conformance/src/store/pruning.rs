//! `MailboxStore::prune`.

use super::fixture::*;
use crate::harness::numbered;
use ackord_core::lifecycle::Next;
use ackord_core::store::{Change, Prune, Record};
use ackord_core::{Bytes, State};
use futures::future::join_all;
use std::time::Duration;

async fn prune(f: &Fixture, what: Prune, age: Duration, limit: usize) -> usize {
    f.store.prune(&f.mailbox, what, age, limit).await.unwrap()
}

/// Prunes all that is closed by now, and says how many that was.
async fn prune_all(f: &Fixture, what: Prune) -> usize {
    f.pass(TICK).await;
    let mut total = 0;
    loop {
        match prune(f, what, Duration::ZERO, 1000).await {
            0 => return total,
            pruned => total += pruned,
        }
        assert!(total < 10_000, "pruning counts the same messages again");
    }
}

async fn add_finished(f: &Fixture, ids: &[String]) {
    f.put(ids.iter().map(message)).await;
    f.settle(f.claim_all().await.iter().map(|claimed| Change::new(claimed.token, success()))).await;
    f.pass(TICK).await;
}

pub(super) async fn pruning_never_touches_an_open_message_or_another_mailbox(f: &Fixture) {
    let other = f.beside("other");
    add_finished(&other, &["finished".into()]).await;
    let open = ["a-leased", "b-later", "c-dead", "c-blocked", "d-awaited", "e-pending"];
    f.put(open[..5].iter().map(keyed).chain([message("finished")])).await;
    f.claim_all().await;
    f.apply("b-later", step(State::Returned, Next::After(HOUR))).await;
    f.kill("c-dead", "no rider").await;
    f.await_receipt("d-awaited").await;
    f.finish("finished").await;
    f.put([keyed("e-pending")]).await;
    let before = join_all(open.map(|id| f.record(id))).await;
    assert_eq!((prune_all(f, Prune::Bodies).await, prune_all(f, Prune::Messages).await), (1, 1));
    assert_eq!(join_all(open.map(|id| f.record(id))).await, before);
    assert_eq!(f.listed().await, open);
    assert_eq!(other.record("finished").await.message, message("finished"));
}

pub(super) async fn pruning_goes_by_when_a_message_was_closed(f: &Fixture) {
    f.hold(message("stored-first")).await;
    add_finished(f, &["closed-first".into()]).await;
    f.pass(MOMENT * 2).await;
    let ((), closing) = f.timed(f.finish("stored-first")).await;
    for what in [Prune::Bodies, Prune::Messages] {
        assert_eq!(prune(f, what, HOUR, 10).await, 0);
    }
    let (_, pruning) = f.timed(prune(f, Prune::Messages, MOMENT * 2, 10)).await;
    let listed = f.listed().await;
    // On a starved machine the second may have grown old too, and then it is right to prune it.
    let grew_old = pruning.end + TICK >= closing.start + MOMENT * 2;
    assert!(listed == ["stored-first"] || (grew_old && listed.is_empty()), "{listed:?}");
}

pub(super) async fn pruning_bodies_keeps_the_rest(f: &Fixture) {
    f.hold(keyed("a").header("tenant", "acme")).await;
    f.apply("a", step(State::Confirmed, Next::Finish)).await;
    let mut expected: Record = f.record("a").await;
    expected.message.body = Bytes::new();
    assert_eq!(prune_all(f, Prune::Bodies).await, 1);
    assert_eq!(f.record("a").await, expected);
    assert_eq!(f.stats().await.counts, [(State::Confirmed, 1)].into());
}

pub(super) async fn pruning_messages_forgets_their_ids_and_histories(f: &Fixture) {
    f.put(["finished", "discarded"].map(message)).await;
    let last = f.claim_all().await[1].token.seq;
    f.apply("finished", step(State::Confirmed, Next::Finish)).await;
    f.discard("discarded").await;
    assert_eq!(prune_all(f, Prune::Messages).await, 2);
    assert_eq!(f.store.stats().await.unwrap().get(&f.mailbox), None);
    for id in ["finished", "discarded"] {
        assert_eq!(f.get(id).await, None);
        assert!(f.hold(message(id)).await.token.seq > last, "a number was used twice");
        assert_eq!(f.history(id).await, []);
    }
}

pub(super) async fn pruning_works_in_bounded_batches_from_several_callers(f: &Fixture) {
    add_finished(f, &numbered("m", 120)).await;
    for what in [Prune::Bodies, Prune::Messages] {
        let batches = join_all((0..3).map(|_| prune(f, what, Duration::ZERO, 10))).await;
        let pruned: usize = batches.iter().sum();
        assert!(pruned > 0 && batches.iter().all(|batch| *batch <= 20), "batches of about 10 were {batches:?}");
        assert_eq!(pruned + prune_all(f, what).await, 120, "each message is counted once");
    }
    assert_eq!(f.listed().await, NONE);
}
