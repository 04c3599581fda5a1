//! Turns the file and the environment into a [`Config`].

use super::file::{Alerts, Deliver, File, Receipts, Retry};
use super::value::{Name, Secret, Time};
use super::{Config, Mistake};
use crate::deliver::{Destination, Signer};
use crate::http::Access;
use ackord::alerts::{Elasticsearch, Endpoint, Webhook};
use ackord::core::broker::Topology;
use ackord::core::lifecycle::Rules;
use ackord::core::message::{MAX_DELAY, check_consumer, check_name};
use ackord::{Builder, Error, Exponential, Mailbox, Queue, RetryPolicy, Source, StoreKind};
use secrecy::{ExposeSecret, SecretString};
use std::{collections::BTreeSet, net::Ipv4Addr, num::NonZeroU32, time::Duration};
use toml::Spanned;

const SEND_TOKEN: &str = "ACKORD_SEND_TOKEN";
const ADMIN_TOKEN: &str = "ACKORD_ADMIN_TOKEN";
const SIGNING_SECRET: &str = "ACKORD_SIGNING_SECRET";

const PORT: u16 = 7070;
/// Within the 30 seconds that Kubernetes allows before it kills.
const GRACE: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The engine's deadline comes this long after the request's own, whose error says more.
const MARGIN: Duration = Duration::from_secs(5);

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Resolver<'a> {
    env: Env<'a>,
    config: Config,
    queues: BTreeSet<String>,
}

pub(super) fn resolve(file: File, env: Env<'_>) -> Result<Config, Mistake> {
    let mut config = Config {
        // The rest of a store's URL is checked as it is opened.
        store: file.store.map(|url| backend(&url, env, |url| StoreKind::of(url).map(drop))).transpose()?,
        broker: file.broker.map(|url| backend(&url, env, |url| ackord::broker(url).map(drop))).transpose()?,
        listen: file.listen.map_or((Ipv4Addr::LOCALHOST, PORT).into(), |listen| listen.0),
        grace: file.grace.map_or(GRACE, |grace| grace.0),
        access: Access { send: variable(SEND_TOKEN, env), admin: variable(ADMIN_TOKEN, env) },
        inboxes: Vec::new(),
        steps: Vec::new(),
        warnings: Vec::new(),
    };
    check_access(&mut config)?;
    let mut resolver = Resolver { env, config, queues: BTreeSet::new() };
    resolver.time(file.lease, Builder::lease);
    resolver.time(file.retention, Builder::retention);
    resolver.time(file.body_retention, Builder::body_retention);
    if let Some(relay) = file.relay {
        resolver.step(move |builder| builder.relay(relay.enabled.unwrap_or(true)).relay_retry(policy(relay.retry)));
    }
    file.receipts.into_iter().try_for_each(|receipts| resolver.receipts(receipts))?;
    resolver.alerts(file.alerts)?;
    file.deliver.into_iter().try_for_each(|deliver| resolver.deliver(deliver))?;
    Ok(resolver.config)
}

fn backend(url: &Spanned<Secret>, env: Env<'_>, check: fn(&str) -> Result<(), Error>) -> Result<SecretString, Mistake> {
    let text = reveal(url, env)?;
    check(text.expose_secret()).map(|()| text).map_err(|error| Mistake::at(url, error))
}

fn check_access(config: &mut Config) -> Result<(), Mistake> {
    let Access { send, admin } = &config.access;
    if send.as_ref().zip(admin.as_ref()).is_some_and(|(send, admin)| send.expose_secret() == admin.expose_secret()) {
        let reason = format!("{SEND_TOKEN} and {ADMIN_TOKEN} must differ, or every sender could read and replay");
        return Err(Mistake { span: None, reason });
    }
    if send.is_none() {
        config.warnings.push(format!("{SEND_TOKEN} is not set, so POST /v1/messages refuses everyone"));
    }
    if admin.is_none() {
        config.warnings.push(format!("{ADMIN_TOKEN} is not set, so the dashboard and /metrics refuse everyone"));
    }
    if !config.listen.ip().is_loopback() {
        config.warnings.push("listening beyond loopback in plain HTTP: put TLS in front, to protect the tokens".into());
    }
    Ok(())
}

