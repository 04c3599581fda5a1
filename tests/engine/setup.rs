//! Which backends a test runs on.

use crate::lab::Lab;
use futures::future::LocalBoxFuture;
use libtest_mimic::Trial;
use std::time::Duration;
use {Db::*, Wire::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Local,
    Lapin,
    Amqprs,
    Nats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Db {
    /// On paused time, where timing is exact.
    Memory,
    Sqlite,
    Postgres,
    Redis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup(pub Wire, pub Db);

pub const PAUSED: [Setup; 1] = [Setup(Local, Memory)];
pub const SQLITE: [Setup; 1] = [Setup(Local, Sqlite)];
pub const POSTGRES: [Setup; 1] = [Setup(Local, Postgres)];
pub const SQL_STORES: [Setup; 2] = [Setup(Local, Sqlite), Setup(Local, Postgres)];
pub const STORES: [Setup; 4] =
    [Setup(Local, Sqlite), Setup(Local, Postgres), Setup(Local, Redis), Setup(Local, Memory)];
pub const AMQP_CLIENTS: [Setup; 2] = [Setup(Lapin, Sqlite), Setup(Amqprs, Sqlite)];
pub const BROKERS: [Setup; 3] = [Setup(Lapin, Sqlite), Setup(Amqprs, Sqlite), Setup(Nats, Sqlite)];
/// Each real broker and each real store once.
pub const SERVERS: [Setup; 3] = [Setup(Lapin, Sqlite), Setup(Amqprs, Postgres), Setup(Nats, Redis)];
/// Each broker and each store once.
pub const BACKENDS: [Setup; 4] = [SERVERS[0], SERVERS[1], SERVERS[2], PAUSED[0]];

pub fn all_pairs() -> Vec<Setup> {
    [Lapin, Amqprs, Nats].into_iter().flat_map(|wire| [Sqlite, Postgres, Redis].map(|db| Setup(wire, db))).collect()
}

impl Setup {
    pub fn trial(self, name: &str, test: fn(Lab) -> LocalBoxFuture<'static, ()>) -> Trial {
        let Self(wire, db) = self;
        Trial::test(format!("{name}::{wire:?}_{db:?}").to_lowercase(), move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            if db == Memory {
                runtime.start_paused(true);
            } else {
                runtime = tokio::runtime::Builder::new_multi_thread();
                runtime.worker_threads(2);
            }
            let limit = Duration::from_secs(if db == Memory { 100_000 } else { 900 });
            runtime.enable_all().build()?.block_on(async {
                // The folder outlives the test, whichever parts of the lab that drops.
                let folder = tempfile::tempdir()?;
                Ok(tokio::time::timeout(limit, test(Lab::new(self, folder.path()).await)).await?)
            })
        })
    }
}
