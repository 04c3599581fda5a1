//! What happens in one run, as data that proptest can generate and shrink.

use crate::world::{BrokerTrouble, StoreTrouble};
use ackord::admin::Action;
use proptest::{collection::vec, option, prelude::*, sample::select};

#[derive(Clone, Debug)]
pub struct Schedule {
    pub setup: Setup,
    /// Each step, after a wait in milliseconds.
    pub steps: Vec<(u64, Step)>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub seed: u64,
    pub relays: usize,
    pub consumer_processes: usize,
    /// Whether the sender and the consumers use one store, and every process relays.
    pub shares_store: bool,
    /// The handler of each consumer.
    pub handlers: [Kind; 2],
    pub concurrency: usize,
    pub attempts: u32,
    pub prefetch: u16,
    pub latency: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Transactional,
    /// Many messages to a transaction, as shared and batch handlers have.
    Batch,
}

/// Lengths are in milliseconds. Processes, stores and consumers are picked by a number, modulo how many there are.
#[derive(Clone, Debug)]
pub enum Step {
    Commit(Vec<Order>),
    RollBack(Vec<Order>),
    Broker(BrokerTrouble, u64),
    Store(usize, StoreTrouble, u64),
    CutConnections(usize),
    Purge(usize),
    DeadLetter(usize),
    Crash { process: usize, at_gate: u32 },
    Stop { process: usize, grace: u64 },
    Pause { process: usize, length: u64, loses_connections: bool },
    CutOffFromStore { process: usize, length: u64 },
    SinkDown(u64),
    Operate(Action, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub key: Option<u8>,
    pub delay: Option<u64>,
    pub wants_receipts: bool,
    pub route: Route,
    /// What the handlers do with it, and how many times before they behave.
    pub quirk: Option<(Quirk, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Bound,
    Unbound,
    MissingExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Takes longer than a lease, and succeeds.
    Slow,
    Unavailable,
    Fail,
    FailForGood,
    Panic,
    Hang,
    CrashTheProcess,
}

impl Order {
    /// Whether a handler fails on it, in a way that costs an attempt.
    pub fn is_poison(&self) -> bool {
        self.quirk.is_some_and(|(quirk, _)| !matches!(quirk, Quirk::Slow | Quirk::Unavailable))
    }
}

impl Schedule {
    fn has(&self, is_wanted: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(_, step)| is_wanted(step))
    }

    /// Whether a process dies, or seems to the others to have died.
    pub fn loses_processes(&self) -> bool {
        self.has(|step| match step {
            Step::Crash { .. } | Step::Stop { .. } | Step::Pause { .. } | Step::CutOffFromStore { .. } => true,
            Step::Commit(orders) => orders.iter().any(|order| matches!(order.quirk, Some((Quirk::CrashTheProcess, _)))),
            _ => false,
        })
    }

    pub fn troubles_a_store(&self) -> bool {
        self.has(|step| matches!(step, Step::Store(..)))
    }

    /// Whether nothing goes wrong but outages, so that nothing may need an operator.
    pub fn has_only_outages(&self) -> bool {
        !self.loses_processes()
            && !self.has(|step| match step {
                Step::Purge(_) | Step::DeadLetter(_) | Step::Operate(..) => true,
                Step::Commit(orders) => orders.iter().any(|order| order.is_poison() || order.route != Route::Bound),
                _ => false,
            })
    }
}

/// Three schedules in four have faults of every kind. The fourth has only outages, and allows one attempt.
pub fn schedules() -> impl Strategy<Value = Schedule> {
    use Quirk::*;
    let sound = orders(Just(Route::Bound).boxed(), vec![Slow, Unavailable]).prop_map(Step::Commit);
    let route = prop_oneof![18 => Just(Route::Bound), 1 => Just(Route::Unbound), 1 => Just(Route::MissingExchange)];
    let any_orders = orders(route.boxed(), vec![Slow, Unavailable, Fail, FailForGood, Panic, Hang, CrashTheProcess]);
    let anything = prop_oneof![
        8 => any_orders.clone().prop_map(Step::Commit),
        1 => any_orders.prop_map(Step::RollBack),
        6 => outage(),
        6 => mishap(),
    ];
    prop_oneof![3 => schedule(1..=3, anything), 1 => schedule(1..=1, prop_oneof![sound, outage()])]
}

fn schedule(
    attempts: std::ops::RangeInclusive<u32>,
    step: impl Strategy<Value = Step>,
) -> impl Strategy<Value = Schedule> {
    let kind = || select(vec![Kind::Plain, Kind::Transactional, Kind::Batch]);
    let processes = (1..=3_usize, 1..=3_usize, any::<bool>());
    let tuning = (select(vec![1, 4]), attempts, select(vec![1, 4, 100]), select(vec![0, 3, 25]));
    let setup = (any::<u64>().no_shrink(), processes, [kind(), kind()], tuning).prop_map(
        |(seed, (relays, consumer_processes, shares_store), handlers, (concurrency, attempts, prefetch, latency))| {
            Setup { seed, relays, consumer_processes, shares_store, handlers, concurrency, attempts, prefetch, latency }
        },
    );
    // Most faults must come while the messages before them are still on their way.
    let wait = prop_oneof![2 => 0..10_u64, 2 => 0..150_u64, 1 => 0..2500_u64];
    (setup, vec((wait, step), 1..20)).prop_map(|(setup, steps)| Schedule { setup, steps })
}

fn orders(route: BoxedStrategy<Route>, quirks: Vec<Quirk>) -> BoxedStrategy<Vec<Order>> {
    let quirk = option::weighted(0.15, (select(quirks), select(vec![1, 2, 6])));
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

fn outage() -> impl Strategy<Value = Step> {
    use {BrokerTrouble as B, StoreTrouble as S};
    let broker =
        select(vec![B::Down, B::Blocked, B::Full, B::LosesConfirms, B::ConfirmsLate, B::Repeats, B::LosesAcks]);
    let store = select(vec![S::Down, S::Flaky, S::LosesReplies]);
    prop_oneof![
        5 => (broker, 1..5000_u64).prop_map(|(trouble, length)| Step::Broker(trouble, length)),
        5 => (0..2_usize, store, 1..5000_u64).prop_map(|(store, trouble, length)| Step::Store(store, trouble, length)),
        1 => (0..6_usize).prop_map(Step::CutConnections),
    ]
}

fn mishap() -> impl Strategy<Value = Step> {
    let (process, length) = (|| 0..6_usize, || 1..5000_u64);
    prop_oneof![
        5 => (process(), 0..25_u32).prop_map(|(process, at_gate)| Step::Crash { process, at_gate }),
        2 => (process(), 0..1500_u64).prop_map(|(process, grace)| Step::Stop { process, grace }),
        4 => (process(), length(), any::<bool>())
            .prop_map(|(process, length, loses_connections)| Step::Pause { process, length, loses_connections }),
        1 => (process(), length()).prop_map(|(process, length)| Step::CutOffFromStore { process, length }),
        2 => (0..2_usize).prop_map(Step::Purge),
        2 => (0..2_usize).prop_map(Step::DeadLetter),
        1 => length().prop_map(Step::SinkDown),
        3 => (select(vec![Action::Replay, Action::Discard]), 0..3_usize)
            .prop_map(|(action, mailbox)| Step::Operate(action, mailbox)),
    ]
}
