//! Takes a queue's deliveries into a mailbox. One intake is active on a queue, so that they are stored in order.

mod storing;
mod subscribing;

use super::worker::{Desk, Offers};
use super::{cleanup, unless};
use crate::health::Part;
use crate::{Error, Mailbox, Queue};
use futures::FutureExt;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// A subscription that is silent for this long has had all that its queue holds.
const CAUGHT_UP: Duration = Duration::from_secs(2);

pub(super) struct Intake {
    pub desk: Arc<Desk>,
    queue: Queue,
    holder: String,
    /// Cancelled once the first try to subscribe has ended, or another process is found to be active.
    pub greeted: CancellationToken,
    /// Cancelled once the queue is known to exist.
    pub declared: CancellationToken,
    is_standing_by: AtomicBool,
    is_refused: AtomicBool,
    /// Whether the engine stopped while the queue was subscribed and silent.
    ended_caught_up: AtomicBool,
    live: Mutex<Option<Feed>>,
    dead: Mutex<Option<Feed>>,
}

/// An intake has ended its own term, having gone a whole lease without a subscription.
struct Resigned;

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
            is_refused: false.into(),
            ended_caught_up: false.into(),
            live: None.into(),
            dead: None.into(),
        }
    }

    pub fn is_standing_by(&self) -> bool {
        self.is_standing_by.load(SeqCst)
    }

    /// Whether the broker's last answer was a refusal.
    pub fn is_refused(&self) -> bool {
        self.is_refused.load(SeqCst)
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
            let has_passed =
                feed.stored > self.queue.topology.prefetch.into() || feed.is_quiet(patience.min(CAUGHT_UP));
            has_passed && feed.since.elapsed() >= patience
        })
    }

    pub async fn run(self: Arc<Self>, offers: Offers) {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        let lease = engine.settings.lease;
        let poll = (lease / 4).min(Duration::from_secs(1));
        while let Some(leads) = engine.insist((mailbox, Part::Intake), &engine.stop, || self.lead(lease)).await {
            let is_taking_over = self.is_standing_by.swap(!leads, SeqCst) && leads;
            let mut rest = poll;
            if !leads {
                engine.unless_stopped(self.stand_by()).await;
            } else if let Some(Resigned) = self.serve(&offers, is_taking_over).await {
                // Another process may reach the broker, and gets time to take over. If this fails, the lease runs out.
                let _ = self.lead(Duration::ZERO).await;
                rest *= 3;
            }
            if engine.unless_stopped(sleep(rest)).await.is_none() {
                break;
            }
        }
        if !self.is_standing_by() {
            // If this fails, the lease runs out by itself.
            let _ = self.lead(Duration::ZERO).await;
        }
        if self.ended_caught_up.load(SeqCst) {
            unless(&engine.interrupt, cleanup::after_a_short_run(&self.desk)).await;
        }
    }

    /// One term as the active intake.
    async fn serve(&self, offers: &Offers, is_taking_over: bool) -> Option<Resigned> {
        let engine = &self.desk.engine;
        let ending = engine.stop.child_token();
        let taking = async {
            // If the store let the last holder's lease run out, it is alive, and needs time to hear and to let go.
            if is_taking_over && engine.store_has_faltered() {
                unless(&ending, sleep(engine.settings.lease / 2)).await?;
            }
            let live = self.take_live(offers, &ending).inspect(|_| ending.cancel());
            futures::join!(live, self.take_dead(offers, &ending)).0
        };
        futures::join!(unless(&ending, self.keep_leading(&ending)), taking).1
    }

    /// Makes this process's bindings, which the active intake may not know, as in a rolling deploy.
    async fn stand_by(&self) {
        let (engine, mailbox) = (&self.desk.engine, &self.desk.mailbox);
        let declared =
            if self.declared.is_cancelled() { Ok(()) } else { engine.broker.declare(&self.queue.topology).await };
        if self.heed(declared).is_some() {
            [Part::Intake, Part::DeadLetters].into_iter().for_each(|part| engine.monitor.clear(mailbox, part));
        }
        self.greeted.cancel();
    }

    /// Takes note of the broker's answer to declaring or subscribing.
    fn heed<T>(&self, answer: Result<T, Error>) -> Option<T> {
        let mailbox = &self.desk.mailbox;
        self.is_refused.store(answer.as_ref().is_err_and(|error| !error.is_outage()), SeqCst);
        // Any message can ask for receipts at any time, and that must not stop the relay.
        let can_wait = self.declared.is_cancelled() || *mailbox == Mailbox::ReceiptsIn;
        match &answer {
            Ok(_) => self.declared.cancel(),
            Err(error) => self.desk.engine.connection_failed((mailbox, Part::Intake), error, can_wait),
        }
        answer.ok()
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
}
