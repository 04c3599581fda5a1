//! Keeps the publishing connection up.

use super::worker::Verdict;
use super::{Engine, intake::Intake};
use crate::health::Part;
use crate::{Failure, Mailbox, Message, Sender, sender, telemetry};
use ackord_core::broker::{Link, Outcome};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

const WATCH: Duration = Duration::from_millis(200);
/// How long the first publish waits for this process's consumers to declare their queues.
const DECLARING: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    engine: Arc<Engine>,
    sender: Sender,
    has_begun: AtomicBool,
    /// How many times publishing has begun or resumed.
    resumptions: AtomicU64,
    resumed: Notify,
    /// Cancelled once the first try to connect has ended.
    pub greeted: CancellationToken,
}

impl Connection {
    pub fn new(engine: Arc<Engine>) -> Self {
        let sender = Sender::new(engine.broker.clone());
        Self {
            engine,
            sender,
            has_begun: false.into(),
            resumptions: 0.into(),
            resumed: Notify::new(),
            greeted: CancellationToken::new(),
        }
    }

    pub async fn keep(self: Arc<Self>, intakes: Vec<Arc<Intake>>) {
        self.engine.unless_stopped(self.watch(&intakes)).await;
    }

    async fn watch(&self, intakes: &[Arc<Intake>]) {
        let (engine, who) = (&self.engine, (&Mailbox::Outbox, Part::Publisher));
        let mut failures = 0_u32;
        loop {
            let connected = self.sender.connect().await;
            if let Err(error) = &connected {
                engine.connection_failed(who, error, self.has_begun.load(SeqCst));
            }
            self.greeted.cancel();
            if let Ok(publisher) = connected {
                if !self.has_begun.load(SeqCst) {
                    let declared = futures::future::join_all(intakes.iter().map(|intake| intake.declared.cancelled()));
                    let _ = timeout(DECLARING, declared).await;
                    self.has_begun.store(true, SeqCst);
                }
                let mut was_open = false;
                loop {
                    let link = publisher.link();
                    match &link {
                        Link::Open if was_open => failures = 0,
                        Link::Open => {
                            engine.monitor.clear(who.0, who.1);
                            self.resumptions.fetch_add(1, SeqCst);
                            self.resumed.notify_waiters();
                        }
                        Link::Blocked(reason) | Link::Closed(reason) => engine.monitor.report(who.0, who.1, reason),
                    }
                    if matches!(link, Link::Closed(_)) {
                        break;
                    }
                    was_open = link == Link::Open;
                    sleep(WATCH).await;
                }
            }
            failures = failures.saturating_add(1);
            engine.back_off(failures).await;
        }
    }

    pub fn resumptions(&self) -> u64 {
        self.resumptions.load(SeqCst)
    }

    /// Waits until publishing can work.
    pub async fn ready(&self) {
        loop {
            let resumed = self.resumed.notified();
            if self.has_begun.load(SeqCst)
                && self.sender.current().is_some_and(|publisher| publisher.link() == Link::Open)
            {
                return;
            }
            // A block can come and go between two looks of the watcher, and then nothing is announced.
            let _ = timeout(WATCH, resumed).await;
        }
    }

    pub async fn publish(&self, messages: &[&Message]) -> Vec<Verdict> {
        let outcomes = match self.sender.current() {
            _ if messages.is_empty() => Vec::new(),
            Some(publisher) => {
                sender::publish(&*publisher, messages).instrument(telemetry::publish_span(messages.len())).await
            }
            None => vec![Outcome::Unknown("there is no connection to the broker".into()); messages.len()],
        };
        let verdict = |outcome| match outcome {
            Outcome::Confirmed => Verdict::Succeeded,
            Outcome::Refused(reason) | Outcome::Suspect(reason) => Verdict::failed(Failure::retryable(reason)),
            Outcome::Unknown(reason) => Verdict::failed(Failure::unavailable(reason)),
        };
        outcomes.into_iter().map(verdict).collect()
    }

    pub fn close(&self) {
        self.sender.disconnect();
    }
}
