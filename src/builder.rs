use crate::alerts::{AlertSink, Callback, DeadMessage, Log};
use crate::engine::{self, Plan, Settings};
use crate::{Ackord, Broker, Error, Failure, IntoHandler, Queue, RetryPolicy, Store};
use ackord_core::message::{MAX_DELAY, check_consumer};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// Sets up an [`Ackord`]. The defaults keep every promise.
#[must_use = "nothing runs until `start` is awaited"]
pub struct Builder {
    store: Arc<dyn Store>,
    broker: Arc<dyn Broker>,
    settings: Settings,
    plan: Plan,
}

impl Builder {
    pub(crate) fn new(store: Arc<dyn Store>, broker: Arc<dyn Broker>) -> Self {
        let plan = Plan { relay: true, receipt_queue: None, consumers: Vec::new(), sinks: Vec::new() };
        Self { store, broker, settings: Settings::default(), plan }.alert("log", Log)
    }

    /// Takes `queue`'s messages into an inbox, and runs `handler` on each.
    pub fn consume<Kind>(mut self, queue: Queue, handler: impl IntoHandler<Kind>) -> Self {
        self.plan.consumers.push((queue, handler.into_handler()));
        self
    }

    /// Whether this process publishes the outbox. By default it does.
    pub fn relay(mut self, relay: bool) -> Self {
        self.plan.relay = relay;
        self
    }

    /// When the relay retries a message that the broker refused. By default, [`Exponential::default`](crate::Exponential).
    pub fn relay_retry(mut self, policy: impl RetryPolicy) -> Self {
        self.settings.rules.retry = Arc::new(policy);
        self
    }

    /// How often a message that never arrived is sent again, and how long after a send its receipts are overdue.
    /// By default, 3 and 10 minutes.
    pub fn resends(mut self, resends: u32, receipt_timeout: Duration) -> Self {
        self.settings.rules.resends = resends;
        self.settings.rules.receipt_timeout = receipt_timeout;
        self
    }

    /// Has receipts sent to `queue`: through its first binding, whose pattern must be a plain topic, or else by its
    /// name. By default they go to `ackord.receipts.<the store's id>`.
    pub fn receipt_queue(mut self, queue: Queue) -> Self {
        self.plan.receipt_queue = Some(queue);
        self
    }

    /// How long work stays with a process that has gone silent. It is renewed while held. By default, 30 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long finished messages, and so their ids, are kept. By default, 7 days. Dead ones stay until someone acts.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.rules.retention = retention;
        self
    }

    /// Drops the bodies of finished messages after this long, and keeps their ids for the whole retention.
    pub fn body_retention(mut self, retention: Duration) -> Self {
        self.settings.body_retention = Some(retention);
        self
    }

    /// Calls `callback` for each message that dies, at least once, and again until it succeeds.
    ///
    /// Processes that share a store share these calls, so give them all the same callback.
    pub fn on_dead<F, Fut>(self, callback: F) -> Self
    where
        F: FnOnce(DeadMessage) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send,
    {
        let sink = Callback { store: self.store.clone(), function: callback };
        self.alert("on_dead", sink)
    }

    /// Announces each death to `sink`, through the mailbox `alerts:NAME`.
    pub fn alert(mut self, name: impl Into<String>, sink: impl AlertSink) -> Self {
        self.plan.sinks.push((name.into(), Arc::new(sink)));
        self
    }

    /// Draws all jitter and ids from `seed`, so that a test on paused time replays. Two processes, or two runs on one
    /// store, must not share a seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// Starts the work on the current tokio runtime.
    ///
    /// It waits up to 3 seconds for the broker's first answer, and fails if that is a refusal, such as a wrong
    /// password. A broker that is down is no error: it is waited for in the background.
    pub async fn start(self) -> Result<Ackord, Error> {
        self.validate()?;
        Ackord::greet(engine::start(self.store, self.broker, self.settings, self.plan)).await
    }

    fn validate(&self) -> Result<(), Error> {
        let Settings { lease, rules, body_retention, .. } = &self.settings;
        let times = [Some(*lease), Some(rules.receipt_timeout), Some(rules.retention), *body_retention];
        for (name, time) in ["lease", "receipt time-out", "retention", "body retention"].into_iter().zip(times) {
            if time.is_some_and(|time| !(Duration::from_millis(100)..=MAX_DELAY).contains(&time)) {
                return Err(Error::config(format!("the {name} must be from 100 ms to ten years")));
            }
        }
        let mut names = BTreeSet::new();
        let mut unique = |kind: &'static str, name: &str| match names.insert((kind, name.to_owned())) {
            true => Ok(()),
            false => Err(Error::config(format!("the {kind} {name:?} is set up twice"))),
        };
        for (queue, handler) in &self.plan.consumers {
            queue.validate()?;
            unique("queue", &queue.topology.name).and(unique("consumer", &queue.consumer))?;
            if handler.store().is_some_and(|store| store.identity() != self.store.identity()) {
                return Err(Error::config(format!(
                    "the handler of {:?} comes from another store than the one given to the builder",
                    queue.consumer
                )));
            }
        }
        if let Some(queue) = &self.plan.receipt_queue {
            queue.validate().and(unique("queue", &queue.topology.name))?;
        }
        self.plan
            .sinks
            .iter()
            .try_for_each(|(name, _)| check_consumer(name).map_err(Error::from).and(unique("alert sink", name)))
    }
}
