//! The life of a message, as one pure function: [`step`].

use crate::message::MAX_EXPECTED;
use crate::receipt::ReceiptStatus;
use crate::retry::{self, Exponential, RetryPolicy};
use crate::{Cause, Detail, Failure, FailureKind, Progress, State, Timestamp};
use std::sync::Arc;
use std::time::Duration;

/// After this many crashes under its lease, a message is attempted alone. One crash is usually only a `kill`.
pub const CRASHES_BEFORE_ISOLATION: u8 = 2;

/// The settings that the lifecycle obeys.
#[derive(Clone)]
pub struct Rules {
    /// When failed attempts are repeated.
    pub retry: Arc<dyn RetryPolicy>,
    /// How long after a send its receipts are overdue.
    pub receipt_timeout: Duration,
    /// How often a message is sent again for want of a receipt.
    pub resends: u32,
    /// How long finished messages are kept. A message that every consumer has stored waits as long to hear more.
    pub retention: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            retry: Arc::new(Exponential::default()),
            receipt_timeout: Duration::from_secs(600),
            resends: 3,
            retention: Duration::from_secs(7 * 24 * 3600),
        }
    }
}

/// Something that happened to a message.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A worker claimed it.
    Claimed {
        /// Whether its last lease ran out with no word from the holder.
        abandoned: bool,
    },
    /// The worker is about to attempt it with nothing else running.
    Isolated,
    /// The worker gives it back untried.
    Released,
    /// The broker confirmed and routed it, or the handler succeeded.
    Succeeded {
        /// The consumers whose receipts are expected.
        expect: &'a [String],
        /// The stamp of this send.
        at: Timestamp,
    },
    /// The attempt failed, met an outage, or has an unknown outcome.
    Failed(&'a Failure),
    /// A consumer reported on it.
    Receipt {
        /// The consumer's name.
        consumer: &'a str,
        /// What it reported.
        status: ReceiptStatus,
    },
    /// Its time for receipts is up, and nothing shows that it was lost.
    StillAwaited,
    /// Its time for receipts is up, and a consumer that has not reported it has answered a later send.
    /// Overlapping batches can swap places, so it counts as lost only if that is still so a little later.
    Overtaken {
        /// The time of the review.
        at: Timestamp,
    },
    /// Its time for receipts is up, and it counts as lost.
    Overdue {
        /// The time of the review.
        at: Timestamp,
    },
    /// An operator replayed it.
    Replayed,
    /// A copy arrived from the queue itself, not from its dead letters.
    LiveCopy,
    /// An operator discarded it.
    Discarded {
        /// Whether its id stays known, as in an inbox.
        remember: bool,
    },
}

/// What the store does with a message after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Leave its lease, token and due time as they are.
    Keep,
    /// End its lease. It is due after this long.
    After(Duration),
    /// End its lease. It is due when it was before, which may be never.
    AsBefore,
    /// End its lease. It is never due.
    Never,
    /// Close it. It stays readable and its id stays known until it is pruned.
    Finish,
    /// Close it, and drop its body and history. It is no longer listed, but its id stays known until it is pruned.
    Remember,
    /// Remove every trace of it.
    Forget,
}

/// The result of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The new progress.
    pub progress: Progress,
    /// What the store does next.
    pub next: Next,
    /// Whether the new progress is added to the message's history.
    pub record: bool,
}

/// The progress of a message that arrives dead, because the broker dead-lettered it or it cannot be used.
pub fn arrive_dead(cause: Cause, reason: &str) -> Progress {
    let error = Some(Failure::permanent(reason).reason());
    Progress { state: State::Dead, attempts: 0, error, detail: Detail { cause: Some(cause), ..Detail::default() } }
}

/// Applies an event to an open message, or returns `None` if the event changes nothing. `random` is from 0 to 1.
pub fn step(old: &Progress, event: Event<'_>, rules: &Rules, random: f64) -> Option<Step> {
    let mut new = old.clone();
    let waiting = old.state.is_waiting();
    let next = match (event, old.state) {
        (Event::Claimed { abandoned: true }, _) if waiting && old.detail.alone => {
            new.detail.doubtful = true;
            fail(&mut new, &Failure::retryable("the process died while it handled this message alone"), rules, random)
        }
        (Event::Claimed { abandoned: true }, _) if waiting => {
            new.state = State::Retried;
            new.detail.doubtful = true;
            new.detail.crashes = old.detail.crashes.saturating_add(1);
            Next::Keep
        }
        (Event::Claimed { .. }, State::Returned) => {
            new.state = State::Retried;
            Next::Keep
        }
        (Event::Isolated, _) if waiting => {
            new.detail.alone = true;
            Next::Keep
        }
        (Event::Released, _) => {
            new.detail.alone = false;
            Next::AsBefore
        }
        (Event::Succeeded { expect, at }, _) if waiting => succeed(&mut new, expect, at, rules),
        (Event::Failed(failure), _) if waiting && failure.kind() == FailureKind::Unavailable => {
            new.state = State::Retried;
            new.error = Some(failure.reason());
            new.detail.alone = false;
            new.detail.doubtful = true;
            new.detail.outages = old.detail.outages.saturating_add(1);
            Next::After(retry::outage_delay(new.detail.outages.into(), random))
        }
        (Event::Failed(failure), _) if waiting => {
            new.detail.crashes = 0;
            fail(&mut new, failure, rules, random)
        }
        (Event::Receipt { consumer, status }, _) => receive(&mut new, consumer, status, rules)?,
        (Event::StillAwaited | Event::Overtaken { .. } | Event::Overdue { .. }, State::Confirmed)
            if old.detail.awaited().next().is_none() =>
        {
            Next::Finish
        }
        (Event::StillAwaited, State::Confirmed) => Next::After(rules.receipt_timeout),
        (Event::Overtaken { .. }, State::Confirmed) if !old.detail.overtaken => {
            new.detail.overtaken = true;
            Next::After(rules.receipt_timeout / 4)
        }
        (Event::Overtaken { at } | Event::Overdue { at }, State::Confirmed) => resend(&mut new, at, rules),
        (Event::Replayed, State::Dead) => revive(&mut new),
        (Event::LiveCopy, State::Dead) if old.detail.cause == Some(Cause::Broker) => revive(&mut new),
        (Event::Discarded { remember: true }, State::Dead) => Next::Remember,
        (Event::Discarded { remember: false }, State::Dead) => Next::Forget,
        _ => return None,
    };
    Some(Step { record: is_history(old, &new, event, next), progress: new, next })
}

