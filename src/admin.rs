//! What an operator does with dead messages. To read a store, see [`Admin`](crate::Admin).
//!
//! ```
//! # use ackord::{Mailbox, admin::{Action, Operation}, testing::MemoryStore};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ackord::Error> {
//! # let store = MemoryStore::new();
//! let report = Operation::new(&store, Mailbox::inbox("dispatch"), Action::Replay).on_ids(&["order-17"]).await?;
//! assert_eq!(report.skipped[0].1.to_string(), "there is no such message");
//! # Ok(()) }
//! ```

pub mod diagnosis;

use crate::{Error, Mailbox, State, Store};
use ackord_core::Timestamp;
use ackord_core::lifecycle::{Event, Rules, step};
use ackord_core::store::Change;
use std::{collections::BTreeSet, num::NonZeroU32, time::Duration};
use tokio::time::{Instant, sleep_until};

pub use ackord_core::store::{BlockedKey, Filter, Moment, Overview, Prune, Record, Stats, Summary};

const PAGE: usize = 500;

/// What to do with a dead message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Try it again, under the same id, with fresh attempts and its history.
    Replay,
    /// Remove it. An inbox still remembers its id.
    Discard,
}

/// Why a message was left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Skip {
    /// The mailbox does not hold the id.
    #[error("there is no such message")]
    NotFound,
    /// It is not dead, or someone else has just acted on it.
    #[error("it is not dead")]
    NotDead,
    /// It may have been delivered longer ago than consumers keep ids.
    #[error("consumers may have handled it and since forgotten its id, so replaying it must be forced")]
    NeedsForce,
    /// It was named, but does not pass the filter.
    #[error("it does not pass the filters")]
    FilteredOut,
}

/// What an [`Operation`] did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The ids that were acted on.
    pub done: Vec<String>,
    /// The ids that were not.
    pub skipped: Vec<(String, Skip)>,
}

