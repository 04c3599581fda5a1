//! The soak's faults, and what they are done to.

use crate::port;
use crate::run::{LEASE, QUEUE, ensure_alive};
use ackord_testkit::{Proxy, Server};
use ackord_tests::Player;
use anyhow::{Context, Result};
use std::{sync::Arc, thread::sleep};
use tokio::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    KillRelay,
    KillConsumer,
    KillSender,
    PauseRelay,
    PauseConsumer,
    CutBroker,
    CutDatabase,
    Alarm,
    KillLeader,
    RestartDatabase,
}

/// Each fault, how many there are in a hundred, and its name in the report.
pub const MIX: [(Fault, usize, &str); 10] = [
    (Fault::KillRelay, 20, "SIGKILL to a relay"),
    (Fault::KillConsumer, 20, "SIGKILL to a consumer"),
    (Fault::KillSender, 5, "SIGKILL to the sender"),
    (Fault::PauseRelay, 12, "SIGSTOP to a relay, past its leases"),
    (Fault::PauseConsumer, 12, "SIGSTOP to a consumer, past its leases"),
    (Fault::CutBroker, 12, "every broker connection cut"),
    (Fault::CutDatabase, 10, "every database connection cut"),
    (Fault::Alarm, 3, "memory alarm"),
    (Fault::KillLeader, 3, "SIGKILL to the queue's leader"),
    (Fault::RestartDatabase, 3, "SIGKILL to the database, and a restart"),
];

/// At least `count` faults, some of every kind, in a random order.
pub fn schedule(count: usize, random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut faults: Vec<_> =
        MIX.iter().flat_map(|&(fault, share, _)| vec![fault; (count * share).div_ceil(100)]).collect();
    random.shuffle(&mut faults);
    faults
}

/// Each target suffers one fault at a time. Faults on different targets overlap.
pub type Target<T> = Arc<Mutex<T>>;

pub struct Targets {
    pub relays: Vec<Target<Player>>,
    pub consumers: Vec<Target<Player>>,
    pub sender: Target<Player>,
    pub proxies: Arc<Vec<Proxy>>,
    pub nodes: Target<Vec<Server>>,
    pub database: Target<Server>,
}

/// A fault whose target is free. It blocks until the target is back.
pub type Blow = Box<dyn FnOnce() -> Result<()> + Send>;

impl Targets {
    /// The first relay and the first consumer are never killed, so that a leak would show in them.
    pub async fn aim(&self, fault: Fault, random: &mut fastrand::Rng) -> Blow {
        let (mortal, any) = (random.usize(1..3), random.usize(..3));
        match fault {
            Fault::KillRelay => hold(&self.relays[mortal], kill).await,
            Fault::KillConsumer => hold(&self.consumers[mortal], kill).await,
            Fault::KillSender => {
                let sender = self.sender.clone();
                Box::new(move || kill(&mut sender.blocking_lock()))
            }
            Fault::PauseRelay => hold(&self.relays[any], pause).await,
            Fault::PauseConsumer => hold(&self.consumers[any], pause).await,
            Fault::CutBroker => {
                let proxies = self.proxies.clone();
                Box::new(move || {
                    proxies.iter().for_each(Proxy::cut);
                    Ok(())
                })
            }
            Fault::CutDatabase => hold(&self.database, cut_sessions).await,
            Fault::Alarm => hold(&self.nodes, move |nodes| alarm(&nodes[any])).await,
            Fault::KillLeader => hold(&self.nodes, |nodes| crash(leader(nodes)?)).await,
            Fault::RestartDatabase => hold(&self.database, |database| crash(database)).await,
        }
    }

    pub async fn ensure_alive(&self) -> Result<()> {
        for player in self.relays.iter().chain(&self.consumers).chain([&self.sender]) {
            ensure_alive(&mut *player.lock().await)?;
        }
        Ok(())
    }
}

async fn hold<T: Send + 'static>(target: &Target<T>, harm: impl FnOnce(&mut T) -> Result<()> + Send + 'static) -> Blow {
    let mut target = target.clone().lock_owned().await;
    Box::new(move || harm(&mut target))
}

fn kill(player: &mut Player) -> Result<()> {
    ensure_alive(player).map(|()| player.restart())
}

fn pause(player: &mut Player) -> Result<()> {
    player.process.pause();
    sleep(LEASE * 3 / 2);
    player.process.resume();
    Ok(())
}

fn cut_sessions(database: &mut Server) -> Result<()> {
    let others = "backend_type = 'client backend' AND pid <> pg_backend_pid()";
    database.ctl(["-c", &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")]);
    Ok(())
}

fn alarm(node: &Server) -> Result<()> {
    node.ctl(["set_vm_memory_high_watermark", "0"]);
    sleep(LEASE);
    node.ctl(["set_vm_memory_high_watermark", "0.6"]);
    Ok(())
}

fn leader(nodes: &[Server]) -> Result<&Server> {
    let queues = nodes[0].ctl(["list_queues", "--silent", "name", "leader"]);
    let leads =
        |node: &&Server| queues.lines().any(|line| line == format!("{QUEUE}\trabbit{}@localhost", port(&node.url())));
    nodes.iter().find(leads).with_context(|| format!("no node leads the queue:\n{queues}"))
}

fn crash(server: &Server) -> Result<()> {
    server.kill();
    server.start();
    Ok(())
}
