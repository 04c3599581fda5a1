//! A queue, a store and business tables of one scenario's own.

use crate::pair::{self, Pair, Store};
use ackord::admin::{Filter, Record};
use ackord::core::broker::{Limit, Topology};
use ackord::{Broker, Mailbox, Message, Sender, State};
use ackord_testkit::{Proxy, Server, eventually, postgres_url, unique};
use ackord_tests::{Books, Event, Moment, Player, Role, Style, Tally, order};
use std::{ops::RangeInclusive, sync::Arc, time::Duration};
use tempfile::TempDir;

/// How long anything may take. It is reached only by a test that fails.
pub const LIMIT: Duration = Duration::from_secs(120);
pub const LEASE: Duration = Duration::from_secs(2);
/// With this, a message that is charged an attempt dies.
pub const ONE_ATTEMPT: Option<(u32, Duration)> = Some((1, Duration::ZERO));

pub type Orders = RangeInclusive<i64>;

pub struct Stage {
    pub pair: Pair,
    /// What all players have in common.
    pub role: Role,
    pub broker: Arc<dyn Broker>,
    pub store: Arc<dyn ackord::Store>,
    pub books: Books,
    /// The store's server, if it is private, as Redis always is.
    pub server: Option<Server>,
    /// With more than none, each order has its customer as its key.
    pub customers: i64,
    _folder: TempDir,
}

impl Stage {
    /// On the shared servers.
    pub async fn new(pair: Pair) -> Self {
        Self::on(pair, &pair.0.shared_url(), None).await
    }

    pub async fn on(pair: Pair, broker: &str, server: Option<Server>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = format!("sqlite://{}/shop.db", folder.path().display());
        let server = server.or_else(|| (pair.1 == Store::Redis).then(|| Server::redis("")));
        let store = match &server {
            Some(server) => server.url(),
            None if pair.1 == Store::Postgres => postgres_url().await,
            None => file.clone(),
        };
        let books = if pair.1 == Store::Redis { file } else { store.clone() };
        let (broker, queue) = (pair.0.url(broker), unique("faults"));
        let role = Role { broker, store, books, queue, lease: Some(LEASE), trace: true, ..Role::default() };
        let stage = Self {
            broker: ackord::broker(&role.broker).unwrap(),
            books: Books::create(&role.books).await.unwrap(),
            store: ackord::store(&role.store).await.unwrap(),
            pair,
            role,
            server,
            customers: 0,
            _folder: folder,
        };
        stage.declare(&stage.role.queue).await;
        stage
    }

    pub async fn declare(&self, queue: &str) {
        self.broker.subscriber(&Topology::new(queue)).await.unwrap().close().await;
    }

    /// On a broker that the scenario may kill.
    pub async fn with_broker(pair: Pair, server: Option<Server>) -> (Self, Server) {
        let broker = if pair.0 == pair::Broker::Nats { Server::nats() } else { Server::rabbitmq() };
        let stage = Self::on(pair, &broker.url(), server).await;
        if pair.0 != pair::Broker::Nats {
            broker.save_queue_names();
        }
        (stage, broker)
    }

    /// On the shared servers, but players reach the broker through a proxy.
    pub async fn with_proxy(pair: Pair) -> (Self, Proxy) {
        let mut stage = Self::new(pair).await;
        let proxy = Proxy::to(&stage.role.broker);
        stage.role.broker = proxy.url();
        (stage, proxy)
    }

    pub fn relay(&self) -> Role {
        Role { relay: true, ..self.role.clone() }
    }

    pub fn consumer(&self) -> Role {
        self.consumer_with(Style::Transactional)
    }

    /// Redis has only plain handlers.
    pub fn consumer_with(&self, style: Style) -> Role {
        Role { handler: Some(if self.pair.1 == Store::Redis { Style::Plain } else { style }), ..self.role.clone() }
    }

    /// The last moment at which an attempt can end and leave no dispatch. A plain handler's write stays.
    pub fn last_safe_moment(&self) -> Moment {
        if self.pair.1 == Store::Redis { Moment::Before } else { Moment::Inside }
    }

    /// A relay and a consumer in one.
    pub fn both(&self) -> Role {
        Role { relay: true, ..self.consumer_with(Style::Shared) }
    }

    pub fn inbox(&self) -> Mailbox {
        Mailbox::inbox(self.role.consumer.as_ref().unwrap_or(&self.role.queue))
    }

    fn message(&self, number: i64) -> Message {
        let mut message = order(&self.role.queue, number).id(number);
        message.key = number.checked_rem(self.customers).map(|customer| customer.to_string());
        message
    }

    /// Puts orders in the outbox.
    pub async fn submit(&self, orders: Orders) {
        self.store.submit(&orders.map(|number| self.message(number)).collect::<Vec<_>>()).await.unwrap();
    }

