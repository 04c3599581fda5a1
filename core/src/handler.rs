//! Handlers: what they take, and the one trait that they all erase to.

use crate::store::{Change, Claimed, Store};
use crate::{Failure, Mailbox, Message, async_trait};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;

/// What a handler can take as its argument: a [`Message`], a [`Json`] body, the [`Attempt`], or a tuple of those.
pub trait Input: Sized + Send + 'static {
    /// Makes the argument.
    fn extract(claimed: &Claimed) -> Result<Self, Failure>;
}

/// A body decoded from JSON. One that does not decode is a permanent failure; to retry it, take the [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// The number of this attempt, from 1. Outages do not count, and a replay starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt(pub u32);

impl Input for Message {
    fn extract(claimed: &Claimed) -> Result<Self, Failure> {
        Ok(claimed.message.clone())
    }
}

impl<T: DeserializeOwned + Send + 'static> Input for Json<T> {
    fn extract(claimed: &Claimed) -> Result<Self, Failure> {
        serde_json::from_slice(&claimed.message.body).map(Self).map_err(|error| {
            // serde quotes the value that it found, and this text goes into logs and alerts.
            let mut reason = error.to_string();
            if let Some((quote, expected)) = reason.find([':', '`']).zip(reason.rfind(", expected ")) {
                reason.replace_range(reason[..quote.min(expected)].trim_end().len()..expected, "");
            }
            Failure::permanent(format!("the body is not the JSON that the handler takes: {reason}"))
        })
    }
}

impl Input for Attempt {
    fn extract(claimed: &Claimed) -> Result<Self, Failure> {
        Ok(Self(claimed.progress.attempts.saturating_add(1)))
    }
}

impl<A: Input, B: Input> Input for (A, B) {
    fn extract(claimed: &Claimed) -> Result<Self, Failure> {
        Ok((A::extract(claimed)?, B::extract(claimed)?))
    }
}

impl<A: Input, B: Input, C: Input> Input for (A, B, C) {
    fn extract(claimed: &Claimed) -> Result<Self, Failure> {
        Ok((A::extract(claimed)?, B::extract(claimed)?, C::extract(claimed)?))
    }
}

/// Handles a batch of messages, all or none. The engine splits a batch that fails, and charges only a message that
/// fails alone.
#[async_trait]
pub trait Handler: Send + Sync + 'static {
    /// How much the handler takes at once.
    fn shape(&self) -> Shape;

    /// The store whose transactions the handler uses. The engine refuses to run it on another.
    fn store(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// Makes one attempt. The engine drops the future at the deadline and at shutdown, and catches its panics; either
    /// must roll back what it has not committed.
    ///
    /// A transactional handler applies [`Job::done`] as the last writes of its transaction. When the store is at
    /// fault, or the commit's outcome is unknown, it fails as [unavailable](Failure::unavailable).
    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure>;
}

/// How much a handler takes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The most messages in one attempt.
    pub batch: usize,
    /// How many attempts run at once unless the consumer says otherwise.
    pub concurrency: usize,
    /// How many can run at once, whatever the consumer says.
    pub max_concurrency: usize,
}

/// One attempt's work.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// The inbox.
    pub mailbox: &'a Mailbox,
    /// The messages, no two with the same key.
    pub messages: &'a [Claimed],
    /// For a handler that has a [store](Handler::store): the change that marks each message as handled.
    pub done: &'a [Change],
    /// How long the attempt may take.
    pub deadline: Duration,
}

impl Job<'_> {
    /// The handler's argument for each message.
    pub fn inputs<I: Input>(&self) -> Result<Vec<I>, Failure> {
        self.messages.iter().map(I::extract).collect()
    }
}

/// How a successful attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    /// The work is done, and the engine is to record that.
    Done,
    /// The work and every change in [`Job::done`] were committed together.
    Committed,
    /// A token in [`Job::done`] was stale, so everything was rolled back.
    Fenced,
}
