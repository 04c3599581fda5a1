//! What a worker shares with its attempts and its intake.

use crate::engine::{Engine, receipts};
use crate::telemetry::Meters;
use crate::{Mailbox, ReceiptStatus, RetryPolicy, State};
use ackord_core::lifecycle::{Event, Rules, step};
use ackord_core::store::{Change, Claimed};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::mpsc;
use tokio::time::Instant;

pub(in crate::engine) struct Desk {
    pub engine: Arc<Engine>,
    pub mailbox: Mailbox,
    pub rules: Rules,
    pub meters: Meters,
    /// How many deliveries the worker would take straight from the intake.
    pub(super) room: AtomicUsize,
    /// How many messages the worker has in hand.
    pub(super) held: AtomicUsize,
}

impl Desk {
    pub fn new(engine: Arc<Engine>, mailbox: Mailbox, retry: Arc<dyn RetryPolicy>) -> Self {
        let rules = Rules { retry, ..engine.settings.rules.clone() };
        Self { meters: Meters::new(&mailbox), engine, mailbox, rules, room: 0.into(), held: 0.into() }
    }

    pub fn has_work_in_hand(&self) -> bool {
        self.held.load(Relaxed) > 0
    }

    /// Takes room for `count` deliveries if there is that much, so that they can be stored already leased.
    pub fn has_room_for(&self, count: usize) -> bool {
        self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(count)).is_ok()
    }

    /// The lifecycle's step for `event`, with the receipt and the alerts that follow from it.
    pub fn change(&self, claimed: &Claimed, event: Event<'_>) -> Option<Change> {
        let Self { engine, mailbox, .. } = self;
        let random =
            if matches!(event, Event::Failed(_) | Event::Claimed { abandoned: true }) { engine.random() } else { 0.0 };
        let mut change = Change::new(claimed.token, step(&claimed.progress, event, &self.rules, random)?);
        let progress = &change.step.progress;
        let status = match progress.state {
            State::Confirmed => ReceiptStatus::Handled,
            State::Dead => {
                change.follow_ups = engine.alerts(mailbox, &claimed.message, claimed.token, progress, claimed.at);
                ReceiptStatus::Dead
            }
            _ => return Some(change),
        };
        if let (Mailbox::Inbox(consumer), Some(request)) = (mailbox, &claimed.message.receipt_request) {
            let receipt = receipts::message(engine.new_id(), &request.route, &[request.answer(consumer, status)]);
            change.follow_ups.push((Mailbox::ReceiptsOut, receipt));
        }
        Some(change)
    }
}

/// How an intake tells its worker what it has stored. The worker's room bounds what is sent.
pub(in crate::engine) struct Offers(pub(super) mpsc::UnboundedSender<Offer>);

pub(super) struct Offer {
    pub leased: Vec<Claimed>,
    /// When the leases were asked for.
    pub asked: Instant,
    /// Whether others were stored with no lease.
    pub has_more: bool,
}

impl Offers {
    pub fn make(&self, leased: Vec<Claimed>, asked: Instant, has_more: bool) {
        // If the worker is gone, the leases run out by themselves.
        let _ = self.0.send(Offer { leased, asked, has_more });
    }
}
