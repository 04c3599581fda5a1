//! Ways to take a store from a player, and to give it back.

use crate::pair::Store;
use crate::stage::Stage;
use ackord::postgres::deadpool_postgres::Object;
use ackord_testkit::Proxy;
use ackord_tests::{Books, Player};
use std::process::Command;

/// A store that still answers, and refuses writes: a full disk on SQLite, and a primary turned replica on the others.
pub enum ReadOnly<'a> {
    Sqlite(u32),
    Postgres(Box<Object>),
    /// The proxy stands for a primary that never answers.
    Redis(&'a Stage, #[expect(dead_code, reason = "it only holds its port")] Proxy),
}

impl<'a> ReadOnly<'a> {
    pub async fn begin(stage: &'a Stage, player: &Player) -> Self {
        match (&stage.books, stage.pair.1) {
            (Books::Postgres(pool), _) => {
                let session = pool.get().await.unwrap();
                set_read_only(&session, true).await;
                Self::Postgres(Box::new(session))
            }
            (_, Store::Sqlite) => {
                limit_file_size(player.process.id(), "0");
                Self::Sqlite(player.process.id())
            }
            _ => {
                let primary = Proxy::to(&stage.role.store);
                primary.refuse(true);
                redis(stage, &["replicaof", "127.0.0.1", &primary.port().to_string()]);
                Self::Redis(stage, primary)
            }
        }
    }

    /// If the player has been killed, its limit has gone with it.
    pub async fn end(self, player: &mut Player) {
        match self {
            Self::Sqlite(_) if player.process.exited().is_some() => {}
            Self::Sqlite(process) => limit_file_size(process, "unlimited"),
            Self::Postgres(session) => set_read_only(&session, false).await,
            Self::Redis(stage, _) => redis(stage, &["replicaof", "no", "one"]),
        }
    }
}

fn limit_file_size(process: u32, limit: &str) {
    let set = Command::new("prlimit").args([format!("--pid={process}"), format!("--fsize={limit}:")]).status();
    assert!(set.unwrap().success());
}

/// Sessions keep the setting that they began with. As in a failover, those that could write are ended; those that
/// cannot stay, and the store must replace them itself.
async fn set_read_only(session: &Object, on: bool) {
    let name: String = session.query_one("SELECT current_database()::text", &[]).await.unwrap().get(0);
    session.batch_execute(&format!("ALTER DATABASE {name} SET default_transaction_read_only = {on}")).await.unwrap();
    if on {
        let others = format!("datname = '{name}' AND backend_type = 'client backend' AND pid <> pg_backend_pid()");
        let end = format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}");
        session.batch_execute(&end).await.unwrap();
    }
}

fn redis(stage: &Stage, command: &[&str]) {
    assert_eq!(stage.server.as_ref().unwrap().ctl(command).trim(), "OK");
}

/// Stands between players and their store. On SQLite, that is the write lock.
pub enum Barrier {
    Proxy(Proxy),
    Lock(Books),
}

impl Barrier {
    /// Affects the players that start after this.
    pub fn new(stage: &mut Stage) -> Self {
        if stage.pair.1 == Store::Sqlite {
            return Self::Lock(Books::open(&stage.role.store).unwrap());
        }
        let proxy = Proxy::to(&stage.role.store);
        stage.role.store = proxy.url();
        Self::Proxy(proxy)
    }

    pub async fn close(&self) {
        match self {
            Self::Proxy(proxy) => {
                proxy.refuse(true);
                proxy.cut();
            }
            Self::Lock(file) => file.execute("BEGIN IMMEDIATE").await.unwrap(),
        }
    }

    pub async fn open(&self) {
        match self {
            Self::Proxy(proxy) => proxy.refuse(false),
            Self::Lock(file) => file.execute("COMMIT").await.unwrap(),
        }
    }
}
