use crate::{Broker, Error, Message, Publisher, async_trait};
use ackord_core::broker::{Delivery, Limit, Link, Outcome, Subscriber, Topology};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

const STORE_DEADLINE: Duration = Duration::from_secs(10);

/// The embedded broker, `local://`. It serves one process, and clones are the same broker.
///
/// It keeps nothing itself: a publish is confirmed only when every bound consumer has stored the message, so a crash
/// loses nothing. As no message rests in a queue, times to live and length limits never apply.
#[derive(Clone, Default)]
pub struct LocalBroker {
    queues: Arc<Mutex<BTreeMap<String, LocalQueue>>>,
}

#[derive(Default)]
struct LocalQueue {
    bindings: Vec<ackord_core::broker::Binding>,
    ready: VecDeque<Parcel>,
    arrived: Arc<Notify>,
}

struct Parcel {
    message: Message,
    stored: oneshot::Sender<()>,
}

impl LocalBroker {
    /// A broker with no queues.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hands each message to the queues that take it, and returns what will say that they have stored it.
    fn route(&self, messages: &[&Message]) -> Vec<Vec<oneshot::Receiver<()>>> {
        let mut copies: Vec<Vec<_>> = messages.iter().map(|_| Vec::new()).collect();
        for (name, queue) in self.queues.lock().iter_mut() {
            // Publishes that gave up will be made again, so keeping their parcels would only pile up copies.
            queue.ready.retain(|parcel| !parcel.stored.is_closed());
            for (message, copies) in messages.iter().zip(&mut copies) {
                let is_taken = match &message.exchange {
                    None => message.topic == *name,
                    Some(exchange) => queue
                        .bindings
                        .iter()
                        .any(|binding| binding.exchange == *exchange && binding.matches(&message.topic)),
                };
                if is_taken {
                    let (stored, copy) = oneshot::channel();
                    queue.ready.push_back(Parcel { message: as_delivered(message), stored });
                    copies.push(copy);
                }
            }
            queue.arrived.notify_waiters();
        }
        copies
    }
}

/// Only what a real broker would carry.
fn as_delivered(sent: &Message) -> Message {
    let mut message = Message::with_id(&sent.id, &sent.topic, sent.body.clone());
    message.exchange = sent.exchange.clone();
    message.headers = sent.headers.clone();
    message.properties = sent.properties.clone();
    message
}

#[async_trait]
impl Broker for LocalBroker {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        self.register(queue);
        Ok(Box::new(LocalSubscriber { broker: self.clone(), queue: queue.name.clone(), unacked: Vec::new() }))
    }

    async fn dead_letters(&self, _: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        Ok(None)
    }

    fn register(&self, topology: &Topology) {
        let mut queues = self.queues.lock();
        let bindings = &mut queues.entry(topology.name.clone()).or_default().bindings;
        bindings.retain(|binding| !topology.bindings.contains(binding));
        bindings.extend_from_slice(&topology.bindings);
    }
}

#[async_trait]
impl Publisher for LocalBroker {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        let deadline = Instant::now() + STORE_DEADLINE;
        let mut outcomes = Vec::with_capacity(messages.len());
        for (message, copies) in messages.iter().zip(self.route(messages)) {
            outcomes.push(if copies.is_empty() && !message.broadcast {
                Outcome::Refused("no queue of this process takes the message".into())
            } else if let Ok(Ok(_)) = timeout_at(deadline, futures::future::try_join_all(copies)).await {
                Outcome::Confirmed
            } else {
                Outcome::Unknown("a consumer has not stored the message in time".into())
            });
        }
        outcomes
    }

    fn link(&self) -> Link {
        Link::Open
    }
}

struct LocalSubscriber {
    broker: LocalBroker,
    queue: String,
    unacked: Vec<Parcel>,
}

#[async_trait]
impl Subscriber for LocalSubscriber {
    async fn next(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error> {
        loop {
            let arrived = {
                let mut queues = self.broker.queues.lock();
                let queue = queues.entry(self.queue.clone()).or_default();
                let (mut batch, mut bytes) = (Vec::new(), 0);
                while (batch.is_empty() || (batch.len() < limit.messages && bytes < limit.bytes))
                    && let Some(parcel) = queue.ready.pop_front()
                {
                    bytes += parcel.message.body.len();
                    batch.push(Delivery { message: parcel.message.clone(), dead: None });
                    self.unacked.push(parcel);
                }
                if !batch.is_empty() {
                    return Ok(batch);
                }
                queue.arrived.clone().notified_owned()
            };
            arrived.await;
        }
    }

    async fn ack(&mut self) -> Result<(), Error> {
        for parcel in self.unacked.drain(..) {
            // A publish that has given up no longer listens.
            let _ = parcel.stored.send(());
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}

impl Drop for LocalSubscriber {
    fn drop(&mut self) {
        if let Some(queue) = self.broker.queues.lock().get_mut(&self.queue) {
            self.unacked.drain(..).rev().for_each(|parcel| queue.ready.push_front(parcel));
            queue.arrived.notify_waiters();
        }
    }
}
