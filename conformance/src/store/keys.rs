//! Order by key.

use super::fixture::*;
use crate::harness::{numbered, promptly};
use ackord_core::State;
use ackord_core::broker::Limit;
use ackord_core::lifecycle::{Event, Next};
use ackord_core::store::Change;
use futures::future::{join, join_all};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) async fn one_message_of_a_key_is_in_flight_at_a_time(f: &Fixture) {
    f.put([keyed("k3"), keyed("j1"), keyed("k2"), message("x"), message("y")]).await;
    f.put(["k1", "j2"].map(keyed)).await;
    assert_eq!(f.claim_ids().await, ["j1", "k3", "x", "y"], "only the first of a key can be claimed");
    assert_eq!(f.record("k3").await.blocker, None);
    assert_eq!(f.record("k1").await.blocker.as_deref(), Some("k3"));
    for (done, next) in [("k3", "k2"), ("j1", "j2"), ("k2", "k1")] {
        f.finish(done).await;
        assert_eq!(f.record(next).await.blocker, None);
        assert_eq!(f.claim_ids().await, [next]);
    }
    f.finish("k1").await;
    assert!(!f.hold(keyed("k0")).await.abandoned, "a key with no open message is free");
}

pub(super) async fn followers_wait_through_retries_and_lost_leases(f: &Fixture) {
    f.put(["k1", "k2"].map(keyed)).await;
    f.expire(f.claim_one().await.token).await;
    assert_eq!(f.claim_ids().await, ["k1"]);
    f.pass(TICK).await;
    f.apply("k1", step(State::Returned, Next::After(Duration::ZERO))).await;
    assert_eq!(f.claim_ids().await, ["k1"], "it goes first although its follower has been due longer");
    f.apply("k1", step(State::Returned, Next::After(HOUR))).await;
    assert_eq!(f.claim_ids().await, NONE);
    assert!(f.busy().await);
}

pub(super) async fn a_dead_message_blocks_only_its_own_key(f: &Fixture) {
    f.hold(keyed("k")).await;
    f.kill("k", "no rider").await;
    let followers = numbered("k", 1500);
    f.put(followers.iter().map(keyed).chain([keyed("j1"), message("x")])).await;
    let one = Limit { messages: 1, ..MANY };
    assert_eq!(ids(&f.claim(one, HOUR).await), ["j1"], "a claim looks past any number of blocked messages");
    assert_eq!(f.claim_ids().await, ["x"]);
    f.happen("k", Event::Replayed).await;
    for id in ["k", &followers[0], &followers[1]] {
        assert_eq!(f.claim_ids().await, [id]);
        f.finish(id).await;
    }
}

pub(super) async fn discarding_a_dead_message_unblocks_its_key(f: &Fixture) {
    f.put(["k1", "k2", "k3"].map(keyed)).await;
    for (id, remember) in [("k1", true), ("k2", false)] {
        assert_eq!(f.claim_ids().await, [id]);
        f.kill(id, "no rider").await;
        assert_eq!(f.claim_ids().await, NONE);
        f.happen(id, Event::Discarded { remember }).await;
    }
    assert_eq!(f.claim_ids().await, ["k3"]);
}

pub(super) async fn a_message_that_was_ever_confirmed_blocks_nothing(f: &Fixture) {
    f.put(["k1", "k2", "k3", "k4"].map(keyed)).await;
    f.claim_all().await;
    f.await_receipt("k1").await;
    assert_eq!(f.claim_ids().await, ["k2"]);
    f.happen("k1", Event::Overdue { at: f.now().await }).await;
    assert_eq!(f.claim_ids().await, ["k1"], "a resend is not blocked either");
    f.kill("k1", "unroutable").await;
    assert_eq!(f.stats().await.blocked_keys, 0);
    f.finish("k2").await;
    assert_eq!(f.claim_ids().await, ["k3"]);
    assert_eq!(f.record("k4").await.blocker.as_deref(), Some("k3"));
    f.happen("k1", Event::Discarded { remember: false }).await;
    assert_eq!(f.claim_ids().await, NONE, "closing it does not unblock the key a second time");
}

