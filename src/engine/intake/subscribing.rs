//! The active intake's two subscriptions: to the queue, and to its dead letters.

use super::{CAUGHT_UP, Feed, Intake, Resigned};
use crate::Mailbox;
use crate::engine::worker::Offers;
use crate::engine::{receipts, unless};
use crate::health::Part;
use ackord_core::broker::{Limit, Subscriber};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How often a queue that has no dead-letter queue is checked for one.
const LOOK_FOR_DEAD_LETTERS: Duration = Duration::from_secs(60);

impl Intake {
    /// Subscribes again and again, until the term ends.
    pub(super) async fn take_live(&self, offers: &Offers, ending: &CancellationToken) -> Option<Resigned> {
        let engine = &self.desk.engine;
        let (mut failures, mut unsubscribed) = (0_u32, Instant::now());
        loop {
            let subscribed = unless(ending, engine.broker.subscriber(&self.queue.topology)).await?;
            self.note_deafness().await;
            if let Some(subscriber) = self.heed(subscribed) {
                *self.live.lock() = Some(Feed::new());
                self.greeted.cancel();
                let since = Instant::now();
                self.drain(subscriber, Part::Intake, offers, ending).await?;
                failures = if since.elapsed() > Duration::from_secs(1) { 0 } else { failures };
                self.note_deafness().await;
                unsubscribed = Instant::now();
            }
            self.greeted.cancel();
            if unsubscribed.elapsed() >= engine.settings.lease {
                return Some(Resigned);
            }
            failures = failures.saturating_add(1);
            unless(ending, engine.back_off(failures)).await?;
        }
    }

    pub(super) async fn take_dead(&self, offers: &Offers, ending: &CancellationToken) -> Option<()> {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        // Until the first look has ended, there may be dead letters to come.
        *self.dead.lock() = Some(Feed { quiet_since: None, ..Feed::new() });
        unless(ending, self.declared.cancelled()).await?;
        let mut failures = 0_u32;
        loop {
            let found = unless(ending, engine.broker.dead_letters(&self.queue.topology)).await?;
            *self.dead.lock() = matches!(found, Ok(Some(_))).then(Feed::new);
            match found {
                Ok(Some(subscriber)) => self.drain(subscriber, Part::DeadLetters, offers, ending).await?,
                Ok(None) => {
                    engine.monitor.clear(mailbox, Part::DeadLetters);
                    unless(ending, sleep(LOOK_FOR_DEAD_LETTERS)).await?;
                }
                Err(error) => engine.monitor.report(mailbox, Part::DeadLetters, error),
            }
            failures = failures.saturating_add(1);
            unless(ending, engine.back_off(failures)).await?;
        }
    }

    /// Stores and acks until the subscription fails, or gives `None` when the term ends.
    async fn drain(
        &self,
        mut subscriber: Box<dyn Subscriber>,
        part: Part,
        offers: &Offers,
        ending: &CancellationToken,
    ) -> Option<()> {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        let feed = if part == Part::Intake { &self.live } else { &self.dead };
        // With half of the prefetch in a batch, the broker sends the next while this one is stored.
        let limit = Limit { messages: usize::from(self.queue.topology.prefetch).div_ceil(2), bytes: 2 << 20 };
        engine.monitor.clear(mailbox, part);
        let failure = async {
            loop {
                let deliveries = match unless(ending, subscriber.next(limit)).await? {
                    Ok(deliveries) => deliveries,
                    Err(error) => return Some(error),
                };
                let count = deliveries.len();
                feed.lock().iter_mut().for_each(|feed| feed.quiet_since = None);
                self.store(deliveries, part, offers, ending).await?;
                if let Err(error) = subscriber.ack().await {
                    return Some(error);
                }
                for feed in feed.lock().iter_mut() {
                    *feed =
                        Feed { quiet_since: Some(Instant::now()), stored: feed.stored.saturating_add(count), ..*feed };
                }
            }
        }
        .await;
        let is_caught_up = feed.lock().take().is_some_and(|feed| feed.is_quiet(CAUGHT_UP));
        self.ended_caught_up.fetch_or(is_caught_up && part == Part::Intake && engine.stop.is_cancelled(), SeqCst);
        failure.iter().for_each(|error| engine.monitor.report(mailbox, part, error));
        subscriber.close().await;
        failure.map(drop)
    }

    /// Consumers' silence is counted only from when the sender could last not have heard them.
    async fn note_deafness(&self) {
        let store = &self.desk.engine.store;
        if self.desk.mailbox == Mailbox::ReceiptsIn
            && let Ok(now) = store.now().await
        {
            // Without the mark a probe goes early, which does no harm.
            let _ = store.raise(receipts::DEAF, now).await;
        }
    }
}
