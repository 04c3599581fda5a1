//! Takes a queue's deliveries into a mailbox. One intake is active on a queue, so that they are stored in order.

mod storing;

use super::worker::{Desk, Offers};
use super::{receipts, unless};
use crate::health::Part;
use crate::{Error, Mailbox, Queue};
use ackord_core::broker::{Limit, Subscriber};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How often a queue that has no dead-letter queue is checked for one.
const LOOK_FOR_DEAD_LETTERS: Duration = Duration::from_secs(60);

pub(super) struct Intake {
    pub desk: Arc<Desk>,
    queue: Queue,
    holder: String,
    /// Cancelled once the first try to subscribe has ended, or another process is found to be active.
    pub greeted: CancellationToken,
    /// Cancelled once the queue is known to exist.
    pub declared: CancellationToken,
    is_standing_by: AtomicBool,
    has_subscribed: AtomicBool,
    live: Mutex<Option<Feed>>,
    dead: Mutex<Option<Feed>>,
}

/// The course of one subscription.
#[derive(Clone, Copy)]
struct Feed {
    since: Instant,
    /// `None` while a batch is being stored.
    quiet_since: Option<Instant>,
    stored: usize,
}

impl Feed {
    fn new() -> Self {
        Self { since: Instant::now(), quiet_since: Some(Instant::now()), stored: 0 }
    }

    fn is_quiet(self, quiet: Duration) -> bool {
        self.quiet_since.is_some_and(|since| since.elapsed() >= quiet)
    }
}

impl Intake {
    pub fn new(desk: Arc<Desk>, queue: Queue) -> Self {
        Self {
            holder: desk.engine.new_id(),
            desk,
            queue,
            greeted: CancellationToken::new(),
            declared: CancellationToken::new(),
            is_standing_by: false.into(),
            has_subscribed: false.into(),
            live: None.into(),
            dead: None.into(),
        }
    }

    pub fn is_standing_by(&self) -> bool {
        self.is_standing_by.load(SeqCst)
    }

    /// Whether it is subscribed, and nothing has come for `quiet`.
    pub fn is_quiet(&self, quiet: Duration) -> bool {
        self.live.lock().is_some_and(|feed| feed.is_quiet(quiet))
            && self.dead.lock().is_none_or(|feed| feed.is_quiet(quiet))
    }

    /// Whether whatever was unacked when it subscribed has come again. Such messages come first, though not until the
    /// broker has noticed that their last consumer is gone, which is what `patience` allows for.
    pub fn has_seen_redeliveries(&self, patience: Duration) -> bool {
        self.live.lock().is_some_and(|feed| {
            let has_passed = feed.stored > self.queue.topology.prefetch.into()
                || feed.is_quiet(patience.min(Duration::from_secs(2)));
            has_passed && feed.since.elapsed() >= patience
        })
    }

    pub async fn run(self: Arc<Self>, offers: Offers) {
        let engine = &self.desk.engine;
        let lease = engine.settings.lease;
        while let Some(leads) =
            engine.insist((&self.desk.mailbox, Part::Intake), &engine.stop, || self.lead(lease)).await
        {
            self.is_standing_by.store(!leads, SeqCst);
            if leads {
                let ending = engine.stop.child_token();
                let (live, dead) = (self.take_live(&offers, &ending), self.take_dead(&offers, &ending));
                futures::join!(unless(&ending, self.keep_leading(&ending)), live, dead);
                [Part::Intake, Part::DeadLetters]
                    .into_iter()
                    .for_each(|part| engine.monitor.clear(&self.desk.mailbox, part));
            } else {
                self.greeted.cancel();
                self.declared.cancel();
            }
            if engine.unless_stopped(sleep((lease / 4).min(Duration::from_secs(1)))).await.is_none() {
                break;
            }
        }
        if !self.is_standing_by() {
            // If this fails, the lease runs out by itself.
            let _ = self.lead(Duration::ZERO).await;
        }
    }

    async fn lead(&self, ttl: Duration) -> Result<bool, Error> {
        self.desk.engine.store.lead(&format!("intake:{}", self.queue.topology.name), &self.holder, ttl).await
    }

    /// Renews the lease, and ends the term once another has it. While the store is down nobody can take it, and
    /// letting go of the deliveries would only use up their delivery limit.
    async fn keep_leading(&self, ending: &CancellationToken) {
        let lease = self.desk.engine.settings.lease;
        loop {
            sleep(lease / 4).await;
            if matches!(self.desk.engine.ask(self.lead(lease)).await, Ok(false)) {
                return ending.cancel();
            }
        }
    }

    async fn take_live(&self, offers: &Offers, ending: &CancellationToken) -> Option<()> {
        let (engine, who) = (&self.desk.engine, (&self.desk.mailbox, Part::Intake));
        let mut failures = 0_u32;
        loop {
            let subscribed = unless(ending, engine.broker.subscriber(&self.queue.topology)).await?;
            self.note_deafness().await;
            match subscribed {
                Ok(subscriber) => {
                    *self.live.lock() = Some(Feed::new());
                    self.has_subscribed.store(true, SeqCst);
                    self.declared.cancel();
                    self.greeted.cancel();
                    let since = Instant::now();
                    self.drain(subscriber, Part::Intake, offers, ending).await?;
                    failures = if since.elapsed() > Duration::from_secs(1) { 0 } else { failures };
                    self.note_deafness().await;
                }
                Err(error) => engine.connection_failed(who, &error, self.has_subscribed.load(SeqCst)),
            }
            self.greeted.cancel();
            failures = failures.saturating_add(1);
            unless(ending, engine.back_off(failures)).await?;
        }
    }

    async fn take_dead(&self, offers: &Offers, ending: &CancellationToken) -> Option<()> {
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
        let limit = Limit { messages: usize::from(self.queue.topology.prefetch).div_ceil(2), bytes: 8 << 20 };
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
        *feed.lock() = None;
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
