use crate::{Error, Exponential, Message, Overflow, RetryPolicy, Value};
use ackord_core::broker::{Binding, Topology};
use ackord_core::message::{KEY_HEADER, MAX_DELAY, check_consumer, check_name};
use std::{fmt, str::FromStr, sync::Arc, time::Duration};

/// A queue, and how it is consumed.
///
/// ```
/// # use {ackord::{Exponential, Queue, Source}, std::time::Duration};
/// let queue = Queue::new("dispatch")
///     .bind("orders", "order.*")
///     .id_from(Source::CorrelationId)
///     .retry(Exponential::new(3, Duration::from_secs(2)).factor(1.5));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Queue {
    pub(crate) topology: Topology,
    pub(crate) consumer: String,
    pub(crate) ids: Source,
    pub(crate) keys: Source,
    pub(crate) retry: Arc<dyn RetryPolicy>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) deadline: Duration,
}

impl Queue {
    /// A queue that is declared if it is missing. One that exists is used as it is.
    pub fn new(name: impl Into<String>) -> Self {
        let topology = Topology::new(name);
        Self {
            consumer: topology.name.clone(),
            topology,
            ids: Source::MessageId,
            keys: Source::Header(KEY_HEADER.into()),
            retry: Arc::new(Exponential::default()),
            concurrency: None,
            deadline: Duration::from_secs(300),
        }
    }

    /// A queue that someone else manages. Nothing is declared or bound, so read permission is enough.
    pub fn existing(name: impl Into<String>) -> Self {
        let mut queue = Self::new(name);
        queue.topology.declare = false;
        queue
    }

    /// Takes the messages of `exchange` whose topic fits `pattern`, where `*` is one word and `#` any number.
    pub fn bind(mut self, exchange: impl Into<String>, pattern: impl Into<String>) -> Self {
        self.topology.bindings.push(Binding { exchange: exchange.into(), pattern: pattern.into() });
        self
    }

    /// Names the consumer, and so its inbox and its receipts. By default it has the queue's name.
    pub fn consumer(self, name: impl Into<String>) -> Self {
        Self { consumer: name.into(), ..self }
    }

    /// In a queue that is declared here: how long a message may wait before the broker dead-letters it.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.topology.ttl = Some(ttl);
        self
    }

    /// In a queue that is declared here: the most messages that may wait, and what happens to one more.
    pub fn max_length(mut self, length: u64, overflow: Overflow) -> Self {
        self.topology.max_length = Some((length, overflow));
        self
    }

    /// Takes dead letters from this queue instead of `<name>.dead`.
    pub fn dead_letters_from(mut self, queue: impl Into<String>) -> Self {
        self.topology.dead_letter_queue = queue.into();
        self
    }

    /// The most deliveries that are unacked at once. Every process on a queue must use the same number, or a crash
    /// can reorder its messages.
    pub fn prefetch(mut self, prefetch: u16) -> Self {
        self.topology.prefetch = prefetch;
        self
    }

    /// Where ids are. A delivery with none there is handled under a new id, at least once.
    pub fn id_from(self, ids: Source) -> Self {
        Self { ids, ..self }
    }

    /// Where keys are. By default, in the header `ackord-key`.
    pub fn key_from(self, keys: Source) -> Self {
        Self { keys, ..self }
    }

    /// When the handler's failures are retried. By default, [`Exponential::default`].
    pub fn retry(self, policy: impl RetryPolicy) -> Self {
        Self { retry: Arc::new(policy), ..self }
    }

    /// How many attempts this process runs at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: Some(concurrency), ..self }
    }

    /// How long an attempt may take before it is stopped and counts as failed. By default, 5 minutes.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let topology = &self.topology;
        let names = || {
            check_name("queue name", &topology.name)?;
            check_name("dead-letter queue's name", &topology.dead_letter_queue)?;
            check_consumer(&self.consumer)?;
            topology.bindings.iter().try_for_each(|binding| {
                check_name("exchange", &binding.exchange)?;
                if binding.pattern.is_empty() { Ok(()) } else { check_name("pattern", &binding.pattern) }
            })
        };
        let is_shaped = !topology.bindings.is_empty() || topology.ttl.is_some() || topology.max_length.is_some();
        let fault = if let Err(invalid) = names() {
            invalid.to_string()
        } else if is_shaped && !topology.declare {
            "an existing queue is used as it is, so it takes no binding, time to live or length".into()
        } else if topology.dead_letter_queue == topology.name {
            "it cannot be its own dead-letter queue".into()
        } else if topology.prefetch == 0 || self.concurrency == Some(0) || self.deadline.is_zero() {
            "the prefetch, the concurrency and the deadline must be above zero".into()
        } else if topology.ttl > Some(MAX_DELAY) || self.deadline > MAX_DELAY {
            "the time to live and the deadline must be within ten years".into()
        } else if matches!(self.ids, Source::Constant(_)) {
            "a constant id would make every message a repeat of the first".into()
        } else {
            return Ok(());
        };
        Err(Error::config(format!("queue {:?}: {fault}", topology.name)))
    }
}

/// Where in a delivery its id or its key is. There is no fallback from one place to another.
///
/// As text: `message_id`, `correlation_id`, `header:NAME` or `constant:TEXT`.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// The native message id.
    MessageId,
    /// The native correlation id.
    CorrelationId,
    /// The header of this name. A value that is not text is taken in its JSON form.
    Header(String),
    /// The same text for every message. As a key, it puts the whole queue in one order.
    Constant(String),
    /// What a function says; see [`Source::function`].
    Function(Arc<Extractor>),
}

type Extractor = dyn Fn(&Message) -> Option<String> + Send + Sync;

impl Source {
    /// What `function` says. It must give the same answer for every copy of a message.
    pub fn function(function: impl Fn(&Message) -> Option<String> + Send + Sync + 'static) -> Self {
        Self::Function(Arc::new(function))
    }

    pub(crate) fn read(&self, message: &Message) -> Option<String> {
        let found = match self {
            Self::MessageId => Some(message.id.clone()),
            Self::CorrelationId => message.properties.correlation_id.clone(),
            Self::Header(name) => match message.headers.get(name)? {
                Value::Null => None,
                Value::Text(text) => Some(text.clone()),
                Value::Bytes(bytes) if bytes.is_empty() => None,
                other => serde_json::to_string(other).ok(),
            },
            Self::Constant(text) => Some(text.clone()),
            Self::Function(function) => function(message),
        };
        found.filter(|text| !text.is_empty())
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match (text, text.split_once(':').filter(|(_, rest)| !rest.is_empty())) {
            ("message_id", _) => Ok(Self::MessageId),
            ("correlation_id", _) => Ok(Self::CorrelationId),
            (_, Some(("header", name))) => Ok(Self::Header(name.into())),
            (_, Some(("constant", text))) => Ok(Self::Constant(text.into())),
            _ => Err(Error::config(format!(
                "{text:?} is not a source; use message_id, correlation_id, header:NAME or constant:TEXT"
            ))),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MessageId => f.write_str("message_id"),
            Self::CorrelationId => f.write_str("correlation_id"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Constant(text) => write!(f, "constant:{text}"),
            Self::Function(_) => f.write_str("a function"),
        }
    }
}
