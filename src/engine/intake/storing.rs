//! All that must be stored before a batch of deliveries is acked. Each step is safe to repeat.

use super::Intake;
use crate::engine::worker::Offers;
use crate::engine::{arrival, receipts};
use crate::health::Part;
use crate::{Error, Mailbox, ReceiptStatus, State};
use ackord_core::Timestamp;
use ackord_core::broker::Delivery;
use ackord_core::lifecycle::{Event, step};
use ackord_core::store::{Arrival, Change, Claimed, Stored};
use std::collections::BTreeMap;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

impl Intake {
    /// Holds the deliveries for as long as the store is down; `None` if the term ends first.
    pub(super) async fn store(
        &self,
        deliveries: Vec<Delivery>,
        part: Part,
        offers: &Offers,
        ending: &CancellationToken,
    ) -> Option<()> {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        let arrivals: Vec<_> =
            deliveries.into_iter().map(|delivery| arrival::admit(engine, &self.queue, delivery)).collect();
        let store = async || {
            let lease = self.desk.has_room_for(arrivals.len()).then_some(engine.settings.lease);
            let asked = Instant::now();
            Ok((engine.store.store(mailbox, &arrivals, lease).await?, asked))
        };
        let (stored, asked) = engine.insist((mailbox, part), ending, store).await?;
        let followed = engine.insist((mailbox, part), ending, || self.follow_up(&arrivals, &stored)).await;

        let (mut leased, mut has_more) = (Vec::new(), false);
        for (Arrival { message, .. }, stored) in arrivals.into_iter().zip(stored) {
            self.desk.meters.delivered(matches!(stored, Stored::New(_)));
            match stored {
                Stored::New(entry) if entry.leased => {
                    let (token, progress) = (entry.token, entry.progress);
                    leased.push(Claimed {
                        token,
                        message,
                        progress,
                        abandoned: false,
                        at: Timestamp::UNIX_EPOCH,
                        damage: None,
                    });
                }
                Stored::New(_) => has_more = true,
                _ => {}
            }
        }
        offers.make(leased, asked, has_more);
        followed
    }

    /// Revives what the broker had killed, announces what arrived dead, and answers senders that want receipts.
    async fn follow_up(&self, arrivals: &[Arrival], stored: &[Stored]) -> Result<(), Error> {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        let mut revivals = BTreeMap::new();
        let mut answers = BTreeMap::<_, Vec<_>>::new();
        let mut follow_ups = BTreeMap::<Mailbox, Vec<Arrival>>::new();
        let mut now = None;
        for (Arrival { message, dead }, stored) in arrivals.iter().zip(stored) {
            let status = match stored {
                Stored::Finished => ReceiptStatus::Handled,
                Stored::Discarded => ReceiptStatus::Dead,
                Stored::New(entry) | Stored::Open(entry) if entry.progress.state != State::Dead => {
                    ReceiptStatus::Stored
                }
                // It may not be new because a crash came between storing and announcing it.
                Stored::New(entry) | Stored::Open(entry) if dead.as_ref() == Some(&entry.progress) => {
                    let at = match now {
                        Some(now) => now,
                        None => *now.insert(engine.store.now().await?),
                    };
                    for (sink, alert) in engine.alerts(mailbox, message, entry.token, &entry.progress, at) {
                        follow_ups.entry(sink).or_default().push(alert.into());
                    }
                    ReceiptStatus::Dead
                }
                Stored::New(entry) | Stored::Open(entry) => {
                    match step(&entry.progress, Event::LiveCopy, &self.desk.rules, 0.0).filter(|_| dead.is_none()) {
                        Some(step) => {
                            revivals.insert(entry.token, Change::new(entry.token, step));
                            ReceiptStatus::Stored
                        }
                        None => ReceiptStatus::Dead,
                    }
                }
            };
            if let Some(request) = &message.receipt_request {
                answers.entry(&request.route).or_default().push(request.answer(&self.queue.consumer, status));
            }
        }
        for (route, receipts) in answers {
            let message = receipts::message(engine.new_id(), route, &receipts);
            follow_ups.entry(Mailbox::ReceiptsOut).or_default().push(message.into());
        }
        if !revivals.is_empty() {
            engine.store.settle(mailbox, &revivals.into_values().collect::<Vec<_>>()).await?;
        }
        for (mailbox, messages) in follow_ups {
            engine.store.store(&mailbox, &messages, None).await?;
        }
        Ok(())
    }
}
