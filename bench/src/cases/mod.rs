//! The measurements. Each checks afterwards that its work was really done. ackord always has its default settings.

mod command;
mod consume;
mod drain;
mod enqueue;
mod http;
mod latency;

use crate::lab::{BrokerKind, StoreKind};
use ackord::{Message, core::Bytes};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};
use tokio::time::Instant;

const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Case {
    BarePublish(BrokerKind, Load),
    /// The same on as many channels as the relay uses.
    WidePublish(Load),
    Drain {
        store: StoreKind,
        broker: BrokerKind,
        load: Load,
        finished: usize,
    },
    BareConsume(BrokerKind, Load),
    /// An inbox as others write it: a transaction for each delivery.
    BareInbox(StoreKind, Load),
    Consume(StoreKind, BrokerKind, Handling, Load),
    Enqueue {
        store: StoreKind,
        via: Via,
        with_message: bool,
    },
    Latency {
        store: StoreKind,
        after_quiet: bool,
    },
    Idle(StoreKind),
    BareInserts(Load),
    SendFile(Load),
    Receive(Load),
    BarePost(Load),
    Post(Load),
    Deliver(Load),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Load {
    pub count: usize,
    pub size: usize,
    /// How many keys the messages take in turn, or 0 for none.
    pub keys: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Handling {
    Plain,
    Transactional,
    Shared,
    Batch,
    Sqlx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Via {
    Rust,
    Sql,
    Sqlx,
    /// Not ackord: one prepared insert into a table with unique ids.
    Hand,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub value: f64,
    pub limit: Option<f64>,
    /// The most memory that the working process held.
    pub peak_mib: f64,
}

impl Case {
    pub async fn measure(self) -> Result<Measure> {
        let measured = async {
            match self {
                Self::BarePublish(broker, load) => drain::bare(broker, load, 1).await,
                Self::WidePublish(load) => drain::bare(BrokerKind::Lapin, load, 24).await,
                Self::Drain { store, broker, load, finished } => drain::relay(store, broker, load, finished).await,
                Self::BareConsume(broker, load) => consume::bare(broker, load).await,
                Self::BareInbox(store, load) => consume::by_hand(store, load).await,
                Self::Consume(store, broker, handling, load) => consume::inbox(store, broker, handling, load).await,
                Self::Enqueue { store, via, with_message } => enqueue::commit(store, via, with_message).await,
                Self::Latency { store, after_quiet } => latency::commit_to_handler(store, after_quiet).await,
                Self::Idle(store) => latency::idle(store).await,
                Self::BareInserts(load) => command::bare_inserts(load).await,
                Self::SendFile(load) => command::send_file(load).await,
                Self::Receive(load) => command::receive(load).await,
                Self::BarePost(load) => http::bare(load).await,
                Self::Post(load) => http::post(load).await,
                Self::Deliver(load) => http::deliver(load).await,
            }
        };
        tokio::time::timeout(Duration::from_secs(600), measured).await.context("it took over ten minutes")?
    }
}

impl Load {
    /// Hexadecimal noise, which a database cannot compress away.
    pub fn body(self) -> Bytes {
        std::iter::repeat_with(|| fastrand::digit(16) as u8).take(self.size).collect()
    }

    pub fn key(self, number: usize) -> Option<String> {
        number.checked_rem(self.keys).map(|key| format!("key-{key}"))
    }

    pub fn message(self, queue: &str, number: usize, body: &Bytes) -> Message {
        let mut message = Message::new(queue, body.clone());
        message.key = self.key(number);
        message
    }
}

/// Times `work`, which deals with `count` messages.
async fn rate(count: usize, work: impl Future<Output = Result<()>>) -> Result<Measure> {
    // This resets the process's record of its peak memory.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let started = Instant::now();
    work.await?;
    Ok(Measure { value: count as f64 / started.elapsed().as_secs_f64(), limit: None, peak_mib: peak_mib("self")? })
}

fn peak_mib(process: impl fmt::Display) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak memory")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

impl fmt::Display for Handling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["from Rust", "by the SQL function", "with sqlx", "one insert by hand, not ackord"][*self as usize])
    }
}
