//! `DedupStore::store`.

use super::fixture::*;
use crate::harness::numbered;
use crate::samples;
use ackord_core::lifecycle::Event;
use ackord_core::message::{MAX_HEADERS, MAX_NAME};
use ackord_core::store::{Change, Entry, Stored};
use ackord_core::{Mailbox, Message, Progress};
use futures::future::join_all;

pub(super) async fn a_batch_stores_each_id_once(f: &Fixture) {
    let b = f.arrive([message("b")], None).await;
    let stored = f.arrive(["a", "b", "a", "c"].map(message), None).await;
    let (a, b, c) = (new(&stored[0]), new(&b[0]), new(&stored[3]));
    assert_eq!(stored[1..3], [Stored::Open(b.clone()), Stored::Open(a.clone())]);
    assert_eq!(*a, Entry { token: a.token, progress: Progress::default(), leased: false });
    assert!(b.token.seq < a.token.seq && a.token.seq < c.token.seq, "numbers rise in the order of storing");
    assert_eq!(f.claim_ids().await, ["a", "b", "c"]);
}

pub(super) async fn a_repeat_changes_nothing(f: &Fixture) {
    let other = Message::with_id("a", "another.topic", "another body").key("k");
    f.arrive([message("a"), other.clone()], None).await;
    let held = [Stored::Open(f.entry("a").await)];
    assert_eq!(f.arrive([other.clone()], Some(HOUR)).await, held);
    assert_eq!(f.arrive([dead(other)], None).await, held);
    assert_eq!(f.history("a").await, []);
    assert_eq!(f.claim_one().await.message, message("a"));
}

