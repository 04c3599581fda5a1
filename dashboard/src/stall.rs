//! Works out why a mailbox's messages wait. The process that serves it may be another, so the store is the witness.

use ackord::admin::{Filter, Overview, Record, Stats};
use ackord::core::Timestamp;
use ackord::core::age;
use ackord::{Error, Mailbox, State, Store};
use std::time::Duration;

/// A shorter wait is ordinary work.
const PATIENCE: Duration = Duration::from_secs(60);
/// How many of the oldest messages in each waiting state are looked through for one that no dead message blocks.
const CANDIDATES: usize = 100;

pub(crate) enum Stall {
    /// This process meets an outage, for this reason.
    Outage(String),
    /// What waits, waits for a dead message of its key.
    Blocked,
    /// The message with this id is waiting out a back-off.
    Failing { id: String, error: String },
    /// The message with this id was claimed, and nothing has been heard of it since.
    Claimed { id: String },
    /// Messages are finished, but the one with this id is long overdue.
    Behind { id: String },
    /// Nothing is being finished, and nobody has claimed the message with this id.
    Unserved { id: String },
}

impl Stall {
    /// Whether nothing gets through, as opposed to some messages being late.
    pub fn is_total(&self) -> bool {
        matches!(self, Self::Outage(_) | Self::Unserved { .. })
    }
}

pub(crate) async fn diagnose(
    store: &dyn Store,
    mailbox: &Mailbox,
    stats: &Stats,
    overview: &Overview,
    now: Timestamp,
) -> Result<Option<Stall>, Error> {
    if stats.oldest_waiting.is_none_or(|wait| wait < PATIENCE) {
        return Ok(None);
    }
    let blocked = (stats.blocked_keys > 0).then_some(Stall::Blocked);
    let Some(Record { message, progress, due, .. }) = next_in_line(store, mailbox, stats, overview).await? else {
        return Ok(blocked);
    };
    let id = message.id;
    let is_leased = store.peek(mailbox, &[&id]).await?.into_iter().flatten().any(|entry| entry.leased);
    let is_overdue = due.is_some_and(|due| age(due, now) >= PATIENCE);
    // Throughput is counted from each minute's start, so this looks back for at least one whole minute.
    let is_moving = overview.throughput.last_key_value().is_some_and(|(minute, _)| age(*minute, now) < 2 * PATIENCE);
    Ok(match progress.error {
        _ if !progress.state.is_waiting() => blocked,
        _ if is_overdue && is_leased => Some(Stall::Claimed { id }),
        _ if is_overdue && is_moving => Some(Stall::Behind { id }),
        _ if is_overdue => Some(Stall::Unserved { id }),
        Some(error) => Some(Stall::Failing { id, error }),
        None => blocked,
    })
}

/// The oldest waiting message that is not known to be behind a dead one, or the message of its key that goes first.
async fn next_in_line(
    store: &dyn Store,
    mailbox: &Mailbox,
    stats: &Stats,
    overview: &Overview,
) -> Result<Option<Record>, Error> {
    let mut candidates = Vec::new();
    for state in State::ALL.into_iter().filter(|state| state.is_waiting() && stats.count(*state) > 0) {
        let filter = Filter { state: Some(state), limit: CANDIDATES, ..Filter::default() };
        candidates.extend(store.list(mailbox, &filter).await?);
    }
    candidates.retain(|summary| overview.blocked_keys.iter().all(|held| Some(&held.key) != summary.key.as_ref()));
    let Some(oldest) = candidates.iter().min_by_key(|summary| summary.seq) else { return Ok(None) };
    match store.get(mailbox, &oldest.id).await? {
        Some(Record { blocker: Some(first), .. }) => store.get(mailbox, &first).await,
        record => Ok(record),
    }
}
