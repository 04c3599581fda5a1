//! The `Admin` trait.

use super::fixture::*;
use crate::harness::numbered;
use ackord_core::lifecycle::{Event, Next};
use ackord_core::store::{BlockedKey, Filter, Summary};
use ackord_core::{Message, State};
use std::time::Duration;

/// Leaves one message in each state, named after it, with a finished and a discarded one.
async fn populate(f: &Fixture) {
    f.put(["pending", "confirmed", "returned", "retried", "dead", "finished", "discarded"].map(message)).await;
    f.claim_all().await;
    f.await_receipt("confirmed").await;
    f.apply("returned", step(State::Returned, Next::After(HOUR))).await;
    f.apply("retried", step(State::Retried, Next::Keep)).await;
    f.kill("dead", "100% Sold_out").await;
    f.apply("finished", step(State::Confirmed, Next::Finish)).await;
    f.discard("discarded").await;
}

pub(super) async fn stats_count_each_state(f: &Fixture) {
    populate(f).await;
    let stats = f.stats().await;
    assert_eq!(stats.counts, State::ALL.map(|state| (state, 1 + u64::from(state == State::Confirmed))).into());
    assert_eq!(stats.blocked_keys, 0);
    for id in ["pending", "returned", "retried"] {
        f.finish(id).await;
    }
    let stats = f.stats().await;
    assert_eq!((stats.counts, stats.oldest_waiting), ([(State::Confirmed, 5), (State::Dead, 1)].into(), None));
}

pub(super) async fn stats_give_the_age_of_the_oldest_waiting_message(f: &Fixture) {
    f.hold(message("dead")).await;
    f.kill("dead", "no rider").await;
    f.pass(MOMENT).await;
    let (_, stored) = f.timed(f.hold(message("oldest"))).await;
    f.pass(MOMENT).await;
    f.apply("oldest", step(State::Returned, Next::After(HOUR))).await;
    f.put([message("newer")]).await;
    let (stats, read) = f.timed(f.stats()).await;
    let age = stats.oldest_waiting.expect("two messages are waiting");
    assert!(stored.start + age <= read.end + TICK && read.start <= stored.end + age + TICK, "{age:?}");
}

pub(super) async fn a_mailbox_is_busy_while_work_needs_no_operator(f: &Fixture) {
    f.put(["k1", "k2"].map(keyed)).await;
    assert!(f.busy().await, "due");
    assert!(!f.beside("other").busy().await);
    f.claim_all().await;
    assert!(f.busy().await, "leased");
    f.apply("k1", step(State::Returned, Next::After(HOUR))).await;
    assert!(f.busy().await, "due later");
    f.kill("k1", "no rider").await;
    assert_eq!(f.claim_ids().await, NONE);
    assert!(!f.busy().await, "dead, and blocked");
    f.happen("k1", Event::Discarded { remember: true }).await;
    assert!(f.busy().await, "unblocked");
    f.claim_one().await;
    f.await_receipt("k2").await;
    assert!(!f.busy().await, "confirmed");
}

pub(super) async fn a_list_summarizes_open_and_finished_messages(f: &Fixture) {
    let ((), span) = f.timed(f.put([keyed("k")])).await;
    let seq = f.claim_one().await.token.seq;
    f.finish("k").await;
    populate(f).await;
    let list = f.store.list(&f.mailbox, &Filter::default()).await.unwrap();
    assert_eq!(f.listed().await, ["k", "pending", "confirmed", "returned", "retried", "dead", "finished"]);
    assert!(list[0].seq == seq && list.is_sorted_by(|a, b| a.seq < b.seq), "{list:?}");
    span.assert_has(list[0].created);
    for summary in list {
        let record = f.record(&summary.id).await;
        let Message { id, topic, key, .. } = record.message;
        assert_eq!(summary, Summary { id, topic, key, created: record.created, progress: record.progress, ..summary });
    }
}

