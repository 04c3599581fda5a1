//! The real [`LocalBroker`], which dies with its host, and whose publishes go in the journal.

use super::{Event, Host};
use ackord::core::broker::{Link, Outcome, Subscriber, Topology};
use ackord::{Broker, Error, LocalBroker, Message, Publisher, async_trait};
use std::sync::Arc;

#[derive(Clone)]
pub struct Embedded(LocalBroker, Arc<Host>);

impl Embedded {
    pub fn new(host: &Arc<Host>) -> Self {
        Self(LocalBroker::new(), host.clone())
    }
}

#[async_trait]
impl Broker for Embedded {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        self.0.subscriber(queue).await
    }

    async fn dead_letters(&self, queue: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        self.0.dead_letters(queue).await
    }

    fn register(&self, queue: &Topology) {
        self.0.register(queue);
    }
}

#[async_trait]
impl Publisher for Embedded {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        self.1.gate().await;
        let outcomes = self.0.publish(messages).await;
        for (Message { id, topic, .. }, outcome) in messages.iter().zip(outcomes.clone()) {
            self.1.world.note(Event::Published { id: id.clone(), topic: topic.clone(), outcome });
        }
        self.1.gate().await;
        outcomes
    }

    fn link(&self) -> Link {
        self.0.link()
    }
}
