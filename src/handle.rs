use crate::engine::Running;
use crate::{Builder, Error, Health, Message, Store};
use ackord_core::{broker::IntoBroker, store::IntoStore};
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

/// How long [`Builder::start`] waits for the broker's first answer.
const GREETING: Duration = Duration::from_secs(3);
/// After the grace period, how long is left to hand interrupted work back to the store.
const HAND_BACK: Duration = Duration::from_millis(500);

/// A running relay and its consumers. Clones are the same one.
///
/// Dropping the last clone ends the work at once, as a crash would. Nothing is lost, but what was leased waits for
/// its lease to run out, so prefer [`shutdown`](Self::shutdown).
#[derive(Clone)]
#[must_use = "dropping the last handle stops the work"]
pub struct Ackord(Arc<Running>);

impl Ackord {
    /// Begins to set one up.
    pub fn builder(store: impl IntoStore, broker: impl IntoBroker) -> Builder {
        Builder::new(store.into_store(), broker.into_broker())
    }

    pub(crate) async fn greet(running: Running) -> Result<Self, Error> {
        let ackord = Self(Arc::new(running));
        let _ = timeout(GREETING, ackord.0.engine.unless_stopped(ackord.0.greeted())).await;
        if ackord.0.engine.stop.is_cancelled() {
            ackord.shutdown(Duration::ZERO).await?;
        }
        Ok(ackord)
    }

    /// Enqueues a message in a transaction of its own, and returns its id once that has committed.
    pub async fn send(&self, message: Message) -> Result<String, Error> {
        self.store().submit(std::slice::from_ref(&message)).await?;
        Ok(message.id)
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.engine.store
    }

    /// How long finished messages are kept, as [`Builder::retention`] set it.
    pub fn retention(&self) -> Duration {
        self.0.engine.settings.rules.retention
    }

    /// What stands in the way of the work, if anything.
    pub fn health(&self) -> Health {
        Health { stopped: self.0.engine.stop.is_cancelled(), problems: self.0.engine.monitor.problems() }
    }

    /// Waits until nothing is left to do without an operator, and each queue has been subscribed and silent for
    /// `quiet`. It waits for delays and back-offs, but not for receipts, nor for an alert sink that is down.
    pub async fn idle(&self, quiet: Duration) -> Result<(), Error> {
        let settled = async {
            // One mailbox's work feeds another's, so only a second look at all of them is proof.
            while !(self.0.is_idle(quiet).await && self.0.is_idle(quiet).await) {
                sleep(Duration::from_millis(25)).await;
            }
        };
        self.0.engine.unless_stopped(settled).await;
        self.0.engine.outcome()
    }

    /// Waits until the work stops: by [`shutdown`](Self::shutdown), or with an error because the broker, once it
    /// could be reached, refused a part's very first connection.
    pub async fn stopped(&self) -> Result<(), Error> {
        self.0.engine.stop.cancelled().await;
        self.0.engine.outcome()
    }

    /// Takes no more work, gives running attempts `grace` to end, and hands the rest back to the store at no cost in
    /// attempts. It returns within half a second of the grace, whatever the broker and the store do.
    pub async fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        let engine = &self.0.engine;
        engine.stop.cancel();
        let ended = || async {
            let mut tasks = self.0.tasks.lock().await;
            while tasks.join_next().await.is_some() {}
        };
        if timeout(grace, ended()).await.is_err() {
            engine.interrupt.cancel();
            let _ = timeout(HAND_BACK, ended()).await;
            self.0.tasks.lock().await.abort_all();
        }
        self.0.disconnect();
        engine.outcome()
    }
}
