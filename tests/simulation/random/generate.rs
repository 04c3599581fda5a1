//! Makes schedules that proptest can shrink.
//!
//! Faults of every kind at once seldom line up into a deep case, so some families of schedules dwell on one kind.

use super::schedule::{Kind, Order, Quirk, Quirk::*, Route, Schedule, Setup, Step};
use crate::world::{BrokerTrouble, StoreTrouble};
use ackord::admin::Action;
use proptest::{collection::vec, option, prelude::*, sample::select};

const HARMLESS: &[Quirk] = &[Slow, Unavailable];
const ANY_QUIRK: &[Quirk] = &[Slow, Unavailable, Fail, FailForGood, Panic, Hang, CrashTheProcess];

pub fn schedules() -> impl Strategy<Value = Schedule> {
    prop_oneof![
        10 => anything(),
        3 => only_outages(),
        2 => store_storm(),
        2 => crash_storm(),
        1 => one_killer(),
        1 => silent_consumers(),
        2 => embedded(),
    ]
}

fn anything() -> BoxedStrategy<Schedule> {
    let route = prop_oneof![18 => Just(Route::Bound), 1 => Just(Route::Unbound), 1 => Just(Route::MissingExchange)];
    let orders = orders(route.boxed(), 0.15, ANY_QUIRK);
    schedule(
        3,
        prop_oneof![
            8 => orders.clone().prop_map(Step::Commit),
            1 => orders.prop_map(Step::RollBack),
            3 => broker_outage(),
            3 => store_outage(),
            4 => strike(),
            3 => mishap(),
        ],
    )
}

/// One attempt is allowed, so any that is charged shows as a death.
fn only_outages() -> BoxedStrategy<Schedule> {
    schedule(1, prop_oneof![2 => commit(0.15, HARMLESS), 1 => broker_outage(), 1 => store_outage()])
}

/// The store is gone for longer than a lease, again and again, under handlers that are at work.
fn store_storm() -> BoxedStrategy<Schedule> {
    let outage = (
        select(vec![StoreTrouble::Down, StoreTrouble::Stalled, StoreTrouble::LosesReplies]),
        1500..3000_u64,
        0..600_u64,
    );
    (setup(1), commit(0.8, &[Slow]), vec(outage, 1..10))
        .prop_map(|(setup, commit, outages)| {
            let (mut steps, mut wait) = (vec![(0, commit)], 200);
            for (trouble, length, lull) in outages {
                steps.push((wait, Step::Store(1, trouble, length)));
                wait = length + lull;
            }
            Schedule { setup, steps }
        })
        .boxed()
}

fn crash_storm() -> BoxedStrategy<Schedule> {
    schedule(3, prop_oneof![commit(0.3, HARMLESS), strike()])
}

/// One message keeps crashing the process, among others that must not pay for it.
fn one_killer() -> BoxedStrategy<Schedule> {
    let killer =
        Order { key: None, delay: None, wants_receipts: false, route: Route::Bound, quirk: Some((CrashTheProcess, 6)) };
    (schedule(2, commit(0.3, HARMLESS)), any::<prop::sample::Index>())
        .prop_map(move |(mut schedule, place)| {
            schedule.steps.insert(place.index(schedule.steps.len() + 1), (0, Step::Commit(vec![killer])));
            schedule
        })
        .boxed()
}

/// The consumers answer nothing for longer than a probe has resends, and the broker loses what waits for them.
fn silent_consumers() -> BoxedStrategy<Schedule> {
    let awaited = orders(Just(Route::Bound).boxed(), 0.15, ANY_QUIRK).prop_map(|orders| {
        Step::Commit(orders.into_iter().map(|order| Order { wants_receipts: true, ..order }).collect())
    });
    let silence = (5000..20_000_u64).prop_map(|length| Step::Store(1, StoreTrouble::Down, length));
    schedule(3, prop_oneof![2 => awaited, 1 => silence, 2 => mishap(), 1 => strike()])
        .prop_map(|Schedule { setup, steps }| Schedule { setup: Setup { shares_store: false, ..setup }, steps })
        .boxed()
}

