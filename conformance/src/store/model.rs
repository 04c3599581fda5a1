//! Random operations against the store and against a model of it must agree.

use super::fixture::*;
use ackord_core::lifecycle::{self, Event, Next, Rules, Step};
use ackord_core::receipt::ReceiptStatus;
use ackord_core::retry::Fixed;
use ackord_core::store::{Arrival, Change, Entry, Prune, Stored, Token};
use ackord_core::{Failure, Message, Progress, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
enum Operation {
    Store {
        ids: Vec<(u8, bool)>,
        leased: bool,
    },
    Claim,
    Expire {
        pick: usize,
    },
    /// Something happens to an open message. If that delays it, `soon` says whether the delay is over at once.
    Happen {
        pick: usize,
        choice: usize,
        soon: bool,
    },
    Stale {
        pick: usize,
    },
    Prune,
}

fn operation() -> impl Strategy<Value = Operation> {
    let ids = prop::collection::vec((0..12_u8, prop::bool::weighted(0.1)), 1..5);
    prop_oneof![
        4 => (ids, any::<bool>()).prop_map(|(ids, leased)| Operation::Store { ids, leased }),
        6 => Just(Operation::Claim),
        1 => (0..60_usize).prop_map(|pick| Operation::Expire { pick }),
        14 => (0..60_usize, 0..60_usize, prop::bool::weighted(0.8))
            .prop_map(|(pick, choice, soon)| Operation::Happen { pick, choice, soon }),
        1 => (0..60_usize).prop_map(|pick| Operation::Stale { pick }),
        1 => Just(Operation::Prune),
    ]
}

struct Row {
    message: Message,
    entry: Entry,
    history: Vec<Progress>,
    is_due: bool,
    is_held: bool,
    /// What a repeat finds, once the message is closed.
    closed: Option<Stored>,
}

/// The mailbox as plainly as it can be written: a list, in the order of storing.
struct Model {
    f: Fixture,
    rows: Vec<Row>,
    stale: Vec<Token>,
}

impl Model {
    fn blocker(&self, n: usize) -> Option<&Row> {
        let key =
            |row: &Row| row.message.key.clone().filter(|_| row.closed.is_none() && row.entry.progress.holds_key());
        key(&self.rows[n]).and_then(|own| self.rows[..n].iter().find(|row| key(row).as_ref() == Some(&own)))
    }

    fn is_claimable(&self, n: usize) -> bool {
        self.rows[n].is_due && !self.rows[n].is_held && self.blocker(n).is_none()
    }

    fn pick(&self, pick: usize, fits: impl Fn(&Row) -> bool) -> Option<usize> {
        let fitting = (0..self.rows.len()).filter(|n| self.rows[*n].closed.is_none() && fits(&self.rows[*n]));
        fitting.cycle().nth(pick)
    }

    async fn run(&mut self, operation: Operation) {
        match operation {
            Operation::Store { ids, leased } => self.store(&ids, leased).await,
            Operation::Claim => self.claim().await,
            Operation::Expire { pick } => {
                let Some(n) = self.pick(pick, |row| row.is_held) else { return };
                self.f.expire(self.rows[n].entry.token).await;
                self.rows[n].is_held = false;
            }
            Operation::Happen { pick, choice, soon } => {
                let Some(n) = self.pick(pick, |row| !steps(row).is_empty()) else { return };
                let mut step = steps(&self.rows[n]).into_iter().cycle().nth(choice).unwrap();
                if let Next::After(delay) = &mut step.next {
                    *delay = if soon { Duration::ZERO } else { HOUR };
                }
                self.settle(n, step).await;
            }
            Operation::Stale { pick } => {
                let Some(&token) = self.stale.iter().cycle().nth(pick) else { return };
                assert_eq!(self.f.settle([Change::new(token, success())]).await, [false], "a stale token was accepted");
                assert_eq!(self.f.renew(&[token], HOUR).await, [token]);
            }
            Operation::Prune => {
                self.f.pass(TICK).await;
                let pruned = self.f.store.prune(&self.f.mailbox, Prune::Messages, Duration::ZERO, 100).await.unwrap();
                assert_eq!(pruned, self.rows.extract_if(.., |row| row.closed.is_some()).count());
            }
        }
    }

    async fn store(&mut self, ids: &[(u8, bool)], leased: bool) {
        let arrival = |&(id, is_dead): &(u8, bool)| {
            let message = if id % 3 == 2 { message(id.to_string()) } else { message(id.to_string()).key(id % 3) };
            if is_dead { dead(message) } else { message.into() }
        };
        let arrivals: Vec<Arrival> = ids.iter().map(arrival).collect();
        let answers = self.f.arrive(arrivals.clone(), leased.then_some(HOUR)).await;
        for (Arrival { message, dead }, stored) in arrivals.into_iter().zip(answers) {
            if let Some(held) = self.rows.iter().find(|row| row.message.id == message.id) {
                assert_eq!(stored, held.closed.clone().unwrap_or(Stored::Open(held.entry.clone())));
                continue;
            }
            let (entry, has_key) = (new(&stored).clone(), message.key.is_some());
            assert_eq!(entry.progress, dead.clone().unwrap_or_default());
            let (n, is_held, is_due) = (self.rows.len(), entry.leased, dead.is_none());
            self.rows.push(Row { message, entry, history: Vec::from_iter(dead), is_due, is_held: false, closed: None });
            assert!(is_held == (leased && self.is_claimable(n)) || (has_key && !is_held), "leased: {is_held}");
            self.rows[n].is_held = is_held;
        }
    }

    async fn claim(&mut self) {
        let mut claimed = self.f.claim_all().await;
        claimed.sort_by_key(|claimed| claimed.token.seq);
        let expected: Vec<_> = (0..self.rows.len()).filter(|n| self.is_claimable(*n)).collect();
        assert_eq!(ids(&claimed), Vec::from_iter(expected.iter().map(|n| &*self.rows[*n].message.id)), "claimed");
        for (claimed, n) in claimed.into_iter().zip(expected) {
            let row = &mut self.rows[n];
            self.stale.push(row.entry.token);
            row.entry.token.version += 1;
            assert_eq!(
                Entry { token: claimed.token, progress: claimed.progress, leased: claimed.abandoned },
                row.entry
            );
            (row.entry.leased, row.is_held) = (true, true);
        }
        let is_work = |(n, row): (usize, &Row)| row.entry.progress.state.is_waiting() && self.blocker(n).is_none();
        assert_eq!(self.f.busy().await, self.rows.iter().enumerate().any(is_work), "busy");
    }

    async fn settle(&mut self, n: usize, step: Step) {
        let row = &mut self.rows[n];
        assert_eq!(self.f.settle([Change::new(row.entry.token, step.clone())]).await, [true]);
        row.history.extend(step.record.then(|| step.progress.clone()));
        row.entry.progress = step.progress;
        if step.next != Next::Keep {
            self.stale.push(row.entry.token);
            row.entry.token.version += 1;
            (row.entry.leased, row.is_held) = (false, false);
        }
        match step.next {
            Next::Keep | Next::AsBefore => {}
            Next::After(delay) => row.is_due = delay.is_zero(),
            Next::Never => row.is_due = false,
            Next::Finish => (row.is_due, row.closed) = (false, Some(Stored::Finished)),
            Next::Remember => row.closed = Some(Stored::Discarded),
            Next::Forget => drop(self.rows.remove(n)),
        }
    }

    /// Compares all that an operator can see.
    async fn compare(&self) {
        let (mut counts, mut listed) = (BTreeMap::new(), Vec::new());
        for (n, row) in self.rows.iter().enumerate().filter(|(_, row)| row.closed != Some(Stored::Discarded)) {
            let id = &*row.message.id;
            assert_eq!(self.f.peek(id).await.as_ref(), row.closed.is_none().then_some(&row.entry), "{id}");
            let record = self.f.record(id).await;
            assert_eq!((&record.message, &record.progress), (&row.message, &row.entry.progress));
            assert_eq!(Vec::from_iter(record.history.into_iter().map(|moment| moment.progress)), row.history);
            assert_eq!(record.blocker.as_ref(), self.blocker(n).map(|blocker| &blocker.message.id), "{id}'s blocker");
            *counts.entry(record.progress.state).or_default() += 1;
            listed.push(id);
        }
        assert_eq!(self.f.listed().await, listed);
        assert_eq!(self.f.stats().await.counts, counts);
    }
}

/// What the lifecycle can do to a message next. Attempts need its lease; receipts and operators do not.
fn steps(row: &Row) -> Vec<Step> {
    let rules = Rules { retry: Arc::new(Fixed::new(2, HOUR)), resends: 1, ..Rules::default() };
    let (expect, at) = (["billing".to_owned()], Timestamp::constant(1_800_000_000, 0));
    let failures = [Failure::retryable("busy"), Failure::permanent("bad"), Failure::unavailable("down")];
    let mut events = vec![Event::Replayed, Event::LiveCopy];
    events.extend([true, false].map(|remember| Event::Discarded { remember }));
    if row.entry.leased {
        events.extend(failures.iter().map(Event::Failed));
        events.extend([&[][..], &[], &expect, &expect].map(|expect| Event::Succeeded { expect, at }));
        events.extend([Event::Claimed { abandoned: true }, Event::Isolated, Event::Released]);
        let overdue = Event::Overdue { at: Default::default() };
        events.extend([overdue, overdue, Event::StillAwaited]);
    }
    let statuses = [ReceiptStatus::Stored, ReceiptStatus::Handled];
    let heard = if row.entry.progress.detail.sent.is_some() { &statuses[..] } else { &statuses[..1] };
    events.extend(heard.iter().map(|&status| Event::Receipt { consumer: "billing", status }));
    events.into_iter().filter_map(|event| lifecycle::step(&row.entry.progress, event, &rules, 0.0)).collect()
}

pub(super) async fn random_operations_agree_with_the_model(f: &Fixture) {
    let (cases, rng_seed) = (24, RngSeed::Fixed(1));
    let config = Config { cases, rng_seed, max_shrink_iters: 200, failure_persistence: None, ..Config::default() };
    let (runs, runtime) = (Cell::new(0), tokio::runtime::Handle::current());
    let result = tokio::task::block_in_place(|| {
        TestRunner::new(config).run(&prop::collection::vec(operation(), 1..100), |operations| {
            let f = f.beside(&runs.replace(runs.get() + 1).to_string());
            let mut model = Model { f, rows: Vec::new(), stale: Vec::new() };
            runtime.block_on(async {
                for operation in operations.into_iter().chain([Operation::Claim]) {
                    model.run(operation).await;
                }
                model.compare().await;
            });
            Ok(())
        })
    });
    result.unwrap_or_else(|error| panic!("the store and the model disagree: {error}"));
}
