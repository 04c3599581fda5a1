//! A broker that behaves as RabbitMQ does with quorum queues and a single active consumer, on good days and bad.

mod client;

use super::{Event, Host, Spells, World};
use ackord::Message;
use ackord::core::broker::{Binding, Delivery, Outcome, Topology};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;

/// A larger body closes the channel.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BrokerTrouble {
    /// Connections are cut and refused.
    Down,
    /// A resource alarm: publishes are not read.
    Blocked,
    /// Some queues nack some messages, which others may take.
    Full,
    /// Some confirms never come, and some publishes arrive long after their deadline.
    LosesConfirms,
    /// Confirms take up to seconds, so calls end in any order.
    ConfirmsLate,
    /// Some messages are put in their queues twice.
    Repeats,
    /// Some acks are lost with their connection.
    LosesAcks,
}

pub struct SimBroker {
    world: Arc<World>,
    spells: Spells<BrokerTrouble>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    exchanges: BTreeSet<String>,
    queues: BTreeMap<String, Queue>,
    /// The host of each open connection.
    connections: BTreeMap<u64, String>,
    last_number: u64,
}

#[derive(Default)]
struct Queue {
    bindings: Vec<Binding>,
    /// By number, so that what is put back takes its old place.
    ready: BTreeMap<u64, Delivery>,
    unacked: BTreeMap<u64, Delivery>,
    /// Connections, of which the first is the active consumer.
    consumers: VecDeque<u64>,
}

impl State {
    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn push(&mut self, queue: &str, delivery: Delivery) {
        let number = self.number();
        self.queues.entry(queue.into()).or_default().ready.insert(number, delivery);
    }
}

impl SimBroker {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), spells: Spells::new(), state: Mutex::default(), changed: Notify::new() })
    }

    pub fn client(self: &Arc<Self>, host: &Arc<Host>) -> client::Client {
        client::Client { broker: self.clone(), host: host.clone() }
    }

    pub fn suffer(&self, trouble: BrokerTrouble, length: Duration) {
        self.spells.begin(trouble, length);
        if trouble == BrokerTrouble::Down {
            self.cut(|_| true);
        }
    }

    /// Cuts the connections of the hosts whose names are chosen.
    pub fn cut(&self, is_chosen: impl Fn(&str) -> bool) {
        let connections = self.state.lock().connections.clone();
        connections.into_iter().filter(|(_, host)| is_chosen(host)).for_each(|(connection, _)| self.close(connection));
    }

    pub fn bind(&self, queue: &str, exchange: &str, pattern: &str) {
        let mut topology = Topology::new(queue);
        topology.bindings.push(Binding { exchange: exchange.into(), pattern: pattern.into() });
        self.declare(&topology);
    }

    pub fn declare(&self, topology: &Topology) {
        self.change(|state| {
            state.exchanges.extend(topology.bindings.iter().map(|binding| binding.exchange.clone()));
            state.queues.entry(topology.dead_letter_queue.clone()).or_default();
            let bindings = &mut state.queues.entry(topology.name.clone()).or_default().bindings;
            bindings.retain(|binding| !topology.bindings.contains(binding));
            bindings.extend_from_slice(&topology.bindings);
        });
    }

    pub fn purge(&self, queue: &str) {
        for Delivery { message, .. } in self.take_ready(queue) {
            self.world.note(Event::Purged { queue: queue.into(), id: message.id });
        }
    }

    /// Moves all that waits in `queue` to its dead-letter queue.
    pub fn expire(&self, queue: &str) {
        for Delivery { message, .. } in self.take_ready(queue) {
            self.world.note(Event::DeadLettered { queue: queue.into(), id: message.id.clone() });
            self.change(|state| {
                state.push(&format!("{queue}.dead"), Delivery { message, dead: Some("expired".into()) })
            });
        }
    }

    pub fn consumers(&self, queue: &str) -> usize {
        self.state.lock().queues[queue].consumers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().queues.values().all(|queue| queue.ready.is_empty() && queue.unacked.is_empty())
    }

    fn take_ready(&self, queue: &str) -> impl Iterator<Item = Delivery> + use<> {
        self.change(|state| std::mem::take(&mut state.queues.get_mut(queue).unwrap().ready)).into_values()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    fn close(&self, connection: u64) {
        self.change(|state| {
            state.connections.remove(&connection);
            for queue in state.queues.values_mut() {
                if queue.consumers.front() == Some(&connection) {
                    queue.ready.append(&mut queue.unacked);
                }
                queue.consumers.retain(|consumer| *consumer != connection);
            }
        });
    }

    /// Takes one publish. A suspect is the message that closes its channel.
    fn route(&self, sent: &Message) -> Outcome {
        let mut message = Message::with_id(&sent.id, &sent.topic, sent.body.clone());
        (message.exchange, message.headers) = (sent.exchange.clone(), sent.headers.clone());
        message.properties = sent.properties.clone();
        let outcome = self.change(|state| {
            if let Some(exchange) = sent.exchange.as_ref().filter(|exchange| !state.exchanges.contains(*exchange)) {
                return Outcome::Suspect(format!("NOT_FOUND - no exchange '{exchange}'"));
            } else if sent.body.len() > MOST_BYTES {
                return Outcome::Suspect("PRECONDITION_FAILED - the message is too large".into());
            }
            let takes = |name: &String, queue: &Queue| match &sent.exchange {
                None => *name == sent.topic,
                Some(to) => {
                    queue.bindings.iter().any(|binding| binding.exchange == *to && binding.matches(&sent.topic))
                }
            };
            let takers = state.queues.iter().filter(|(name, queue)| takes(name, queue));
            let takers: Vec<_> = takers.map(|(name, _)| name.clone()).collect();
            let is_routed = sent.broadcast || !takers.is_empty();
            let mut outcome = if is_routed { Outcome::Confirmed } else { Outcome::Refused("NO_ROUTE".into()) };
            for queue in takers {
                if self.spells.has(BrokerTrouble::Full) && self.world.one_in(2) {
                    outcome = Outcome::Unknown("a full queue nacked it".into());
                    continue;
                }
                let copies = if self.spells.has(BrokerTrouble::Repeats) { 1 + self.world.up_to(2) } else { 1 };
                (0..copies).for_each(|_| state.push(&queue, Delivery { message: message.clone(), dead: None }));
            }
            outcome
        });
        self.world.note(Event::Published { id: message.id, topic: message.topic, outcome: outcome.clone() });
        outcome
    }
}