pub(super) async fn a_list_filters_by_state_and_error(f: &Fixture) {
    populate(f).await;
    let by = |state, error: Option<&str>| f.list(Filter { state, error: error.map(Into::into), ..Filter::default() });
    for state in [State::Pending, State::Returned, State::Retried, State::Dead] {
        assert_eq!(by(Some(state), None).await, [state.as_str()]);
    }
    assert_eq!(by(Some(State::Confirmed), None).await, ["confirmed", "finished"]);
    assert_eq!(by(None, Some("o ride")).await, ["returned", "retried", "finished"]);
    assert_eq!(by(Some(State::Retried), Some("rider")).await, ["retried"]);
    for literal in ["%", "_", "100% Sold_out"] {
        assert_eq!(by(None, Some(literal)).await, ["dead"], "{literal:?}");
    }
    for absent in ["sold", "1%out", "S_ld", "S.ld", "*", "\\", "'", "unwanted"] {
        assert_eq!(by(None, Some(absent)).await, NONE, "{absent:?}");
    }
}

pub(super) async fn a_list_filters_by_age(f: &Fixture) {
    f.put([message("a")]).await;
    f.pass(MOMENT + TICK).await;
    let by = |older_than, newer_than| f.list(Filter { older_than, newer_than, ..Filter::default() });
    assert_eq!(by(Some(MOMENT), Some(HOUR)).await, ["a"]);
    assert_eq!(by(Some(HOUR), None).await, NONE);
    assert_eq!(by(None, Some(MOMENT)).await, NONE);
}

pub(super) async fn a_list_is_paged_in_both_directions(f: &Fixture) {
    let mut sent = numbered("m", 1200);
    f.put(sent.iter().enumerate().map(|(n, id)| Message::with_id(id, if n % 170 == 0 { "rare" } else { "usual" }, "")))
        .await;
    sent = sent.into_iter().step_by(170).collect();
    for newest_first in [false, true] {
        let mut filter = Filter { topic: Some("rare".into()), newest_first, limit: 3, ..Filter::default() };
        for expected in sent.chunks(3).chain([&[][..]]) {
            let page = f.store.list(&f.mailbox, &filter).await.unwrap();
            filter.after = page.last().map(|summary| summary.seq);
            assert_eq!(Vec::from_iter(page.into_iter().map(|summary| summary.id)), expected);
        }
        sent.reverse();
    }
}

pub(super) async fn peek_answers_for_each_id_in_order(f: &Fixture) {
    populate(f).await;
    let entries = f.store.peek(&f.mailbox, &["dead", "finished", "pending", "unknown", "discarded", "dead"]).await;
    let seen = entries.unwrap().into_iter().map(|entry| entry.map(|entry| (entry.progress.state, entry.leased)));
    let dead = Some((State::Dead, false));
    assert_eq!(Vec::from_iter(seen), [dead, None, Some((State::Pending, true)), None, None, dead]);
}

pub(super) async fn the_overview_counts_finished_messages_by_the_minute(f: &Fixture) {
    let ((), span) = f.timed(populate(f)).await;
    let ((), later) = f.timed(f.finish("pending")).await;
    let throughput = f.store.overview(&f.mailbox, 100).await.unwrap().throughput;
    assert_eq!(throughput.values().sum::<u64>(), 2);
    for (minute, count) in throughput {
        assert!(count > 0 && minute.as_microsecond() % 60_000_000 == 0, "{count} at {minute}");
        Span { start: span.start - Duration::from_secs(60), end: later.end }.assert_has(minute);
    }
}

pub(super) async fn the_overview_ranks_errors_and_names_blockers(f: &Fixture) {
    f.put(["z1", "y1", "x1", "w1", "z2", "z3", "x2", "w2"].map(keyed).into_iter().chain([message("u")])).await;
    f.claim_all().await;
    for (id, error) in [("u", "zero stock"), ("x1", "bad sum"), ("y1", "address"), ("z1", "zero stock")] {
        f.kill(id, error).await;
    }
    f.apply("w1", step(State::Returned, Next::After(HOUR))).await;
    let errors = [("zero stock", 2), ("address", 1), ("bad sum", 1)].map(|(error, count)| (error.to_owned(), count));
    let blocked = [("z", 2), ("y", 0), ("x", 1)];
    let blocked = blocked.map(|(key, followers)| BlockedKey { key: key.into(), blocker: format!("{key}1"), followers });
    for (limit, shown) in [(10, 3), (2, 2)] {
        let overview = f.store.overview(&f.mailbox, limit).await.unwrap();
        assert_eq!(overview.dead_errors, errors[..shown]);
        assert_eq!(overview.blocked_keys, blocked[..shown]);
    }
    assert_eq!(f.stats().await.blocked_keys, 3);
    f.happen("z1", Event::Replayed).await;
    assert_eq!(f.stats().await.blocked_keys, 2);
}