    /// Puts orders straight in the queue.
    pub async fn publish(&self, orders: Orders) {
        let sender = Sender::new(self.broker.clone());
        for number in orders {
            sender.send(self.message(number)).await.unwrap();
        }
    }

    pub async fn count(&self, mailbox: &Mailbox, state: State) -> Option<u64> {
        Some(self.store.stats().await.ok()?.get(mailbox).map_or(0, |stats| stats.count(state)))
    }

    pub async fn received(&self, number: i64) -> Option<Record> {
        self.store.get(&self.inbox(), &number.to_string()).await.unwrap()
    }

    /// Waits until the order is in this state in the inbox.
    pub async fn reaches(&self, number: i64, state: State) -> Record {
        let is_there = async || self.received(number).await.is_some_and(|record| record.progress.state == state);
        until(&format!("order {number} is {state}"), is_there).await;
        self.received(number).await.unwrap()
    }

    pub async fn dispatched(&self, count: i64) {
        until(&format!("{count} orders are dispatched"), async || self.has_dispatched(count).await).await;
    }

    async fn has_dispatched(&self, count: i64) -> bool {
        self.books.number("SELECT count(DISTINCT order_id) FROM dispatches").await.is_ok_and(|found| found >= count)
    }

    /// Waits for the work on these orders to end, and compares the dispatches with them.
    pub async fn tally(&self, orders: Orders) -> Tally {
        let (count, mailboxes) = (orders.clone().count() as i64, [Mailbox::Outbox, self.inbox()]);
        until("every order is dispatched, or one is dead", async || {
            self.has_dispatched(count).await
                || self.dead(&mailboxes[0]).await.or(self.dead(&mailboxes[1]).await).is_some()
        })
        .await;
        for mailbox in &mailboxes {
            until(&format!("{mailbox} is idle"), async || matches!(self.store.busy(mailbox).await, Ok(false))).await;
        }
        let orders = orders.map(|number| [number, number.checked_rem(self.customers).unwrap_or(number)]);
        Tally::of(orders, &self.books.dispatches().await.unwrap())
    }

    async fn dead(&self, mailbox: &Mailbox) -> Option<ackord::admin::Summary> {
        self.store.list(mailbox, &Filter { state: Some(State::Dead), limit: 1, ..Filter::default() }).await.ok()?.pop()
    }

    /// Each order ends with one dispatch, in its turn, and nothing is dead.
    pub async fn expect_once(&self, orders: Orders) {
        let tally = self.tally(orders).await;
        assert_eq!((self.dead(&Mailbox::Outbox).await, self.dead(&self.inbox()).await), (None, None));
        assert!(tally.is_right(), "{tally}");
    }

    /// After a crash, a plain handler may have run again.
    pub fn forgive_repeats(&self, tally: Tally) -> Tally {
        if self.pair.1 == Store::Redis { Tally { doubled: 0, ..tally } } else { tally }
    }

    /// The queue holds nothing, so all that it delivered was acked. Its consumers must have stopped.
    pub async fn expect_empty(&self, queue: &str) {
        let mut subscriber = self.broker.subscriber(&Topology::new(queue)).await.unwrap();
        Sender::new(self.broker.clone()).send(Message::new(queue, "").id("last")).await.unwrap();
        let next = tokio::time::timeout(LIMIT, subscriber.next(Limit { messages: 1, bytes: 1 })).await;
        assert_eq!(next.unwrap().unwrap()[0].message.id, "last");
    }
}

pub async fn until(what: &str, check: impl AsyncFnMut() -> bool) {
    eventually(what, LIMIT, check).await;
}

pub fn spawn(role: Role) -> Player {
    Player::start(env!("CARGO_BIN_EXE_player"), role)
}

/// Starts a player, and waits until ackord runs in it.
pub async fn start(role: Role) -> Player {
    let player = spawn(role);
    says(&player, Event::Started).await;
    player
}

pub async fn says(player: &Player, event: Event) {
    until(&format!("the player says {event:?}"), async || player.count(&event) > 0).await;
}

/// Waits until the player's health shows a problem of this part.
pub async fn complains(player: &Player, part: &str) {
    until(&format!("health blames {part}"), async || player.problems().iter().any(|(blamed, _)| blamed == part)).await;
}

/// Stops a player with SIGTERM, and returns how long its shutdown took.
pub async fn stop(player: &mut Player) -> Duration {
    player.process.terminate();
    let status = player.process.wait(LIMIT).await;
    assert!(status.success(), "{status}");
    let took = || player.latest(|event| if let Event::Stopped(took) = event { Some(*took) } else { None });
    until("its last words are read", async || took().is_some()).await;
    took().unwrap()
}
