//! Processes that share a store and differ in what they reach or know, each case set up exactly.

use crate::world::{BrokerTrouble, Event, Host, SimBroker, SimStore, StoreTrouble, World, ms, on_paused_time, secs};
use ackord::core::handler::{Handled, Job, Shape};
use ackord::{Ackord, Admin, Builder, DeadMessage, Failure, Fixed, Handler, Mailbox, Message, Part, Queue};
use ackord::{State, Store, async_trait};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const LEASE: Duration = secs(8);
const HOUR: Duration = secs(3600);

struct Site {
    world: Arc<World>,
    store: Arc<SimStore>,
    broker: Arc<SimBroker>,
    seeds: AtomicU64,
}

async fn succeed(_: Message) -> Result<(), Failure> {
    Ok(())
}

fn on_a_site(test: impl AsyncFnOnce(Site)) {
    on_paused_time(async {
        let world = World::new(0, 0);
        let (store, broker) = (SimStore::new(&world, "depot"), SimBroker::new(&world));
        test(Site { world, store, broker, seeds: 0.into() }).await;
    });
}

impl Site {
    fn builder(&self, host: &Arc<Host>) -> Builder {
        let builder = Ackord::builder(self.store.client(host), self.broker.client(host));
        builder.seed(self.seeds.fetch_add(1, SeqCst)).lease(LEASE)
    }

    async fn consumer(&self, name: &str, queue: Queue) -> (Arc<Host>, Ackord) {
        let host = Host::new(&self.world, name);
        let ackord = self.builder(&host).retention(HOUR).consume(queue, succeed).start().await.unwrap();
        (host, ackord)
    }

    async fn send(&self, id: &str) {
        self.store.commit(&[Message::with_id(id, "dispatch", "")]).await.unwrap();
    }

    async fn state(&self, id: &str) -> Option<State> {
        let record = self.store.memory.get(&Mailbox::inbox("dispatch"), id).await.unwrap();
        record.map(|record| record.progress.state)
    }
}

#[test]
fn an_intake_that_cannot_reach_the_broker_makes_way() {
    on_a_site(async |site| {
        let (leader, _leader) = site.consumer("leader", Queue::new("dispatch")).await;
        let _standby = site.consumer("standby", Queue::new("dispatch")).await;
        leader.cut_off_from_broker(HOUR);
        site.broker.cut(|host| host == "leader");
        site.send("m").await;
        sleep(2 * LEASE).await;
        assert_eq!(site.state("m").await, Some(State::Confirmed));
    });
}

#[test]
fn a_standby_makes_its_own_bindings() {
    on_a_site(async |site| {
        let _old = site.consumer("old", Queue::new("dispatch").bind("orders", "placed")).await;
        let _new = site.consumer("new", Queue::new("dispatch").bind("orders", "refunded")).await;
        site.store.commit(&[Message::with_id("m", "refunded", "").exchange("orders")]).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(site.state("m").await, Some(State::Confirmed));
    });
}

#[test]
fn after_a_store_outage_two_intakes_never_subscribe_at_once() {
    for extra in 0..8 {
        on_a_site(async |site| {
            let _leader = site.consumer("leader", Queue::new("dispatch")).await;
            let _standby = site.consumer("standby", Queue::new("dispatch")).await;
            site.store.suffer(StoreTrouble::Down, 2 * LEASE + ms(250 * extra));
            for _ in 0..500 {
                sleep(LEASE / 100).await;
                assert!(site.broker.consumers("dispatch") <= 1);
            }
            assert_eq!(site.broker.consumers("dispatch"), 1);
        });
    }
}

#[test]
fn a_receipt_queue_that_is_refused_stops_no_relay() {
    on_a_site(async |site| {
        let builder = site.builder(&Host::new(&site.world, "p")).receipt_queue(Queue::existing("missing"));
        let ackord = builder.consume(Queue::new("dispatch"), succeed).start().await.unwrap();
        ackord.send(Message::with_id("asks", "dispatch", "").expect("billing")).await.unwrap();
        sleep(5 * LEASE).await;
        site.send("later").await;
        tokio::time::timeout(LEASE, ackord.idle(ms(100))).await.unwrap().unwrap();
        assert_eq!(site.state("later").await, Some(State::Confirmed));
        assert!(ackord.health().stalled(&Mailbox::ReceiptsIn).unwrap().contains("NOT_FOUND"));
    });
}

