//! What each call costs, in steps of SQLite's virtual machine, must not depend on how many other messages there are.

#![allow(clippy::unwrap_used)]

use super::insert::Inserter;
use super::{claim, closed, figures, leases, list, record, settle, statistics};
use crate::SqliteStore;
use crate::clock::{MINUTE, Micros};
use ackord_core::broker::Limit;
use ackord_core::lifecycle::{Next, Step};
use ackord_core::store::{Change, Claimed, Filter, Prune};
use ackord_core::{Message, Progress, State};
use rusqlite::Connection;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const BOX: &str = "outbox";
const NOW: Micros = 1000 * MINUTE;
const DAY: Duration = Duration::from_secs(86_400);

fn add(db: &Connection, messages: impl IntoIterator<Item = Message>) {
    let mut inserter = Inserter::new(db, BOX, NOW).unwrap();
    messages.into_iter().for_each(|message| inserter.enqueue(&message).unwrap());
}

fn named(prefix: &str, count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(move |n| Message::with_id(format!("{prefix}-{n}"), "topic", "body"))
}

fn take(db: &Connection, messages: usize) -> Vec<Claimed> {
    claim::claim(db, BOX, Limit { messages, bytes: usize::MAX }, DAY, NOW).unwrap()
}

fn apply(db: &Connection, claimed: &[Claimed], state: State, next: Next) {
    let step = Step { progress: Progress { state, ..Progress::default() }, next, record: false };
    let changes: Vec<_> = claimed.iter().map(|claimed| Change::new(claimed.token, step.clone())).collect();
    assert!(!settle::settle(db, BOX, &changes, NOW).unwrap().contains(&false));
}

/// The cost of each call, beside `crowd` messages of each kind that is not to be claimed. With `analyze_at`, the
/// application gathered statistics when there were that many more messages than one.
fn costs(crowd: usize, analyze_at: Option<usize>) -> BTreeMap<&'static str, u64> {
    let mut db = Connection::open_in_memory().unwrap();
    db.execute_batch(&SqliteStore::schema()).unwrap();
    db.execute_batch("BEGIN").unwrap();
    add(&db, named("blocker", 1).map(|message| message.key("stuck")));
    let blocker = take(&db, 1);
    apply(&db, &blocker, State::Dead, Next::Never);
    if let Some(size) = analyze_at {
        add(&db, named("early", size).map(|message| message.delay(DAY)));
        db.execute_batch("ANALYZE").unwrap();
        statistics::forget_misleading(&db).unwrap();
    }
    add(&db, named("finished", crowd));
    take(&db, crowd).chunks(1).for_each(|one| apply(&db, one, State::Confirmed, Next::Finish));
    add(&db, named("awaiting", crowd));
    apply(&db, &take(&db, crowd), State::Confirmed, Next::After(DAY));
    add(&db, named("leased", crowd));
    take(&db, crowd);
    add(&db, named("follower", crowd).map(|message| message.key("stuck")));
    add(&db, named("tomorrow", crowd).map(|message| message.delay(DAY)));

    let steps = Arc::new(AtomicU64::new(0));
    let counter = steps.clone();
    db.progress_handler(1, Some(move || counter.fetch_add(1, Relaxed) == u64::MAX)).unwrap();
    let mut costs = BTreeMap::new();
    let mut note = |name| costs.insert(name, steps.swap(0, Relaxed));

    assert!(claim::next_time(&db, BOX).unwrap() > Some(NOW));
    note("empty claim");
    add(
        &db,
        named("live", 10).map(|message| message.key("live")).chain(named("late", 1).map(|late| late.key("stuck"))),
    );
    note("enqueue");
    let claimed = take(&db, 100);
    assert_eq!(claimed.len(), 1);
    note("claim");
    assert_eq!(leases::renew(&db, BOX, vec![claimed[0].token], NOW + MINUTE).unwrap(), []);
    note("renew");
    apply(&db, &claimed, State::Confirmed, Next::Finish);
    note("settle");
    assert!(figures::busy(&db, BOX).unwrap());
    note("busy");
    assert_eq!(record::get(&db, BOX, "late-0").unwrap().unwrap().blocker.unwrap(), "blocker-0");
    assert!(record::get(&db, BOX, "finished-20").unwrap().unwrap().finished.is_some());
    note("get");
    for newest_first in [false, true] {
        let all = Filter { limit: 10, newest_first, ..Filter::default() };
        for (filter, expected) in [
            (Filter { state: Some(State::Dead), ..all.clone() }, 1),
            (Filter { state: Some(State::Confirmed), ..all.clone() }, 10),
            (Filter { key: Some("live".into()), ..all.clone() }, 10),
            (all, 10),
        ] {
            assert_eq!(list::list(&db, BOX, &filter, NOW).unwrap().len(), expected);
        }
    }
    note("list");
    assert_eq!(closed::prune(&db, BOX, Prune::Bodies, NOW, 10).unwrap(), 10);
    assert_eq!(closed::prune(&db, BOX, Prune::Messages, NOW, 10).unwrap(), 10);
    note("prune");
    let dead = record::peek(&db, BOX, "blocker-0").unwrap().unwrap();
    apply(&db, &[Claimed { token: dead.token, ..blocker[0].clone() }], State::Dead, Next::Forget);
    assert_eq!(take(&db, 1)[0].message.id, "follower-0");
    note("discard of a blocker");
    costs
}

#[test]
fn calls_cost_the_same_however_many_messages_are_finished_blocked_leased_or_due_later() {
    assert_eq!(costs(2000, None), costs(30, None));
}

#[test]
fn statistics_from_nearly_empty_tables_turn_no_call_into_a_scan() {
    for size in [0, 9] {
        assert_eq!(costs(300, Some(size)), costs(30, Some(size)));
    }
}
