//! The broker under test, with names that no other case uses.

use crate::harness::promptly;
use ackord_core::Message;
use ackord_core::broker::{Binding, Broker, Delivery, Limit, Outcome, Publisher, Subscriber, Topology};
use futures::future::join;
use std::sync::Arc;

pub(super) const MANY: Limit = Limit { messages: 1000, bytes: 1 << 30 };
/// The id of the message that is sent last. Once it has arrived, whatever has not never will.
const SEAL: &str = "seal";

pub(super) struct Fixture {
    pub broker: Arc<dyn Broker>,
    pub publisher: Box<dyn Publisher>,
    prefix: String,
}

impl Fixture {
    pub async fn new(broker: Arc<dyn Broker>) -> Self {
        let prefix = format!("conformance_{}", Message::new("", "").id.replace('-', ""));
        Self { publisher: broker.publisher().await.unwrap(), broker, prefix }
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}_{name}", self.prefix)
    }

    /// A queue that is bound to this case's exchange by each pattern.
    pub fn queue(&self, name: &str, patterns: &[&str]) -> Topology {
        let mut queue = Topology::new(self.name(name));
        let bind = |pattern: &&str| Binding { exchange: self.name("exchange"), pattern: pattern.to_string() };
        queue.bindings = patterns.iter().map(bind).collect();
        queue
    }

    /// A message to this case's exchange.
    pub fn routed(&self, id: &str, topic: &str) -> Message {
        Message::with_id(id, topic, format!("the body of {id}")).exchange(self.name("exchange"))
    }

    pub async fn subscribe(&self, queue: &Topology) -> Consumer {
        self.broker.register(queue);
        Consumer { queue: queue.name.clone(), subscriber: self.broker.subscriber(queue).await.unwrap() }
    }

    /// Makes a queue, and leaves it with no subscriber.
    pub async fn declare(&self, queue: &Topology) {
        self.subscribe(queue).await.subscriber.close().await;
    }

    pub async fn dead_letters(&self, queue: &Topology) -> Consumer {
        let subscriber = self.broker.dead_letters(queue).await.unwrap().expect("the queue has dead letters");
        Consumer { queue: queue.dead_letter_queue.clone(), subscriber }
    }

    pub async fn publish(&self, messages: &[Message]) -> Vec<Outcome> {
        let outcomes = self.publisher.publish(&Vec::from_iter(messages)).await;
        assert_eq!(outcomes.len(), messages.len(), "each message gets an outcome");
        outcomes
    }

    pub async fn confirm(&self, messages: &[Message]) {
        for (message, outcome) in messages.iter().zip(self.publish(messages).await) {
            assert_eq!(outcome, Outcome::Confirmed, "{:?}", message.id);
        }
    }

    /// Takes and acks all that is in the consumer's queue, or that reaches it while `publishing` runs.
    /// They overlap, since a broker may confirm only what has been acked.
    pub async fn receive(&self, consumer: &mut Consumer, publishing: impl Future<Output = ()>) -> Vec<Message> {
        let seal = [Message::with_id(SEAL, &consumer.queue, "")];
        let publishing = async {
            publishing.await;
            self.confirm(&seal).await;
        };
        let taking = async {
            let mut messages: Vec<Message> = Vec::new();
            while messages.pop_if(|last| last.id == SEAL).is_none() {
                for Delivery { message, dead } in consumer.next(MANY).await {
                    assert_eq!(dead, None, "{:?} came from the queue itself", message.id);
                    messages.push(message);
                }
                consumer.ack().await;
            }
            messages
        };
        join(taking, publishing).await.0
    }

    /// The ids of all that is in the consumer's queue.
    pub async fn drain(&self, consumer: &mut Consumer) -> Vec<String> {
        ids(&self.receive(consumer, async {}).await)
    }
}

pub(super) struct Consumer {
    pub queue: String,
    pub subscriber: Box<dyn Subscriber>,
}

impl Consumer {
    /// Messages straight to this queue.
    pub fn messages(&self, ids: &[impl AsRef<str>]) -> Vec<Message> {
        ids.iter().map(|id| Message::with_id(id.as_ref(), &self.queue, "a body")).collect()
    }

    pub async fn next(&mut self, limit: Limit) -> Vec<Delivery> {
        let batch = promptly("a delivery", self.subscriber.next(limit)).await.unwrap();
        assert!((1..=limit.messages).contains(&batch.len()), "{} deliveries under {limit:?}", batch.len());
        batch
    }

    /// Takes exactly `count` deliveries, and acks none.
    pub async fn take(&mut self, count: usize) -> Vec<Delivery> {
        let mut taken = Vec::new();
        while taken.len() < count {
            taken.extend(self.next(Limit { messages: count - taken.len(), ..MANY }).await);
        }
        taken
    }

    pub async fn take_ids(&mut self, count: usize) -> Vec<String> {
        self.take(count).await.into_iter().map(|delivery| delivery.message.id).collect()
    }

    pub async fn ack(&mut self) {
        self.subscriber.ack().await.unwrap();
    }
}

pub(super) fn ids(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.id.clone()).collect()
}

#[track_caller]
pub(super) fn assert_returned(outcome: &Outcome) {
    assert!(matches!(outcome, Outcome::Refused(why) if !why.is_empty()), "an unroutable message was {outcome:?}");
}

/// Whether the message, or one of its call, is blamed. A message that fails so by itself is charged an attempt.
pub(super) fn is_blamed(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Refused(why) | Outcome::Suspect(why) if !why.is_empty())
}