pub(super) async fn a_change_to_a_blocked_message_leaves_it_blocked(f: &Fixture) {
    f.put(["k1", "k2"].map(keyed)).await;
    let token = f.entry("k2").await.token;
    f.claim_all().await;
    assert_eq!(f.entry("k2").await.token, token, "being blocked is no change");
    for next in [Next::AsBefore, Next::After(Duration::ZERO)] {
        f.apply("k2", step(State::Pending, next)).await;
        assert_eq!(f.claim_ids().await, NONE);
    }
    f.finish("k1").await;
    assert_eq!(f.claim_ids().await, ["k2"]);
}

pub(super) async fn a_refused_change_unblocks_nothing(f: &Fixture) {
    f.put(["k1", "k2"].map(keyed)).await;
    let stale = f.claim_one().await.token;
    f.expire(stale).await;
    f.claim_one().await;
    assert_eq!(f.settle([Change::new(stale, success())]).await, [false]);
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn a_message_added_while_its_predecessor_settles_is_not_stranded(f: &Fixture) {
    let sent = numbered("k", 30);
    let mut token = f.hold(keyed("k")).await.token;
    for (round, id) in sent.iter().enumerate() {
        let (adder, settler, next) = (f.clone(), f.clone(), keyed(id));
        let add = async move {
            adder.put([next]).await;
            // A store may set a follower aside only when a claim meets it, so a claim has to race as well.
            adder.claim(MANY, HOUR).await
        };
        let settle = async move {
            for _ in 0..round % 3 {
                settler.now().await;
            }
            settler.settle([Change::new(token, success())]).await
        };
        let (early, settled) = join(tokio::spawn(add), tokio::spawn(settle)).await;
        assert_eq!(settled.unwrap(), [true]);
        let claimed = [early.unwrap(), f.claim_all().await].concat();
        assert_eq!(ids(&claimed), [id.as_str()]);
        token = claimed[0].token;
    }
}

pub(super) async fn keys_stay_in_order_under_concurrent_writers_and_workers(f: &Fixture) {
    const EACH: usize = 25;
    let keys = ["a", "b", "c", "d"];
    // For each key, how many of its messages were claimed, and whether the last of them is in flight.
    let seen = RefCell::new(BTreeMap::from(keys.map(|key| (key.to_owned(), (0, false)))));
    let write = async |key| {
        for id in numbered(key, EACH) {
            f.put([keyed(id)]).await;
            tokio::task::yield_now().await;
        }
    };
    let work = async |_| {
        while seen.borrow().values().any(|(claimed, _)| *claimed < EACH) {
            let batch = f.claim(Limit { messages: 2, ..MANY }, HOUR).await;
            let mark = |in_flight: bool| {
                for message in batch.iter().map(|claimed| &claimed.message) {
                    let (mut seen, key) = (seen.borrow_mut(), &message.id[..1]);
                    let (claimed, was_in_flight) = seen.get_mut(key).unwrap();
                    assert_ne!(*was_in_flight, in_flight, "two messages of {key:?} are in flight");
                    assert_eq!(message.id, numbered(key, EACH)[*claimed], "a key is out of order");
                    (*claimed, *was_in_flight) = (*claimed + usize::from(!in_flight), in_flight);
                }
            };
            mark(true);
            tokio::time::sleep(TICK).await;
            mark(false);
            let applied = f.settle(batch.iter().map(|claimed| Change::new(claimed.token, success()))).await;
            assert_eq!(applied, vec![true; batch.len()]);
        }
    };
    promptly("every key to drain", join(join_all(keys.map(write)), join_all((0..3).map(work)))).await;
    assert_eq!(f.stats().await.counts, [(State::Confirmed, (EACH * keys.len()) as u64)].into());
}
