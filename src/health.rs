use crate::Mailbox;
use parking_lot::Mutex;
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

/// A failed attempt is news only until the next one is long overdue: another process may have made that one.
const ATTEMPT_NEWS: Duration = Duration::from_secs(60);

/// What stands in the way of this process's work, from [`Ackord::health`](crate::Ackord::health).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether it has stopped or is stopping.
    pub stopped: bool,
    /// The outages that it is waiting out.
    pub problems: Vec<Problem>,
}

impl Health {
    /// Whether it runs, and reaches its store and its broker.
    pub fn is_ready(&self) -> bool {
        !self.stopped && self.problems.iter().all(|problem| problem.part == Part::Attempts)
    }

    /// Why `mailbox` is stalled, if it is.
    pub fn stalled(&self, mailbox: &Mailbox) -> Option<&str> {
        self.problems.iter().find(|problem| problem.mailbox == *mailbox).map(|problem| problem.reason.as_str())
    }
}

/// One outage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The mailbox that it holds up.
    pub mailbox: Mailbox,
    /// The part that met it.
    pub part: Part,
    /// What the broker, the store or the handler said.
    pub reason: String,
}

/// A part of the work on a mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Claiming and settling in the store.
    Store,
    /// The connection that publishes.
    Publisher,
    /// Taking deliveries from the queue into the store.
    Intake,
    /// Taking the queue's dead letters into the store.
    DeadLetters,
    /// Attempts, which meet an outage of something that they need.
    Attempts,
}

/// Collects problems, and logs when each begins and ends.
#[derive(Default)]
pub(crate) struct Monitor(Mutex<BTreeMap<(Mailbox, Part), (String, Instant)>>);

impl Monitor {
    pub fn report(&self, mailbox: &Mailbox, part: Part, reason: impl ToString) {
        let reason = reason.to_string();
        let old = self.0.lock().insert((mailbox.clone(), part), (reason.clone(), Instant::now()));
        if old.is_none_or(|(old, _)| old != reason && part != Part::Attempts) {
            tracing::warn!(mailbox = ?mailbox.to_string(), ?part, ?reason, "waiting out an outage");
        }
    }

    pub fn clear(&self, mailbox: &Mailbox, part: Part) {
        let mut problems = self.0.lock();
        if !problems.is_empty() && problems.remove(&(mailbox.clone(), part)).is_some() {
            tracing::info!(mailbox = ?mailbox.to_string(), ?part, "working again");
        }
    }

    pub fn has(&self, mailbox: &Mailbox, part: Part) -> bool {
        self.0.lock().contains_key(&(mailbox.clone(), part))
    }

    pub fn problems(&self) -> Vec<Problem> {
        let problems = self.0.lock();
        let current =
            problems.iter().filter(|((_, part), (_, at))| *part != Part::Attempts || at.elapsed() < ATTEMPT_NEWS);
        current
            .map(|((mailbox, part), (reason, _))| Problem {
                mailbox: mailbox.clone(),
                part: *part,
                reason: reason.clone(),
            })
            .collect()
    }
}
