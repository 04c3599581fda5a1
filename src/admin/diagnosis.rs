//! Finds what is wrong with a set-up, and changes nothing.
//!
//! ```
//! # use ackord::{LocalBroker, admin::diagnosis::{Level, diagnose}, testing::MemoryStore};
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let findings = diagnose(Some(&MemoryStore::new()), Some(&LocalBroker::new()), Vec::new()).await;
//! assert!(findings.iter().all(|finding| finding.level == Level::Ok));
//! # }
//! ```

use super::{Filter, Stats, waiting};
use crate::{Broker, Error, Mailbox, State, Store};
use ackord_core::broker::Link;
use std::{collections::BTreeSet, time::Duration};

pub use ackord_core::broker::Place;

/// A message that has waited longer than this is not being worked on in time.
const STALLED: Duration = Duration::from_secs(60);
/// At each end of the outbox: how many unsent messages of a state are read, and how many of their topics followed.
const SAMPLE: (usize, usize) = (1000, 8);

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// It works.
    Ok,
    /// The set-up works, but this deserves a look.
    Warning,
    /// Messages cannot get through until this is mended.
    Failure,
}

/// The result of one test. Its texts may quote names and errors from messages.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// What was tested.
    pub subject: String,
    /// What was found.
    pub found: String,
    /// What to do about it.
    pub cure: Option<String>,
}

impl Finding {
    /// Something that works.
    pub fn ok(subject: impl ToString, found: impl ToString) -> Self {
        Self { level: Level::Ok, subject: subject.to_string(), found: found.to_string(), cure: None }
    }

    /// Something that deserves a look.
    pub fn warning(subject: impl ToString, found: impl ToString, cure: impl ToString) -> Self {
        Self { level: Level::Warning, cure: Some(cure.to_string()), ..Self::ok(subject, found) }
    }

    /// Something that must be mended.
    pub fn failure(subject: impl ToString, found: impl ToString, cure: impl ToString) -> Self {
        Self { level: Level::Failure, ..Self::warning(subject, found, cure) }
    }

    /// A store or a broker that could not be used.
    pub fn error(subject: impl ToString, error: &Error) -> Self {
        let cure = match error.is_outage() {
            true => "see that the server runs, and that the URL has its host and port",
            false => "correct the URL, or the setting that this names; waiting will not help",
        };
        Self::failure(subject, error, cure)
    }
}

/// Tests the store and its mailboxes, the broker, `places`, and the places that unsent messages are bound for.
pub async fn diagnose(store: Option<&dyn Store>, broker: Option<&dyn Broker>, places: Vec<Place>) -> Vec<Finding> {
    let (mut findings, mut places) = (Vec::new(), BTreeSet::from_iter(places));
    if let Some(store) = store
        && let Err(error) = test_store(store, &mut findings, &mut places).await
    {
        findings.push(Finding::error("store", &error));
    }
    let Some(broker) = broker else { return findings };
    let connection = match broker.publisher().await.map(|publisher| publisher.link()) {
        Ok(Link::Open) => Finding::ok("broker", "it accepts the connection"),
        Ok(Link::Blocked(reason)) => Finding::failure("broker", reason, "clear the broker's memory or disk alarm"),
        Ok(Link::Closed(reason)) => Finding::error("broker", &Error::unavailable(reason)),
        Err(error) => Finding::error("broker", &error),
    };
    let is_connected = connection.level == Level::Ok;
    findings.push(connection);
    for place in places.iter().filter(|_| is_connected) {
        findings.push(test_place(broker, place).await);
    }
    findings
}

async fn test_store(store: &dyn Store, findings: &mut Vec<Finding>, places: &mut BTreeSet<Place>) -> Result<(), Error> {
    let stats = store.stats().await?;
    findings.push(Finding::ok("store", format!("it answers, and its id is {}", store.identity())));
    for (mailbox, stats) in &stats {
        test_mailbox(store, mailbox, stats, findings).await?;
    }
    let states = State::ALL.into_iter().filter(|state| *state != State::Confirmed);
    for (state, newest_first) in states.flat_map(|state| [(state, false), (state, true)]) {
        let filter = Filter { state: Some(state), newest_first, limit: SAMPLE.0, ..Filter::default() };
        let (unsent, mut topics) = (store.list(&Mailbox::Outbox, &filter).await?, BTreeSet::new());
        let examples: Vec<_> = unsent.iter().filter(|message| topics.insert(&message.topic)).take(SAMPLE.1).collect();
        for example in examples {
            let message = store.get(&Mailbox::Outbox, &example.id).await?.map(|record| record.message);
            let routed = message.filter(|message| !message.broadcast);
            places.extend(routed.map(|message| message.exchange.map_or(Place::Queue(message.topic), Place::Exchange)));
        }
    }
    Ok(())
}

async fn test_mailbox(
    store: &dyn Store,
    mailbox: &Mailbox,
    stats: &Stats,
    findings: &mut Vec<Finding>,
) -> Result<(), Error> {
    for (state, cure) in [
        (State::Returned, "mend the cause; they are tried again by themselves"),
        (State::Dead, "mend the cause, then replay or discard them"),
    ] {
        let latest = Filter { state: Some(state), newest_first: true, limit: 1, ..Filter::default() };
        if stats.count(state) > 0
            && let Some(latest) = store.list(mailbox, &latest).await?.pop()
        {
            let error = latest.progress.error.unwrap_or_default();
            findings.push(Finding::warning(
                mailbox,
                format!("{} {state}; the latest: {error}", stats.count(state)),
                cure,
            ));
        }
    }
    if let Some(age) = stats.oldest_waiting.filter(|age| *age > STALLED) {
        let cure = match mailbox {
            _ if stats.blocked_keys > 0 => "replay or discard the dead messages, which block their keys",
            Mailbox::Outbox | Mailbox::ReceiptsIn => "see that a relay runs on this store, and read its log",
            Mailbox::Alerts(_) => "see that the sink is up, and that a process which has it runs",
            Mailbox::Inbox(_) | Mailbox::ReceiptsOut => "see that the consumer runs on this store, and read its log",
        };
        let found = format!("{} waiting, the oldest for {} s", waiting(stats), age.as_secs());
        findings.push(Finding::warning(mailbox, found, cure));
    }
    Ok(())
}

async fn test_place(broker: &dyn Broker, place: &Place) -> Finding {
    let (subject, cure) = match place {
        Place::Queue(name) => (format!("queue {name}"), "start its consumer, which declares it, or correct the name"),
        Place::Exchange(name) => {
            (format!("exchange {name}"), "start a consumer that binds to it, which declares it, or correct the name")
        }
    };
    match broker.exists(place).await {
        Ok(Some(true)) => Finding::ok(subject, "it exists"),
        Ok(Some(false)) => Finding::failure(subject, "it does not exist", cure),
        Ok(None) => {
            Finding::warning(subject, "the broker does not say whether it exists", "look with the broker's own tools")
        }
        Err(error) => Finding::error(subject, &error),
    }
}
