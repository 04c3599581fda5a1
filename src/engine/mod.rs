//! The running parts, and what they share.
//!
//! All time comes from tokio or the store, all chance from one generator, and every `select!` is biased, so that a
//! seed and paused time reproduce a run.

mod announce;
mod arrival;
mod cleanup;
mod connection;
mod consumer;
mod intake;
mod receipts;
mod relay;
mod running;
mod stalls;
mod worker;

pub(crate) use running::{Plan, Running, start};

use crate::health::{Monitor, Part};
use crate::{Broker, Error, Mailbox, Store};
use ackord_core::lifecycle::Rules;
use ackord_core::retry::outage_delay;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) struct Settings {
    pub lease: Duration,
    /// The outbox's rules. Other mailboxes differ in their retry policy.
    pub rules: Rules,
    pub body_retention: Option<Duration>,
    pub seed: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { lease: Duration::from_secs(30), rules: Rules::default(), body_retention: None, seed: None }
    }
}

pub(crate) struct Engine {
    pub store: Arc<dyn Store>,
    pub monitor: Monitor,
    /// Take no more work.
    pub stop: CancellationToken,
    /// The grace period is over: drop running attempts.
    pub interrupt: CancellationToken,
    broker: Arc<dyn Broker>,
    pub settings: Settings,
    /// The mailboxes that hear of deaths.
    sinks: Vec<Mailbox>,
    /// Held while a message is attempted alone, so that one consumer's crash is not charged to another's suspect.
    isolation: Arc<tokio::sync::Mutex<()>>,
    /// When a call to the store last failed, or ended after long enough to put a lease at risk.
    store_faltered: Mutex<Option<Instant>>,
    random: Mutex<fastrand::Rng>,
    fatal: OnceLock<String>,
}

impl Engine {
    fn random(&self) -> f64 {
        self.random.lock().f64()
    }

    fn new_id(&self) -> String {
        match self.settings.seed {
            Some(_) => uuid::Builder::from_random_bytes(self.random.lock().u128(..).to_le_bytes()).into_uuid(),
            None => uuid::Uuid::now_v7(),
        }
        .to_string()
    }

    /// Runs `work`, or gives `None` once the engine stops.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        unless(&self.stop, work).await
    }

    /// Waits out the `count`th outage in a row. Connections are few and cheap to try, so it never waits long.
    async fn back_off(&self, count: u32) {
        tokio::time::sleep(outage_delay(count.min(5), self.random())).await;
    }

    /// Makes a call to the store, and notes whether the store faltered.
    async fn ask<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let asked = Instant::now();
        let result = call.await;
        if result.as_ref().is_err_and(Error::is_outage) || asked.elapsed() > self.settings.lease / 4 {
            *self.store_faltered.lock() = Some(Instant::now());
        }
        result
    }

    /// Whether the store could be why a lease has run out. Its holder may then be alive and well.
    fn store_has_faltered(&self) -> bool {
        // A claim whose reply was lost shows one lease later.
        self.store_faltered.lock().is_some_and(|at| at.elapsed() < 2 * self.settings.lease)
    }

    /// Calls the store until it answers, or until `ending` is cancelled. A call under way is left to finish.
    async fn insist<T, Fut>(
        &self,
        who: (&Mailbox, Part),
        ending: &CancellationToken,
        mut call: impl FnMut() -> Fut,
    ) -> Option<T>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        let mut failures = 0_u32;
        loop {
            match self.ask(call()).await {
                Ok(value) => {
                    if failures > 0 {
                        self.monitor.clear(who.0, who.1);
                    }
                    return Some(value);
                }
                Err(error) => self.monitor.report(who.0, who.1, error),
            }
            failures = failures.saturating_add(1);
            unless(ending, self.back_off(failures)).await?;
        }
    }

    /// Deals with a failure to connect. A refusal of a part that has never connected is a mistake in the set-up, and
    /// stops everything. Later it may be a broker that is being restored or a password being rotated, so it is waited out.
    fn connection_failed(&self, who: (&Mailbox, Part), error: &Error, can_wait: bool) {
        if error.is_outage() || can_wait {
            self.monitor.report(who.0, who.1, error)
        } else {
            self.fail(error.to_string())
        }
    }

    fn fail(&self, reason: String) {
        if self.fatal.set(reason).is_ok() {
            tracing::error!(reason = self.fatal.get().map(tracing::field::debug), "stopping");
        }
        self.stop.cancel();
    }

    /// The error that stopped the engine, if one did.
    pub fn outcome(&self) -> Result<(), Error> {
        self.fatal.get().map_or(Ok(()), |reason| Err(Error::config(reason)))
    }
}

async fn unless<T>(token: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = token.cancelled() => None,
        value = work => Some(value),
    }
}

fn sha256_hex(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
