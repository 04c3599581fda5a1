//! The metrics and spans, all named in one place.

use crate::{Mailbox, State};
use ackord_core::lifecycle::{Next, Step};
use ackord_core::message::TRACE_HEADERS;
use ackord_core::store::{Claimed, Stats};
use metrics::{Counter, Histogram, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};
use std::{collections::BTreeMap, time::Duration};
use tracing::Span;

/// Sets the gauges `ackord_messages`, `ackord_oldest_waiting_seconds` and `ackord_blocked_keys`.
///
/// They describe the store rather than the process, so call this with [`Admin::stats`](crate::Admin::stats) when
/// metrics are scraped.
pub fn record_stats(stats: &BTreeMap<Mailbox, Stats>) {
    describe_gauge!("ackord_messages", "Messages in the store.");
    describe_gauge!("ackord_oldest_waiting_seconds", "The age of the oldest message that is still to be attempted.");
    describe_gauge!("ackord_blocked_keys", "Keys that a dead message holds.");
    for (mailbox, stats) in stats {
        let name = label(mailbox);
        for state in State::ALL {
            gauge!("ackord_messages", "mailbox" => name.clone(), "state" => state.as_str())
                .set(stats.count(state) as f64);
        }
        gauge!("ackord_oldest_waiting_seconds", "mailbox" => name.clone())
            .set(stats.oldest_waiting.unwrap_or_default());
        gauge!("ackord_blocked_keys", "mailbox" => name).set(stats.blocked_keys as f64);
    }
}

/// The Prometheus exporter takes a backslash for an escape, and would give two mailboxes one label.
fn label(mailbox: &Mailbox) -> String {
    mailbox.to_string().replace('\\', r"\\")
}

/// The counters and histograms of one mailbox.
pub(crate) struct Meters {
    settled: BTreeMap<State, Counter>,
    attempt_seconds: Histogram,
    new: Counter,
    repeated: Counter,
}

impl Meters {
    pub fn new(mailbox: &Mailbox) -> Self {
        describe_counter!("ackord_settled_total", "Attempts that this process ended, by the state that they led to.");
        describe_counter!("ackord_deliveries_total", "Deliveries that this process took from the broker.");
        describe_histogram!("ackord_attempt_seconds", "How long a handler's run, or the publish of a batch, took.");
        let name = label(mailbox);
        let settled =
            |state: State| counter!("ackord_settled_total", "mailbox" => name.clone(), "state" => state.as_str());
        let delivered = |result| counter!("ackord_deliveries_total", "mailbox" => name.clone(), "result" => result);
        let is_fed = matches!(mailbox, Mailbox::Inbox(_) | Mailbox::ReceiptsIn);
        let [new, repeated] =
            ["new", "repeated"].map(|result| if is_fed { delivered(result) } else { Counter::noop() });
        Self {
            settled: [State::Confirmed, State::Returned, State::Retried, State::Dead]
                .map(|state| (state, settled(state)))
                .into(),
            attempt_seconds: histogram!("ackord_attempt_seconds", "mailbox" => name),
            new,
            repeated,
        }
    }

    /// Counts a step that ended an attempt or changed the state.
    pub fn stepped(&self, old: State, step: &Step) {
        let state = step.progress.state;
        if !matches!(step.next, Next::Keep | Next::AsBefore) && (old, state) != (State::Confirmed, State::Confirmed) {
            self.settled(state);
        }
    }

    pub fn settled(&self, state: State) {
        self.settled.get(&state).inspect(|counter| counter.increment(1));
    }

    pub fn attempted(&self, took: Duration) {
        self.attempt_seconds.record(took);
    }

    pub fn delivered(&self, is_new: bool) {
        if is_new { &self.new } else { &self.repeated }.increment(1);
    }
}

/// The span of a handler's attempt. Senders' text is recorded escaped, so that it cannot forge a line of the log.
pub(crate) fn handler_span(mailbox: &Mailbox, batch: &[Claimed]) -> Span {
    let [Claimed { message, progress, .. }] = batch else {
        return tracing::info_span!("ackord.handle", mailbox = ?mailbox.to_string(), messages = batch.len());
    };
    tracing::info_span!(
        "ackord.handle",
        mailbox = ?mailbox.to_string(),
        id = ?message.id,
        topic = ?message.topic,
        attempt = progress.attempts.saturating_add(1),
        traceparent = message.headers.get(TRACE_HEADERS[0]).and_then(crate::Value::as_str).filter(is_traceparent),
    )
}

/// The span of one publish of a batch.
pub(crate) fn publish_span(messages: usize) -> Span {
    tracing::info_span!("ackord.publish", messages)
}

fn is_traceparent(text: &&str) -> bool {
    text.split('-').map(str::len).eq([2, 32, 16, 2])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
