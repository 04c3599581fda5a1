//! Actions on groups. Each runs as a task of its own, so that no time-out or closed tab cuts it short.

use crate::selection::Selection;
use ackord::Ackord;
use ackord::admin::{Action, Filter, Report, Skip};
use parking_lot::Mutex;
use std::collections::VecDeque;
use tokio::sync::watch;

pub(crate) const MAX_RUNNING: usize = 4;
const REMEMBERED: usize = 100;

/// How far a job has got.
#[derive(Clone)]
pub(crate) struct Tally {
    pub action: Action,
    pub expected: Option<usize>,
    pub done: usize,
    pub needs_force: usize,
    /// All that were left as they are, for want of force or because they were no longer dead.
    pub skipped: usize,
    /// How it ended, once it has.
    pub end: Option<Result<(), String>>,
}

impl Tally {
    fn update(&mut self, report: &Report) {
        let newly_skipped = report.skipped.iter().skip(self.skipped);
        self.needs_force += newly_skipped.filter(|(_, why)| *why == Skip::NeedsForce).count();
        (self.done, self.skipped) = (report.done.len(), report.skipped.len());
    }
}

/// The latest jobs of this process, by id.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<VecDeque<(String, watch::Receiver<Tally>)>>);

impl Jobs {
    /// Returns `None` if too many are running.
    pub fn start(
        &self,
        ackord: &Ackord,
        action: Action,
        group: &Selection,
    ) -> Option<(String, watch::Receiver<Tally>)> {
        let mut jobs = self.0.lock();
        let is_running = |tally: &watch::Receiver<Tally>| tally.has_changed().is_ok();
        if jobs.iter().filter(|(_, tally)| is_running(tally)).count() >= MAX_RUNNING {
            return None;
        }
        if jobs.len() >= REMEMBERED {
            let oldest = jobs.iter().position(|(_, tally)| !is_running(tally))?;
            jobs.remove(oldest);
        }
        let (sender, tally) =
            watch::channel(Tally { action, expected: group.count, done: 0, needs_force: 0, skipped: 0, end: None });
        tokio::spawn(run(ackord.clone(), action, group.clone(), sender));
        jobs.push_back((uuid::Uuid::now_v7().to_string(), tally));
        jobs.back().cloned()
    }

    pub fn tally(&self, id: &str) -> Option<Tally> {
        self.0.lock().iter().find(|(known, _)| known == id).map(|(_, tally)| tally.borrow().clone())
    }
}

async fn run(ackord: Ackord, action: Action, group: Selection, tally: watch::Sender<Tally>) {
    let filter = match action {
        Action::Replay => Filter { limit: usize::MAX, ..Filter::default() },
        // A discard cannot be undone, so it takes no more than the operator was shown, and nothing newer.
        Action::Discard => Filter {
            limit: group.count.unwrap_or(usize::MAX),
            newest_first: true,
            after: group.through.map(|seq| seq.saturating_add(1)),
            ..Filter::default()
        },
    };
    let operation = group.operation(&ackord, action);
    let result = operation.on_all(filter, |report| tally.send_modify(|tally| tally.update(report))).await;
    let end = result.map(drop).map_err(|error| error.to_string());
    let (mailbox, done) = (group.mailbox.to_string(), tally.borrow().done);
    tracing::info!(?action, ?mailbox, error = ?group.error, group.force, done, ?end, "an operator acted on a group");
    tally.send_modify(|tally| tally.end = Some(end));
}