impl Resolver<'_> {
    fn step(&mut self, step: impl FnOnce(Builder) -> Builder + Send + Sync + 'static) {
        self.config.steps.push(Box::new(step));
    }

    fn time(&mut self, time: Option<Time>, set: fn(Builder, Duration) -> Builder) {
        if let Some(Time(time)) = time {
            self.step(move |builder| set(builder, time));
        }
    }

    fn claim_queue(&mut self, name: &Spanned<Name>) -> Result<String, Mistake> {
        match self.queues.insert(name.get_ref().0.clone()) {
            true => Ok(name.get_ref().0.clone()),
            false => Err(Mistake::at(name, "this queue is already read, for an endpoint or for its dead letters")),
        }
    }

    /// The dead-letter queue that `queue` has when the file names none.
    fn claim_dead_letters(&mut self, queue: &Spanned<Name>) -> Result<(), Mistake> {
        let name = Topology::new(&queue.get_ref().0).dead_letter_queue;
        check_name("dead-letter queue's name", &name).map_err(|invalid| Mistake::at(queue, invalid))?;
        let taken = || Mistake::at(queue, "this queue's dead-letter queue is already read");
        self.queues.insert(name).then_some(()).ok_or_else(taken)
    }

    fn receipts(&mut self, Receipts { resends, timeout, queue }: Receipts) -> Result<(), Mistake> {
        let usual = Rules::default();
        let (resends, timeout) = (resends.unwrap_or(usual.resends), timeout.map_or(usual.receipt_timeout, |t| t.0));
        self.step(move |builder| builder.resends(resends, timeout));
        if let Some(name) = queue {
            let queue = Queue::new(self.claim_queue(&name)?);
            self.claim_dead_letters(&name)?;
            self.step(|builder| builder.receipt_queue(queue));
        }
        Ok(())
    }

    fn alerts(&mut self, Alerts { webhook, elasticsearch }: Alerts) -> Result<(), Mistake> {
        if let Some(url) = webhook {
            let sink = self.open(&url, Webhook::new)?;
            self.step(|builder| builder.alert("webhook", sink));
        }
        if let Some(table) = elasticsearch {
            // With an index that is known to be good, a mistake is the URL's. After that it is the index's.
            self.open(&table.url, |url| Elasticsearch::new(url, "index"))?;
            let sink = Elasticsearch::new(reveal(&table.url, self.env)?.expose_secret(), table.index.get_ref())
                .map_err(|error| Mistake::at(&table.index, error))?;
            self.step(|builder| builder.alert("elasticsearch", sink));
        }
        Ok(())
    }

    fn deliver(&mut self, table: Deliver) -> Result<(), Mistake> {
        let timeout = table.timeout.as_ref().map_or(TIMEOUT, |timeout| timeout.0);
        let endpoint = self.open(&table.url, |url| Endpoint::new(url, timeout))?;
        let signer = match (&table.signing_secret, variable(SIGNING_SECRET, self.env)) {
            (Some(secret), _) => Some(self.open(secret, Signer::new)?),
            (None, Some(secret)) => Some(
                Signer::new(secret.expose_secret())
                    .map_err(|error| Mistake { span: None, reason: format!("{SIGNING_SECRET}: {error}") })?,
            ),
            (None, None) => {
                let queue = &table.queue.get_ref().0;
                self.config.warnings.push(format!("{SIGNING_SECRET} is not set, so {queue:?} is delivered unsigned"));
                None
            }
        };
        let headers = table.headers.iter().map(|header| header.0.clone()).collect();
        let queue = self.queue(table)?.deadline((timeout + MARGIN).min(MAX_DELAY));
        self.step(|builder| builder.consume(queue, Destination { endpoint, signer, headers }.handler()));
        Ok(())
    }

    fn queue(&mut self, table: Deliver) -> Result<Queue, Mistake> {
        let name = self.claim_queue(&table.queue)?;
        let consumer = table.consumer.as_ref().unwrap_or(&table.queue);
        check_consumer(&consumer.get_ref().0).map_err(|invalid| Mistake::at(consumer, invalid))?;
        let inbox = Mailbox::inbox(&consumer.get_ref().0);
        if self.config.inboxes.contains(&inbox) {
            return Err(Mistake::at(consumer, "this consumer is named twice"));
        }
        self.config.inboxes.push(inbox);

        let mut queue = if table.existing { Queue::existing(name) } else { Queue::new(name) };
        queue = queue.consumer(&consumer.get_ref().0).retry(policy(table.retry));
        for binding in table.bind {
            if table.existing {
                return Err(Mistake::at(&binding, "an existing queue is used as it is, so it takes no binding"));
            }
            let (exchange, pattern) = binding.into_inner().0;
            queue = queue.bind(exchange, pattern);
        }
        match table.dead_letters_from {
            Some(dead_letters) => queue = queue.dead_letters_from(self.claim_queue(&dead_letters)?),
            None => self.claim_dead_letters(&table.queue)?,
        }
        if let Some(ids) = table.id_from {
            if matches!(ids.get_ref().0, Source::Constant(_)) {
                return Err(Mistake::at(&ids, "a constant id would make every message a repeat of the first"));
            }
            queue = queue.id_from(ids.into_inner().0);
        }
        if let Some(keys) = table.key_from {
            queue = queue.key_from(keys.0);
        }
        if let Some(concurrency) = table.concurrency {
            queue = queue.concurrency(concurrency.get() as usize);
        }
        Ok(queue)
    }

    /// Makes something of a secret, and blames its line for an error.
    fn open<T, E: ToString>(
        &self,
        secret: &Spanned<Secret>,
        make: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Mistake> {
        make(reveal(secret, self.env)?.expose_secret()).map_err(|error| Mistake::at(secret, error))
    }
}

fn policy(Retry { attempts, delay, factor, max_delay }: Retry) -> Exponential {
    let usual = Exponential::default();
    let (attempts, delay) = (attempts.map_or(ATTEMPTS, NonZeroU32::get), delay.map_or(usual.delay(1), |delay| delay.0));
    let mut policy = Exponential::new(attempts, delay).with_jitter(usual.jitter());
    policy = factor.map_or(policy, |factor| policy.factor(factor.0));
    max_delay.map_or(policy, |cap| policy.cap(cap.0))
}

fn reveal(secret: &Spanned<Secret>, env: Env<'_>) -> Result<SecretString, Mistake> {
    match secret.get_ref() {
        Secret::Text(text) => Ok(text.as_str().into()),
        Secret::Variable { env: name } => variable(name, env)
            .ok_or_else(|| Mistake::at(secret, "the environment variable that is named here is not set, or is empty")),
    }
}

/// Trimmed, since a secret that came from a file often ends in a newline.
fn variable(name: &str, env: Env<'_>) -> Option<SecretString> {
    env(name).map(|value| SecretString::from(value.trim())).filter(|value| !value.expose_secret().is_empty())
}