#[test]
fn a_receipt_that_dies_is_logged_and_pages_nobody() {
    on_a_site(async |site| {
        let deaths = Arc::new(AtomicU32::new(0));
        let counter = deaths.clone();
        let count = move |_: DeadMessage| async move {
            counter.fetch_add(1, SeqCst);
            Ok(())
        };
        let builder = site.builder(&Host::new(&site.world, "p")).receipt_queue(Queue::new("receipts"));
        let ackord = builder.on_dead(count).start().await.unwrap();
        site.broker.bind("dispatch", "orders", "#");
        ackord.send(Message::new("dispatch", "").expect("dispatch")).await.unwrap();
        sleep(secs(1)).await;
        ackord.send(Message::new("receipts", "not a list")).await.unwrap();
        sleep(secs(1)).await;
        let stats = site.store.memory.stats().await.unwrap();
        assert_eq!(stats[&Mailbox::ReceiptsIn].count(State::Dead), 1);
        assert_eq!(stats[&Mailbox::Alerts("log".into())].count(State::Confirmed), 1);
        assert_eq!(deaths.load(SeqCst), 0);
    });
}

#[test]
fn the_store_is_seen_to_recover_while_the_broker_is_down() {
    on_a_site(async |site| {
        let ackord = site.builder(&Host::new(&site.world, "p")).start().await.unwrap();
        sleep(secs(1)).await;
        site.broker.suffer(BrokerTrouble::Down, HOUR);
        site.store.suffer(StoreTrouble::Down, secs(3));
        site.send("m").await;
        let has_store_problem = || ackord.health().problems.iter().any(|problem| problem.part == Part::Store);
        sleep(secs(2)).await;
        assert!(has_store_problem());
        sleep(secs(5)).await;
        assert!(!has_store_problem());
    });
}

#[test]
fn a_consumer_that_only_ever_runs_briefly_cleans_its_inbox() {
    on_a_site(async |site| {
        site.send("m").await;
        // The second run finds the message old, and the third may act on that.
        for expected in [Some(State::Confirmed), Some(State::Confirmed), None] {
            let (_, ackord) = site.consumer("cron", Queue::new("dispatch")).await;
            ackord.idle(secs(2)).await.unwrap();
            ackord.shutdown(secs(5)).await.unwrap();
            assert_eq!(site.state("m").await, expected);
            sleep(2 * HOUR).await;
        }
    });
}

/// A transactional handler whose first query meets a store that has gone silent.
struct Stranded(Arc<SimStore>, Arc<Host>, AtomicU32);

#[async_trait]
impl Handler for Stranded {
    fn shape(&self) -> Shape {
        Shape { batch: 1, concurrency: 1, max_concurrency: 1 }
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.0.client(&self.1)))
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        if self.2.fetch_add(1, SeqCst) == 0 {
            self.0.suffer(StoreTrouble::Stalled, 3 * job.deadline);
            std::future::pending::<()>().await;
        }
        Ok(self.0.client(&self.1).commit("dispatch", job).await?)
    }
}

#[test]
fn a_deadline_that_passes_in_a_silent_outage_costs_no_attempt() {
    on_a_site(async |site| {
        let host = Host::new(&site.world, "p");
        let queue = Queue::new("dispatch").retry(Fixed::new(1, Duration::ZERO)).deadline(secs(1));
        let handler = Stranded(site.store.clone(), host.clone(), 0.into());
        let _ackord = site.builder(&host).consume(queue, handler).start().await.unwrap();
        site.send("m").await;
        sleep(2 * LEASE).await;
        assert_eq!(site.state("m").await, Some(State::Confirmed));
        assert_eq!(site.world.journal().0.iter().filter(|(_, event)| matches!(event, Event::Effect { .. })).count(), 1);
    });
}