pub(super) async fn a_repeat_finds_the_state_of_the_first(f: &Fixture) {
    let all = ["running", "dead", "finished", "discarded"].map(message);
    f.put(all.clone()).await;
    f.claim_all().await;
    f.kill("dead", "no rider").await;
    f.finish("finished").await;
    f.discard("discarded").await;
    let (running, dead) = (f.entry("running").await, f.entry("dead").await);
    assert!(running.leased && !dead.leased);
    let expected = [Stored::Open(running), Stored::Open(dead), Stored::Finished, Stored::Discarded];
    assert_eq!(f.arrive(all, Some(HOUR)).await, expected);
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn concurrent_copies_are_new_once(f: &Fixture) {
    let ids = numbered("m", 16);
    // Each caller has the ids in another order, which deadlocks a store that locks them one by one.
    let callers = (0..8).map(|caller| {
        let (f, mut ids) = (f.clone(), ids.clone());
        ids.rotate_left(caller * 2);
        tokio::spawn(async move { f.arrive(Vec::from_iter(ids.iter().map(message)), None).await })
    });
    let answers = join_all(callers).await.into_iter().flat_map(Result::unwrap);
    assert_eq!(answers.filter(|stored| matches!(stored, Stored::New(_))).count(), ids.len());
    assert_eq!(f.claim_ids().await, ids);
}

pub(super) async fn mailboxes_share_nothing(f: &Fixture) {
    let names = ["a", "A", "a:b", "a*", "{a} '語' %_", "outbox"];
    let named = names.into_iter().flat_map(|name| [Mailbox::inbox(name), Mailbox::Alerts(name.into())]);
    let mut mailboxes: Vec<_> = named.chain([Mailbox::ReceiptsOut, Mailbox::ReceiptsIn, Mailbox::Outbox]).collect();
    mailboxes.sort();
    let all: Vec<_> = mailboxes.iter().map(|mailbox| Fixture { mailbox: mailbox.clone(), ..f.clone() }).collect();
    let own = |f: &Fixture| Message::with_id("same", "topic", f.mailbox.to_string()).key("same");
    for f in &all {
        f.put([own(f)]).await;
    }
    assert_eq!(Vec::from_iter(f.store.stats().await.unwrap().into_keys()), mailboxes);
    for f in &all {
        assert_eq!(f.claim_one().await.message, own(f));
        f.finish("same").await;
        assert_eq!(f.listed().await, ["same"]);
    }
}

pub(super) async fn an_arrival_can_be_leased_as_it_is_stored(f: &Fixture) {
    let stored = f.arrive(["a", "b", "a"].map(message), Some(HOUR)).await;
    let (a, b) = (new(&stored[0]), new(&stored[1]));
    assert!(a.leased && b.leased);
    assert_eq!(stored[2], Stored::Open(a.clone()));
    assert_eq!(f.entry("a").await, *a);
    assert_eq!(f.claim_ids().await, NONE);
    assert_eq!(f.renew(&[a.token, b.token], HOUR).await, []);
    assert_eq!(f.settle([Change::new(a.token, success())]).await, [true]);
}

pub(super) async fn a_lease_taken_at_storing_runs_out(f: &Fixture) {
    let (stored, span) = f.timed(f.arrive([message("a")], Some(MOMENT))).await;
    let claimed = f.claim_when_due().await;
    assert!(claimed.abandoned && claimed.at >= span.start + MOMENT - TICK, "{claimed:?}");
    assert_eq!(f.settle([Change::new(new(&stored[0]).token, success())]).await, [false]);
}

pub(super) async fn storing_never_leases_a_blocked_arrival(f: &Fixture) {
    f.put([keyed("j1")]).await;
    let stored = f.arrive(["j2", "k1", "k2"].map(keyed), Some(HOUR)).await;
    assert!(!new(&stored[0]).leased && !new(&stored[2]).leased, "{stored:?}");
    let unleased: &[&str] = if new(&stored[1]).leased { &["j1"] } else { &["j1", "k1"] };
    assert_eq!(f.claim_ids().await, unleased);
    assert!(!new(&f.arrive([keyed("k3")], Some(HOUR)).await[0]).leased);
    f.finish("k1").await;
    assert_eq!(f.claim_ids().await, ["k2"]);
}

pub(super) async fn a_dead_arrival_waits_for_a_replay(f: &Fixture) {
    let arrival = dead(message("a"));
    let progress = arrival.dead.clone().unwrap();
    let stored = f.arrive([arrival], Some(HOUR)).await;
    assert_eq!(*new(&stored[0]), Entry { token: f.entry("a").await.token, progress: progress.clone(), leased: false });
    assert_eq!(f.record("a").await.due, None);
    assert_eq!(f.history("a").await, [progress]);
    assert_eq!(f.claim_ids().await, NONE);
    f.happen("a", Event::Replayed).await;
    assert_eq!(f.claim_one().await.message, message("a"));
}

pub(super) async fn a_dead_arrival_blocks_its_key(f: &Fixture) {
    let stored = f.arrive([dead(keyed("k1")), keyed("k2").into()], Some(HOUR)).await;
    assert!(!new(&stored[1]).leased);
    f.put([keyed("k3")]).await;
    assert_eq!(f.claim_ids().await, NONE);
    assert_eq!(f.record("k3").await.blocker.as_deref(), Some("k1"));
    assert_eq!(f.stats().await.blocked_keys, 1);
    f.happen("k1", Event::Replayed).await;
    assert_eq!(f.claim_ids().await, ["k1"]);
}

pub(super) async fn a_dead_arrival_keeps_its_place_in_its_key(f: &Fixture) {
    f.hold(keyed("k1")).await;
    f.arrive([dead(keyed("k2")), dead(keyed("k3")), dead(keyed("k4")), keyed("k5").into()], None).await;
    f.happen("k2", Event::Replayed).await;
    f.happen("k3", Event::Discarded { remember: true }).await;
    assert_eq!(f.claim_ids().await, NONE, "k1 is still in flight");
    f.finish("k1").await;
    assert_eq!(f.claim_ids().await, ["k2"]);
    f.finish("k2").await;
    assert_eq!(f.claim_ids().await, NONE, "k4 is dead");
    f.happen("k4", Event::Discarded { remember: true }).await;
    assert_eq!(f.claim_ids().await, ["k5"]);
}

pub(super) async fn an_arrival_that_breaks_the_limits_is_kept_and_due(f: &Fixture) {
    let wild = Message::with_id("wild", "", "").header("h".repeat(MAX_NAME + 1), "x".repeat(MAX_HEADERS)).delay(HOUR);
    assert_eq!(f.hold(wild.clone()).await.message, wild);
    let huge = Message::with_id("huge", "topic", samples::body(ackord_core::message::MAX_BODY + 1));
    assert!(f.hold(huge.clone()).await.message == huge, "the body changed");
}