/// A history stays short: it has nothing for a first-try success, and one entry for an outage however long it lasts.
fn is_history(old: &Progress, new: &Progress, event: Event<'_>, next: Next) -> bool {
    match (event, next) {
        (_, Next::Remember | Next::Forget) | (Event::Claimed { abandoned: false }, _) => false,
        // A finished message reads as the last entry of its history, so any earlier entry needs a final one.
        (_, Next::Finish) => *old != Progress::default() || *new != Progress::first_try(),
        (Event::Failed(_), _) if new.detail.outages > 0 => old.detail.outages == 0,
        _ => (old.state, old.attempts, &old.detail.receipts) != (new.state, new.attempts, &new.detail.receipts),
    }
}

fn succeed(progress: &mut Progress, expect: &[String], at: Timestamp, rules: &Rules) -> Next {
    let old = std::mem::take(&mut progress.detail);
    let status = |name| old.receipts.get(name).copied().unwrap_or(ReceiptStatus::Awaited);
    progress.detail.receipts = expect.iter().map(|name| (name.clone(), status(name))).collect();
    progress.detail.sent = (!expect.is_empty()).then_some(at);
    progress.detail.first_sent = old.first_sent.or(old.sent);
    progress.detail.resends = old.resends;
    progress.attempts = progress.attempts.saturating_add(1);
    confirm(progress, rules)
}

fn confirm(progress: &mut Progress, rules: &Rules) -> Next {
    progress.state = State::Confirmed;
    progress.detail.cause = None;
    match progress.detail.receipts.values().min() {
        None | Some(ReceiptStatus::Handled) => Next::Finish,
        Some(ReceiptStatus::Awaited) => Next::After(rules.receipt_timeout),
        Some(ReceiptStatus::Stored | ReceiptStatus::Dead) => Next::After(rules.retention),
    }
}

fn fail(progress: &mut Progress, failure: &Failure, rules: &Rules, random: f64) -> Next {
    progress.attempts = progress.attempts.saturating_add(1);
    progress.error = Some(failure.reason());
    progress.detail.alone = false;
    progress.detail.outages = 0;
    match retry::decide(&*rules.retry, progress.attempts, failure, random) {
        Some(delay) => {
            progress.state = State::Returned;
            Next::After(delay)
        }
        None => die(progress, Cause::Failed),
    }
}

fn die(progress: &mut Progress, cause: Cause) -> Next {
    progress.state = State::Dead;
    progress.detail.cause = Some(cause);
    Next::Never
}

fn revive(progress: &mut Progress) -> Next {
    progress.state = State::Retried;
    progress.attempts = 0;
    progress.detail.cause = None;
    progress.detail.crashes = 0;
    progress.detail.resends = 0;
    Next::After(Duration::ZERO)
}

fn resend(progress: &mut Progress, now: Timestamp, rules: &Rules) -> Next {
    let detail = &progress.detail;
    // A consumer that has handled the message must still know its id when the copy comes, which can take a while too.
    let age = detail.first_sent.or(detail.sent).map(|first| crate::age(first, now));
    let is_too_old = age >= Some(rules.retention / 2);
    let why = if is_too_old { ", and it is too old to send again safely" } else { "" };
    progress.error = Some(format!("no receipt from {}{why}", detail.awaited().collect::<Vec<_>>().join(", ")));
    if is_too_old || detail.resends >= rules.resends {
        return die(progress, Cause::NoReceipt);
    }
    progress.state = State::Retried;
    progress.detail.resends += 1;
    Next::After(Duration::ZERO)
}

fn receive(progress: &mut Progress, consumer: &str, status: ReceiptStatus, rules: &Rules) -> Option<Next> {
    let detail = &mut progress.detail;
    let known = match detail.receipts.get(consumer) {
        Some(known) => *known,
        // A receipt can overtake the first confirm, which is when the expected names are filled in.
        None if detail.sent.is_none() && detail.receipts.len() < MAX_EXPECTED => ReceiptStatus::Awaited,
        None => return None,
    };
    if status <= known {
        return None;
    }
    detail.receipts.insert(consumer.into(), status);
    let has_arrived = detail.sent.is_some() && detail.awaited().next().is_none();
    Some(if has_arrived { confirm(progress, rules) } else { Next::AsBefore })
}
