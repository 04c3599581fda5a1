//! Publishing: the wire form of a message, reconnection, and finding which message of a batch was refused.

use crate::{Broker, Error, Message, Publisher};
use ackord_core::broker::{IntoBroker, Link, Outcome};
use ackord_core::message::{KEY_HEADER, PRIORITY_HEADER};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Publishes with no outbox. [`send`](Self::send) succeeds only if the broker confirmed and routed the message.
///
/// It connects when first used, and again after a connection is lost. Clones share the connection.
///
/// ```
/// # use ackord::{LocalBroker, Message, SendError, Sender};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sender = Sender::new(LocalBroker::new());
/// let sent = sender.send(Message::new("no-such-queue", "hello")).await;
/// assert!(matches!(sent, Err(SendError::Refused(_))));
/// # }
/// ```
#[derive(Clone)]
pub struct Sender {
    broker: Arc<dyn Broker>,
    current: Arc<parking_lot::Mutex<Option<Arc<dyn Publisher>>>>,
    connecting: Arc<tokio::sync::Mutex<()>>,
}

/// Why [`Sender::send`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The message is invalid, or there is no connection. It was not published.
    #[error(transparent)]
    NotSent(#[from] Error),
    /// The broker refused the message, or no queue takes it.
    #[error("the broker refused the message: {0}")]
    Refused(String),
    /// It may have been published. Send it again under the same id, and an inbox drops the repeat.
    #[error("the message was not confirmed: {0}")]
    Unconfirmed(String),
}

impl Sender {
    /// A sender that has not connected yet.
    pub fn new(broker: impl IntoBroker) -> Self {
        Self { broker: broker.into_broker(), current: Arc::default(), connecting: Arc::default() }
    }

    /// Publishes one message, once. Calls may overlap.
    pub async fn send(&self, mut message: Message) -> Result<(), SendError> {
        message.validate().map_err(Error::from)?;
        if message.delay.is_some() || !message.expect.is_empty() {
            return Err(Error::config("a delay and receipts need an outbox: enqueue this message instead").into());
        }
        to_wire(&mut message);
        match publish(&*self.connect().await?, &[&message]).await.pop() {
            Some(Outcome::Confirmed) => Ok(()),
            Some(Outcome::Refused(reason) | Outcome::Suspect(reason)) => Err(SendError::Refused(reason)),
            Some(Outcome::Unknown(reason)) => Err(SendError::Unconfirmed(reason)),
            None => Err(SendError::Unconfirmed(NO_OUTCOME.into())),
        }
    }

    /// The connection, whatever its condition.
    pub(crate) fn current(&self) -> Option<Arc<dyn Publisher>> {
        self.current.lock().clone()
    }

    pub(crate) async fn connect(&self) -> Result<Arc<dyn Publisher>, Error> {
        let _one_at_a_time = self.connecting.lock().await;
        if let Some(publisher) = self.current().filter(|publisher| !matches!(publisher.link(), Link::Closed(_))) {
            return Ok(publisher);
        }
        self.disconnect();
        let publisher: Arc<dyn Publisher> = self.broker.publisher().await?.into();
        *self.current.lock() = Some(publisher.clone());
        Ok(publisher)
    }

    pub(crate) fn disconnect(&self) {
        *self.current.lock() = None;
    }
}

const NO_OUTCOME: &str = "the broker client gave no outcome";

/// Moves what brokers have no field for into what they do have.
pub(crate) fn to_wire(message: &mut Message) {
    if let Some(key) = &message.key {
        message.headers.insert(KEY_HEADER.into(), key.as_str().into());
    }
    // Keys and receipts both rely on a queue's order, and RabbitMQ 4's quorum queues always heed a native priority.
    let keeps_its_place = message.headers.contains_key(KEY_HEADER) || !message.expect.is_empty();
    if let Some(priority) = message.properties.priority.take_if(|_| keeps_its_place) {
        message.headers.insert(PRIORITY_HEADER.into(), priority.to_string().into());
    }
    message.properties.correlation_id.get_or_insert_with(|| message.id.clone());
}

/// Publishes a batch, then its suspects in ever smaller groups. A message stays a suspect only if it failed alone.
pub(crate) async fn publish(publisher: &dyn Publisher, messages: &[&Message]) -> Vec<Outcome> {
    let mut outcomes = vec![None; messages.len()];
    let mut groups: Vec<Vec<usize>> = vec![(0..messages.len()).collect()];
    while let Some(group) = groups.pop() {
        let batch: Vec<_> = group.iter().map(|&index| messages[index]).collect();
        let mut suspects = BTreeMap::<_, Vec<usize>>::new();
        for (&index, outcome) in group.iter().zip(publisher.publish(&batch).await) {
            match outcome {
                Outcome::Suspect(_) if group.len() > 1 => {
                    suspects.entry(&messages[index].exchange).or_default().push(index)
                }
                outcome => outcomes[index] = Some(outcome),
            }
        }
        // The exchange is the likeliest fault, and parting by it first sends the innocent only once more.
        match (suspects.len(), suspects.values().next()) {
            (1, Some(all)) => groups.extend(all.chunks(all.len().div_ceil(2)).rev().map(<[usize]>::to_vec)),
            _ => groups.extend(suspects.into_values()),
        }
    }
    outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|| Outcome::Unknown(NO_OUTCOME.into()))).collect()
}
