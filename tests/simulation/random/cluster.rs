//! The processes of a run, each kept alive as a service manager would.

use super::application::{Application, CONSUMERS, Clerk, DEADLINE, LEASE, Pager};
use super::schedule::Setup;
use crate::world::{Embedded, Event, Host, SimBroker, SimStore, World, ms, secs};
use ackord::admin::{Filter, Summary};
use ackord::core::broker::IntoBroker;
use ackord::{Ackord, Admin, Builder, Fixed, Mailbox, Queue, State};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

pub struct Cluster {
    pub world: Arc<World>,
    pub broker: Arc<SimBroker>,
    /// The sender's store and the consumers', which may be one.
    pub stores: [Arc<SimStore>; 2],
    pub application: Arc<Application>,
    setup: Setup,
    processes: Vec<Mutex<Process>>,
}

/// A process's present life.
#[derive(Clone)]
pub struct Process {
    pub host: Arc<Host>,
    /// Takes the grace of a stop.
    pub stop: mpsc::Sender<Duration>,
    ackord: Option<Ackord>,
}

impl Cluster {
    pub fn start(setup: &Setup) -> Arc<Self> {
        let world = World::new(setup.seed, setup.latency);
        let (broker, shop) = (SimBroker::new(&world), SimStore::new(&world, "shop"));
        CONSUMERS.into_iter().for_each(|queue| broker.bind(queue, "orders", "order.*"));
        let depot = if setup.shares_store { shop.clone() } else { SimStore::new(&world, "depot") };
        let unborn = Process { host: Host::new(&world, "nobody"), stop: mpsc::channel(1).0, ackord: None };
        let processes = (0..setup.relays + setup.consumer_processes).map(|_| unborn.clone().into()).collect();
        let (stores, setup) = ([shop, depot], setup.clone());
        let cluster = Arc::new(Self { world, broker, stores, application: Arc::default(), setup, processes });
        (0..cluster.processes.len()).for_each(|index| drop(tokio::spawn(cluster.clone().supervise(index))));
        cluster
    }

    pub fn process(&self, number: usize) -> Process {
        self.processes[number % self.processes.len()].lock().clone()
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> {
        self.processes.iter().map(|process| process.lock().clone())
    }

    /// The outbox and the inboxes, each with its store.
    pub fn mailboxes(&self) -> [(&Arc<SimStore>, Mailbox); 3] {
        let [first, second] = CONSUMERS.map(|consumer| (&self.stores[1], Mailbox::inbox(consumer)));
        [(&self.stores[0], Mailbox::Outbox), first, second]
    }

    fn build(&self, index: usize, host: &Arc<Host>) -> Builder {
        let (setup, consumes) = (&self.setup, index >= self.setup.relays);
        let (store, retry) = (self.stores[usize::from(consumes)].client(host), Fixed::new(setup.attempts, ms(300)));
        let broker = if setup.is_embedded() {
            Embedded::new(host).into_broker()
        } else {
            self.broker.client(host).into_broker()
        };
        let mut builder = Ackord::builder(store.clone(), broker)
            .seed(self.world.up_to(u64::MAX))
            .relay(!consumes || setup.shares_store)
            .relay_retry(retry)
            .lease(LEASE)
            .resends(3, secs(2))
            .alert("pager", Pager(self.application.clone(), host.clone()));
        for (consumer, kind) in CONSUMERS.into_iter().zip(setup.handlers).filter(|_| consumes) {
            let queue = Queue::new(consumer).bind("orders", "order.*").retry(retry).deadline(DEADLINE);
            let (application, host, store) = (self.application.clone(), host.clone(), store.clone());
            let clerk = Clerk { application, host, store, consumer, kind };
            builder = builder.consume(queue.prefetch(setup.prefetch).concurrency(setup.concurrency), clerk.handler());
        }
        builder
    }

    async fn supervise(self: Arc<Self>, index: usize) {
        for life in 0.. {
            let host = Host::new(&self.world, format!("p{index}.{life}"));
            let (stop, stops) = mpsc::channel(1);
            *self.processes[index].lock() = Process { host: host.clone(), stop, ackord: None };
            tokio::select! {
                biased;
                () = host.died() => {}
                lived = self.live(index, &host, stops) => {
                    lived.err().into_iter().for_each(|fault| self.world.note(Event::Misconduct(fault)));
                    host.crash();
                }
            }
            self.processes[index].lock().ackord = None;
            sleep(ms(self.world.up_to(1500))).await;
        }
    }

    async fn live(&self, index: usize, host: &Arc<Host>, mut stops: mpsc::Receiver<Duration>) -> Result<(), String> {
        let ackord = self.build(index, host).start().await.map_err(|error| format!("it did not start: {error}"))?;
        self.processes[index].lock().ackord = Some(ackord.clone());
        let grace = tokio::select! {
            biased;
            stopped = ackord.stopped() => return Err(format!("it stopped by itself: {stopped:?}")),
            grace = stops.recv() => grace.unwrap(),
        };
        let asked = Instant::now();
        ackord.shutdown(grace).await.map_err(|error| format!("its stop failed: {error}"))?;
        if asked.elapsed() > grace + ms(510) { Err(format!("its stop took {:?}", asked.elapsed())) } else { Ok(()) }
    }

    /// Why the system is not at rest, if it is not.
    pub async fn unrest(&self) -> Option<String> {
        for Process { host, ackord, .. } in self.processes() {
            match ackord.map(|ackord| ackord.health()) {
                Some(health) if health.is_ready() => {}
                health => return Some(format!("the health of {} is {health:?}", host.name)),
            }
        }
        if !self.broker.is_empty() {
            return Some("a queue holds messages".into());
        }
        for store in &self.stores {
            for mailbox in store.memory.stats().await.unwrap().keys() {
                if store.memory.busy(mailbox).await.unwrap() {
                    return Some(format!("{mailbox} has work"));
                }
            }
        }
        let sent = list(&self.stores[0], &Mailbox::Outbox, Some(State::Confirmed)).await;
        let awaiting = sent.iter().find(|sent| sent.progress.detail.awaited().next().is_some());
        awaiting.map(|sent| format!("{} awaits a receipt", sent.id))
    }
}

pub async fn list(store: &SimStore, mailbox: &Mailbox, state: Option<State>) -> Vec<Summary> {
    store.memory.list(mailbox, &Filter { state, limit: usize::MAX, ..Filter::default() }).await.unwrap()
}
