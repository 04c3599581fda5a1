//! What both runs share: following the work, and judging its end.

use ackord::core::broker::Topology;
use ackord::{Mailbox, State, Store};
use ackord_testkit::Server;
use ackord_tests::{Books, Player, Role};
use anyhow::{Result, bail, ensure};
use std::time::{Duration, Instant};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

pub const QUEUE: &str = "dispatch";
pub const LEASE: Duration = Duration::from_secs(2);
/// A run fails if nothing is dispatched for this long.
const STALL: Duration = Duration::from_secs(120);

/// A role with nothing to do yet. But for the lease, every setting is the default.
pub fn role(broker: String, database: &str) -> Role {
    let (store, books) = (database.into(), database.into());
    Role { broker, store, books, queue: QUEUE.into(), lease: Some(LEASE), ..Role::default() }
}

/// Declares the queue as a consumer would, and makes it safe to kill a node at once.
pub async fn declare_queue(nodes: &[Server]) -> Result<()> {
    ackord::broker(&nodes[0].url())?.subscriber(&Topology::new(QUEUE)).await?.close().await;
    nodes.iter().for_each(Server::save_queue_names);
    Ok(())
}

pub fn start(role: Role) -> Result<Player> {
    Ok(Player::start(std::env::current_exe()?.with_file_name("player"), role))
}

pub fn ensure_alive(player: &mut Player) -> Result<()> {
    match player.process.exited() {
        Some(status) => bail!("a player ended by itself, with {status}:\n{}", player.log()),
        None => Ok(()),
    }
}

/// Waits until `done` holds, for as long as dispatches keep coming, and returns the progress by then.
pub async fn follow(books: &Books, mut done: impl AsyncFnMut(i64) -> bool) -> Result<i64> {
    let (mut best, mut moved) = (0, Instant::now());
    while moved.elapsed() < STALL {
        if let Ok(Ok(progress)) = timeout(STALL, books.progress()).await {
            if done(progress).await {
                return Ok(progress);
            }
            if progress > best {
                (best, moved) = (progress, Instant::now());
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
    bail!("nothing has been dispatched for {STALL:?}, after about {best} orders")
}

/// One service's database.
pub struct Service {
    pub url: String,
    pub books: Books,
    store: std::sync::Arc<dyn Store>,
}

impl Service {
    pub async fn create(url: String) -> Result<Self> {
        Ok(Self { books: Books::create(&url).await?, store: ackord::store(&url).await?, url })
    }

    async fn is_idle(&self, mailbox: &Mailbox) -> bool {
        matches!(self.store.busy(mailbox).await, Ok(false))
    }

    async fn dead(&self, mailbox: &Mailbox) -> Result<u64> {
        Ok(self.store.stats().await?.get(mailbox).map_or(0, |stats| stats.count(State::Dead)))
    }
}

/// Waits until `orders` are committed and both mailboxes have stayed idle for two leases, so that a late repeat shows.
pub async fn come_to_rest(shop: &Service, dispatch: &Service, orders: i64) -> Result<()> {
    let mut busy = Instant::now();
    let rests = async |progress| {
        if progress < orders
            || !(shop.is_idle(&Mailbox::Outbox).await && dispatch.is_idle(&Mailbox::inbox(QUEUE)).await)
            || !dispatch.books.number("SELECT count(*) FROM dispatches").await.is_ok_and(|count| count >= orders)
        {
            busy = Instant::now();
            sleep(Duration::from_millis(250)).await;
        }
        busy.elapsed() > 2 * LEASE
    };
    follow(&dispatch.books, rests).await.map(drop)
}

/// Runs the checker, in a process of its own, and counts the dead.
pub async fn judge(shop: &Service, dispatch: &Service) -> Result<()> {
    let checked = Command::new(std::env::current_exe()?).args(["check", &shop.url, &dispatch.url]).status().await?;
    let dead = shop.dead(&Mailbox::Outbox).await? + dispatch.dead(&Mailbox::inbox(QUEUE)).await?;
    println!("{dead} dead");
    ensure!(checked.success() && dead == 0, "the tally is wrong");
    Ok(())
}