/// A replay or a discard. When two run at once, each message is acted on once.
#[must_use]
pub struct Operation<'a> {
    store: &'a dyn Store,
    mailbox: Mailbox,
    action: Action,
    force: bool,
    dry_run: bool,
    rate: Option<NonZeroU32>,
    exact_error: Option<String>,
    rules: Rules,
    is_stopped: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Operation<'a> {
    /// An operation on the dead messages of `mailbox`.
    pub fn new(store: &'a dyn Store, mailbox: Mailbox, action: Action) -> Self {
        Self {
            store,
            mailbox,
            action,
            force: false,
            dry_run: false,
            rate: None,
            exact_error: None,
            rules: Rules::default(),
            is_stopped: &|| false,
        }
    }

    /// Whether to replay messages that consumers may have handled and forgotten.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// How long consumers keep ids, if not the default 7 days. It decides which replays must be forced.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.rules.retention = retention;
        self
    }

    /// Whether to change nothing, and only report.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// The most messages a second.
    pub fn rate(self, rate: Option<NonZeroU32>) -> Self {
        Self { rate, ..self }
    }

    /// Narrows [`on_all`](Self::on_all) to the messages whose last error is exactly this.
    pub fn exact_error(self, error: impl Into<String>) -> Self {
        Self { exact_error: Some(error.into()), ..self }
    }

    /// Ends the operation early, between two steps, once `is_stopped` says so. The report is then still exact.
    pub fn until(self, is_stopped: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { is_stopped, ..self }
    }

    /// Acts on the messages with these ids.
    pub async fn on_ids(&self, ids: &[impl AsRef<str> + Sync]) -> Result<Report, Error> {
        self.on_some(ids, Filter { limit: usize::MAX, ..Filter::default() }, |_| {}).await
    }

    /// As [`on_all`](Self::on_all), but only among the messages with these ids.
    pub async fn on_some(
        &self,
        ids: &[impl AsRef<str> + Sync],
        filter: Filter,
        mut progress: impl FnMut(&Report) + Send,
    ) -> Result<Report, Error> {
        let (mut report, started, mut seen) = (Report::default(), Instant::now(), BTreeSet::new());
        for id in ids.iter().map(AsRef::as_ref) {
            if report.done.len() >= filter.limit || (self.is_stopped)() {
                break;
            }
            if !seen.insert(id) {
                continue;
            }
            match self.store.get(&self.mailbox, id).await? {
                None => report.skipped.push((id.into(), Skip::NotFound)),
                Some(Record { message, created, progress, .. }) => {
                    let found =
                        Summary { seq: 0, id: id.into(), topic: message.topic, key: message.key, created, progress };
                    if filter.passes(&found, self.store.now().await?) {
                        self.act(vec![(found.id, created)], started, &mut report).await?;
                    } else {
                        report.skipped.push((found.id, Skip::FilteredOut));
                    }
                }
            }
            progress(&report);
        }
        Ok(report)
    }

    /// Acts on the dead messages that pass `filter`, up to its limit, and calls `progress` as the report grows.
    pub async fn on_all(&self, filter: Filter, mut progress: impl FnMut(&Report) + Send) -> Result<Report, Error> {
        let (mut report, started, mut left) = (Report::default(), Instant::now(), filter.limit);
        let limit = self.rate.map_or(PAGE, |rate| (rate.get() as usize / 10).clamp(1, PAGE));
        let error = self.exact_error.clone().or(filter.error);
        let mut page = Filter { state: Some(State::Dead), limit, error, ..filter };
        while left > 0 && !(self.is_stopped)() {
            let found = self.store.list(&self.mailbox, &page).await?;
            let Some(last) = found.last() else { break };
            page.after = Some(last.seq);
            let chosen =
                found.into_iter().filter(|dead| self.exact_error.is_none() || dead.progress.error == self.exact_error);
            let chosen: Vec<_> = chosen.take(left).map(|dead| (dead.id, dead.created)).collect();
            left -= chosen.len();
            self.act(chosen, started, &mut report).await?;
            progress(&report);
        }
        Ok(report)
    }

    async fn act(
        &self,
        messages: Vec<(String, Timestamp)>,
        started: Instant,
        report: &mut Report,
    ) -> Result<(), Error> {
        if let Some(rate) = self.rate.filter(|_| !self.dry_run) {
            sleep_until(started + Duration::from_secs(report.done.len() as u64) / rate.get()).await;
        }
        let event = match self.action {
            Action::Replay => Event::Replayed,
            Action::Discard => Event::Discarded { remember: matches!(self.mailbox, Mailbox::Inbox(_)) },
        };
        let is_guarded = self.action == Action::Replay && self.mailbox == Mailbox::Outbox && !self.force;
        let now = self.store.now().await?;
        let ids: Vec<_> = messages.iter().map(|(id, _)| id.as_str()).collect();
        let entries = self.store.peek(&self.mailbox, &ids).await?;
        let (mut chosen, mut changes) = (Vec::new(), Vec::new());
        for ((id, created), entry) in messages.into_iter().zip(entries) {
            let is_old = ackord_core::age(created, now) >= self.rules.retention;
            match entry.and_then(|entry| Some((step(&entry.progress, event, &self.rules, 0.0)?, entry))) {
                None => report.skipped.push((id, Skip::NotDead)),
                Some((_, entry)) if is_guarded && is_old && entry.progress.may_have_arrived() => {
                    report.skipped.push((id, Skip::NeedsForce));
                }
                Some((step, entry)) => {
                    chosen.push(id);
                    changes.push(Change::new(entry.token, step));
                }
            }
        }
        let is_moot = self.dry_run || changes.is_empty();
        let applied = if is_moot {
            vec![true; changes.len()]
        } else {
            self.store.settle_patiently(&self.mailbox, &changes).await?
        };
        for (id, applied) in chosen.into_iter().zip(applied) {
            if applied { report.done.push(id) } else { report.skipped.push((id, Skip::NotDead)) }
        }
        Ok(())
    }
}

/// How many of a mailbox's messages are still to be attempted.
pub fn waiting(stats: &Stats) -> u64 {
    stats.counts.iter().filter(|(state, _)| state.is_waiting()).map(|(_, count)| count).sum()
}

/// Cleans up all that `mailbox` closed more than `age` ago, in short steps, and returns how many messages that was.
///
/// A running [`Ackord`](crate::Ackord) does this for its own mailboxes. Call it for an inbox that only `first_time` fills.
pub async fn prune(store: &dyn Store, mailbox: &Mailbox, what: Prune, age: Duration) -> Result<usize, Error> {
    let (mut total, began) = (0, Instant::now());
    loop {
        let started = Instant::now();
        // The age grows, so that steady traffic cannot keep it going for ever.
        match store.prune(mailbox, what, age.saturating_add(started - began), 1000).await? {
            0 => return Ok(total),
            count => total += count,
        }
        // Resting as long as the step took leaves the store to live traffic for half of the time.
        tokio::time::sleep(started.elapsed()).await;
    }
}