fn embedded() -> BoxedStrategy<Schedule> {
    schedule(3, prop_oneof![3 => commit(0.15, ANY_QUIRK), 1 => store_outage(), 2 => strike()])
        .prop_map(|Schedule { setup, steps }| Schedule {
            setup: Setup { relays: 0, consumer_processes: 1, shares_store: true, ..setup },
            steps,
        })
        .boxed()
}

fn schedule(most_attempts: u32, step: impl Strategy<Value = Step> + 'static) -> BoxedStrategy<Schedule> {
    // Most faults must come while the messages before them are still on their way.
    let wait = prop_oneof![2 => 0..10_u64, 2 => 0..150_u64, 1 => 0..2500_u64];
    (setup(most_attempts), vec((wait, step), 1..20)).prop_map(|(setup, steps)| Schedule { setup, steps }).boxed()
}

fn setup(most_attempts: u32) -> impl Strategy<Value = Setup> {
    let kind = || select(vec![Kind::Plain, Kind::Transactional, Kind::Batch]);
    let processes = (1..=3_usize, 1..=3_usize, any::<bool>());
    let tuning = (select(vec![1, 4]), 1..=most_attempts, select(vec![1, 4, 100]), select(vec![0, 3, 25]));
    (any::<u64>().no_shrink(), processes, [kind(), kind()], tuning).prop_map(
        |(seed, (relays, consumer_processes, shares_store), handlers, (concurrency, attempts, prefetch, latency))| {
            Setup { seed, relays, consumer_processes, shares_store, handlers, concurrency, attempts, prefetch, latency }
        },
    )
}

fn commit(quirky: f64, quirks: &'static [Quirk]) -> impl Strategy<Value = Step> {
    orders(Just(Route::Bound).boxed(), quirky, quirks).prop_map(Step::Commit)
}

/// A transaction's orders, of which the share `quirky` have a quirk.
fn orders(route: BoxedStrategy<Route>, quirky: f64, quirks: &'static [Quirk]) -> BoxedStrategy<Vec<Order>> {
    let quirk = option::weighted(quirky, (select(quirks), select(vec![1, 2, 6])));
    let parts = (option::weighted(0.6, 0..3_u8), option::weighted(0.1, 1..2000_u64), prop::bool::weighted(0.3));
    let order = (parts, route, quirk).prop_map(|((key, delay, wants_receipts), route, quirk)| Order {
        key,
        delay,
        wants_receipts,
        route,
        quirk,
    });
    vec(order, 1..5).boxed()
}

fn length() -> impl Strategy<Value = u64> {
    1..5000_u64
}

fn process() -> impl Strategy<Value = usize> {
    0..6_usize
}

fn broker_outage() -> impl Strategy<Value = Step> {
    use BrokerTrouble::*;
    let trouble = select(vec![Down, Blocked, Full, LosesConfirms, ConfirmsLate, Repeats, LosesAcks]);
    prop_oneof![
        5 => (trouble, length()).prop_map(|(trouble, length)| Step::Broker(trouble, length)),
        1 => process().prop_map(Step::CutConnections),
    ]
}

fn store_outage() -> impl Strategy<Value = Step> {
    use StoreTrouble::*;
    (0..2_usize, select(vec![Down, Stalled, Flaky, LosesReplies]), length())
        .prop_map(|(store, trouble, length)| Step::Store(store, trouble, length))
}

fn strike() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (process(), 0..25_u32).prop_map(|(process, at_gate)| Step::Crash { process, at_gate }),
        2 => (process(), 0..1500_u64).prop_map(|(process, grace)| Step::Stop { process, grace }),
        4 => (process(), length(), any::<bool>())
            .prop_map(|(process, length, loses_connections)| Step::Pause { process, length, loses_connections }),
        1 => (process(), length()).prop_map(|(process, length)| Step::CutOffFromStore { process, length }),
    ]
}

fn mishap() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..2_usize).prop_map(Step::Purge),
        2 => (0..2_usize).prop_map(Step::DeadLetter),
        1 => length().prop_map(Step::SinkDown),
        3 => (select(vec![Action::Replay, Action::Discard]), 0..3_usize)
            .prop_map(|(action, mailbox)| Step::Operate(action, mailbox)),
    ]
}
