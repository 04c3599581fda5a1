//! Tells a message's history. A store keeps the progress after each step, so events are read from the differences.

use crate::text;
use ackord::admin::{Moment, Record};
use ackord::core::{Cause, Progress, Timestamp};
use ackord::{Mailbox, ReceiptStatus, State};
use maud::{Markup, html};

/// A policy that never gives up makes a history of any length.
const MAX_EVENTS: usize = 200;

#[derive(PartialEq)]
enum Kind<'a> {
    Stored,
    Failed {
        first: u32,
        last: u32,
        error: &'a str,
    },
    Succeeded(u32),
    Receipt(&'a str, ReceiptStatus),
    /// What happened, and the error if it had one.
    Other(State, &'static str, Option<&'a str>),
}

pub(super) fn show(mailbox: &Mailbox, record: &Record, now: Timestamp) -> Markup {
    let events = events(record);
    let left_out = events.len().saturating_sub(MAX_EVENTS);
    html! {
        @if left_out > 0 { p.aside { "Left out: " (text::count(left_out as u64, "earlier event")) "." } }
        ol.timeline {
            @for (at, kind) in events.iter().skip(left_out) {
                @let (tone, what, error) = tell(mailbox, kind);
                li.(tone) {
                    b { (what) }
                    span.aside { (text::clock(*at)) ", " (text::relative(*at, now)) }
                    @if let Some(error) = error { (text::block(error)) }
                }
            }
        }
    }
}

fn tell<'a>(mailbox: &Mailbox, kind: &Kind<'a>) -> (&'static str, Markup, Option<&'a str>) {
    match *kind {
        Kind::Stored => ("pending", html! { @if *mailbox == Mailbox::Outbox { "Enqueued" } @else { "Stored" } }, None),
        Kind::Failed { first, last, error } if first == last => {
            ("returned", html! { "Attempt " (last) " failed" }, Some(error))
        }
        Kind::Failed { first, last, error } => {
            ("returned", html! { "Attempts " (first) " to " (last) " failed alike" }, Some(error))
        }
        Kind::Succeeded(attempt) => ("confirmed", html! { "Attempt " (attempt) " succeeded" }, None),
        Kind::Receipt(consumer, status) => {
            (status.as_str(), html! { "Receipt from " (text::inline(consumer)) ": " (status.as_str()) }, None)
        }
        Kind::Other(state, what, error) => (state.as_str(), html! { (what) }, error),
    }
}

fn events(record: &Record) -> Vec<(Timestamp, Kind<'_>)> {
    let mut events = vec![(record.created, Kind::Stored)];
    let fresh = Progress::default();
    let mut old = &fresh;
    for Moment { at, progress } in &record.history {
        for mut kind in between(old, progress) {
            if let Kind::Failed { first, error, .. } = &mut kind
                && let Some((_, Kind::Failed { first: earlier, error: same, .. })) = events.last()
                && same == error
            {
                *first = *earlier;
                events.pop();
            }
            events.push((*at, kind));
        }
        old = progress;
    }
    // A success at the first attempt leaves no history.
    events.extend(record.finished.filter(|_| record.history.is_empty()).map(|at| (at, Kind::Succeeded(1))));
    events
}

fn between<'a>(old: &Progress, new: &'a Progress) -> Vec<Kind<'a>> {
    let (error, was_attempted) = (new.error.as_deref(), new.attempts > old.attempts);
    let other = |what, error| Some(Kind::Other(new.state, what, error));
    let mut kinds = Vec::new();
    if was_attempted {
        kinds.push(match new.state {
            State::Confirmed => Kind::Succeeded(new.attempts),
            _ => Kind::Failed { first: new.attempts, last: new.attempts, error: error.unwrap_or_default() },
        });
    }
    let news = new.detail.receipts.iter().filter(|(consumer, status)| {
        **status != ReceiptStatus::Awaited && old.detail.receipts.get(*consumer) != Some(status)
    });
    kinds.extend(news.map(|(consumer, status)| Kind::Receipt(consumer, *status)));
    kinds.extend(match (old.state, new.state) {
        (State::Dead, State::Dead) => None,
        (_, State::Dead) if was_attempted => other("Died", None),
        (_, State::Dead) if new.detail.cause == Some(Cause::Broker) => other("Dead-lettered by the broker", error),
        (_, State::Dead) => other("Died", error),
        (State::Dead, State::Retried) if old.detail.cause == Some(Cause::Broker) => {
            other("Replayed, or a live copy arrived", None)
        }
        (State::Dead, State::Retried) => other("Replayed", None),
        _ if new.detail.resends > old.detail.resends => other("Due to be sent again", error),
        _ if new.detail.crashes > old.detail.crashes => other("The process that held it vanished", None),
        _ if new.detail.outages > 0 && kinds.is_empty() => other("Met an outage, which costs no attempt", error),
        _ => None,
    });
    kinds
}
