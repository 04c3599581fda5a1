//! What happens in one run.

use crate::world::{BrokerTrouble, StoreTrouble};
use ackord::admin::Action;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub setup: Setup,
    /// Each step, after a wait in milliseconds.
    pub steps: Vec<(u64, Step)>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub seed: u64,
    /// With none, one process does everything, over the local broker.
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
    /// Only in the first consumer, so that the other is a bystander.
    CrashTheProcess,
}

impl Order {
    /// Whether a handler fails on it, in a way that costs an attempt.
    pub fn is_poison(&self) -> bool {
        self.quirk.is_some_and(|(quirk, _)| !matches!(quirk, Quirk::Slow | Quirk::Unavailable))
    }

    pub fn is_killer(&self) -> bool {
        matches!(self.quirk, Some((Quirk::CrashTheProcess, _)))
    }
}

impl Setup {
    pub fn is_embedded(&self) -> bool {
        self.relays == 0
    }
}

impl Schedule {
    fn has(&self, is_wanted: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(_, step)| is_wanted(step))
    }

    fn committed(&self) -> impl Iterator<Item = &Order> {
        self.steps.iter().flat_map(|(_, step)| if let Step::Commit(orders) = step { &orders[..] } else { &[] })
    }

    fn killers(&self) -> usize {
        self.committed().filter(|order| order.is_killer()).count()
    }

    fn strikes_processes(&self) -> bool {
        self.has(|step| {
            matches!(step, Step::Crash { .. } | Step::Stop { .. } | Step::Pause { .. } | Step::CutOffFromStore { .. })
        })
    }

    fn has_an_operator(&self) -> bool {
        self.has(|step| matches!(step, Step::Operate(..)))
    }

    /// Whether a process dies, or seems to the others to have died.
    pub fn loses_processes(&self) -> bool {
        self.strikes_processes() || self.killers() > 0
    }

    /// Whether a process can die while a message that is not the cause is attempted alone.
    pub fn can_frame_the_innocent(&self) -> bool {
        let upsets_the_count = self.killers() > 1 || self.troubles_a_store() || self.has_an_operator();
        self.strikes_processes() || (self.killers() > 0 && upsets_the_count)
    }

    pub fn troubles_a_store(&self) -> bool {
        self.has(|step| matches!(step, Step::Store(..)))
    }

    /// Whether nothing goes wrong but outages, so that nothing may need an operator.
    pub fn has_only_outages(&self) -> bool {
        !self.strikes_processes()
            && !self.has_an_operator()
            && !self.has(|step| matches!(step, Step::Purge(_) | Step::DeadLetter(_)))
            && self.committed().all(|order| !order.is_poison() && order.route == Route::Bound)
    }
}
