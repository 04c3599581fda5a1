//! One host's connections to the broker.

use super::{BrokerTrouble, SimBroker};
use crate::world::{Event, Host, ms};
use ackord::core::broker::{Delivery, Limit, Link, Outcome, Subscriber, Topology};
use ackord::{Broker, Error, Message, Publisher, async_trait};
use std::{collections::VecDeque, sync::Arc};
use tokio::time::sleep;

/// The most milliseconds for which a confirm is late, a stray publish wanders, or a dead host goes unnoticed.
const LONGEST_LAG: u64 = 2500;
const CUT: &str = "the connection was cut";

#[derive(Clone)]
pub struct Client {
    pub(super) broker: Arc<SimBroker>,
    pub(super) host: Arc<Host>,
}

impl Client {
    async fn connect(&self) -> Result<Connection, Error> {
        self.host.gate().await;
        self.host.world.travel().await;
        if self.broker.spells.has(BrokerTrouble::Down) || !self.host.reaches_broker() {
            return Err(Error::unavailable("the broker is down"));
        }
        let mut state = self.broker.state.lock();
        let number = state.number();
        state.connections.insert(number, self.host.name.clone());
        Ok(Connection { broker: self.broker.clone(), host: self.host.clone(), number })
    }

    async fn subscribe(&self, topology: &Topology, queue: &str) -> Result<Option<Box<dyn Subscriber>>, Error> {
        let connection = self.connect().await?;
        if topology.declare {
            self.broker.declare(topology);
        }
        let join = |queue: &mut super::Queue| queue.consumers.push_back(connection.number);
        let joined = self.broker.change(|state| state.queues.get_mut(queue).map(join));
        self.host.gate().await;
        let (queue, prefetch) = (queue.into(), topology.prefetch.into());
        let consumer = Consumer { connection, queue, prefetch, buffer: VecDeque::new(), given: Vec::new() };
        Ok(joined.map(|()| Box::new(consumer) as _))
    }
}

#[async_trait]
impl Broker for Client {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(self.connect().await?))
    }

    async fn declare(&self, topology: &Topology) -> Result<(), Error> {
        let _connection = self.connect().await?;
        if topology.declare {
            self.broker.declare(topology);
        }
        Ok(())
    }

    async fn subscriber(&self, topology: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        self.subscribe(topology, &topology.name).await?.ok_or(Error::config("NOT_FOUND - no such queue"))
    }

    async fn dead_letters(&self, topology: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        self.subscribe(topology, &topology.dead_letter_queue).await
    }
}

struct Connection {
    broker: Arc<SimBroker>,
    host: Arc<Host>,
    number: u64,
}

impl Connection {
    fn is_open(&self) -> bool {
        self.broker.state.lock().connections.contains_key(&self.number)
    }

    fn lag(&self, then: impl FnOnce(&SimBroker) + Send + 'static) {
        let (broker, lag) = (self.broker.clone(), ms(self.host.world.up_to(LONGEST_LAG)));
        // There is no runtime while one shuts down, and then nothing is left to happen.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                sleep(lag).await;
                then(&broker);
            });
        }
    }

    fn send(&self, message: &Message) -> Outcome {
        let (world, lost) = (&self.host.world, Outcome::Unknown("no confirm came in time".into()));
        if !self.broker.spells.has(BrokerTrouble::LosesConfirms) || world.one_in(2) {
            return self.broker.route(message);
        }
        let message = message.clone();
        match world.up_to(2) {
            0 => {}
            1 => self.lag(move |broker| drop(broker.route(&message))),
            _ => drop(self.broker.route(&message)),
        }
        lost
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let number = self.number;
        if self.host.is_dead() && self.host.world.one_in(2) {
            self.lag(move |broker| broker.close(number));
        } else {
            self.broker.close(number);
        }
    }
}

#[async_trait]
impl Publisher for Connection {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        let world = &self.host.world;
        self.host.gate().await;
        world.travel().await;
        let mut outcomes = Vec::new();
        let mut otherwise = Outcome::Unknown(CUT.into());
        for message in messages.iter().take_while(|_| self.link() == Link::Open) {
            match self.send(message) {
                // The channel closes, and takes the confirms that were still to come with it.
                suspect @ Outcome::Suspect(_) => {
                    outcomes.truncate(world.up_to(outcomes.len() as u64) as usize);
                    otherwise = suspect;
                    break;
                }
                outcome => outcomes.push(outcome),
            }
        }
        if self.broker.spells.has(BrokerTrouble::ConfirmsLate) {
            sleep(ms(world.up_to(LONGEST_LAG))).await;
        }
        world.travel().await;
        if !self.is_open() {
            outcomes.truncate(world.up_to(outcomes.len() as u64) as usize);
            otherwise = Outcome::Unknown(CUT.into());
        }
        outcomes.resize(messages.len(), otherwise);
        self.host.gate().await;
        outcomes
    }

    fn link(&self) -> Link {
        if !self.is_open() {
            Link::Closed(CUT.into())
        } else if self.broker.spells.has(BrokerTrouble::Blocked) {
            Link::Blocked("low on memory".into())
        } else {
            Link::Open
        }
    }
}

struct Consumer {
    connection: Connection,
    queue: String,
    prefetch: usize,
    /// What has reached the client, which hands it out even after the connection is cut.
    buffer: VecDeque<(u64, Delivery)>,
    given: Vec<(u64, String)>,
}

impl Consumer {
    fn fill(&mut self) {
        let mut state = self.connection.broker.state.lock();
        let queue = state.queues.get_mut(&self.queue).unwrap();
        while queue.consumers.front() == Some(&self.connection.number)
            && queue.unacked.len() < self.prefetch
            && let Some((number, delivery)) = queue.ready.pop_first()
        {
            queue.unacked.insert(number, delivery.clone());
            self.buffer.push_back((number, delivery));
        }
    }
}

#[async_trait]
impl Subscriber for Consumer {
    async fn next(&mut self, limit: Limit) -> Result<Vec<Delivery>, Error> {
        let (broker, host) = (self.connection.broker.clone(), self.connection.host.clone());
        loop {
            let changed = broker.changed.notified();
            self.fill();
            if !self.buffer.is_empty() {
                break;
            } else if !self.connection.is_open() {
                return Err(Error::unavailable(CUT));
            }
            changed.await;
        }
        host.world.travel().await;
        host.gate().await;
        let (numbers, batch): (Vec<_>, Vec<_>) = self.buffer.drain(..limit.messages.min(self.buffer.len())).unzip();
        self.given.extend(numbers.into_iter().zip(batch.iter().map(|delivery| delivery.message.id.clone())));
        Ok(batch)
    }

    async fn ack(&mut self) -> Result<(), Error> {
        let Connection { broker, host, number } = &self.connection;
        host.gate().await;
        if broker.spells.has(BrokerTrouble::LosesAcks) && host.world.one_in(2) {
            broker.close(*number);
        }
        let is_heard = self.connection.is_open();
        for (number, id) in self.given.drain(..) {
            host.world.note(Event::Acked { queue: self.queue.clone(), id });
            if is_heard {
                broker.state.lock().queues.get_mut(&self.queue).unwrap().unacked.remove(&number);
            }
        }
        host.gate().await;
        if is_heard || host.world.one_in(2) { Ok(()) } else { Err(Error::unavailable(CUT)) }
    }

    async fn close(self: Box<Self>) {
        self.connection.host.gate().await;
    }
}
