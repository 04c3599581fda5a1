//! Checks the server, and brings the schema up to date.

use crate::call::{Call, Columns, only};
use crate::database::{Database, Session, state};
use ackord_core::Error;

/// Each one ends with `ackord.store.version` at its number, counted from 1.
pub(crate) const MIGRATIONS: &[&str] = &[concat!(
    include_str!("../sql/1/tables.sql"),
    "\n",
    include_str!("../sql/1/append.sql"),
    "\n",
    include_str!("../sql/1/envelope.sql"),
    "\n",
    include_str!("../sql/1/enqueue.sql"),
    "\n",
    include_str!("../sql/1/keys.sql"),
    "\n",
    include_str!("../sql/1/claim.sql"),
    "\n",
    include_str!("../sql/1/settle.sql"),
    "\n",
    include_str!("../sql/1/prune.sql"),
    "\n",
    include_str!("../sql/1/peek.sql"),
    "\n",
    include_str!("../sql/1/plans.sql"),
)];

const SERVER: &str = "SELECT current_setting('server_version_num')::integer, current_setting('server_encoding')";
/// Unlike `to_regclass`, this reads no cache, so it sees what the process that held the lock has just made.
const HAS_SCHEMA: &str = "SELECT FROM pg_tables WHERE schemaname = 'ackord' AND tablename = 'store'";
const SCHEMA: &str = "SELECT identity, version::bigint, needs::bigint FROM ackord.store";
/// `ackord.lock_class(0)`, which may not exist yet.
const LOCK: &str = "SELECT pg_advisory_xact_lock(1633905408, 0)";
/// Has the server notice, while it runs a query, that the client has hung up.
pub(crate) const CHECK_CLIENT: &str = "SET LOCAL client_connection_check_interval = '200ms'";

struct Schema {
    identity: String,
    version: usize,
}

/// Returns the store's identity. With a current schema it only reads, and waits for no lock.
pub(crate) async fn prepare(database: &Database, may_migrate: bool) -> Result<String, Error> {
    let session = database.begin().await?;
    check_server(&session).await?;
    let mut schema = inspect(&session).await?;
    if schema.version < MIGRATIONS.len() {
        if !may_migrate {
            return Err(Error::NotSetUp { reason: "the schema `ackord` is missing or out of date".into() });
        }
        session.script(LOCK).await?;
        for migration in MIGRATIONS.iter().skip(inspect(&session).await?.version) {
            session.script(migration).await?;
        }
        schema = inspect(&session).await?;
    }
    session.end("COMMIT").await?;
    Ok(schema.identity)
}

async fn check_server(session: &Session) -> Result<(), Error> {
    let server = only(session.run(Call::new(SERVER, [])).await?)?;
    let (major, encoding) = (server.at::<i32>(0)? / 10_000, server.at::<&str>(1)?);
    if major < 15 {
        Err(Error::config(format!("ackord needs PostgreSQL 15 or later, and the server is version {major}")))
    } else if encoding != "UTF8" {
        // Any other would refuse some delivery's text, and so stall its queue.
        Err(Error::config(format!("ackord needs a database whose encoding is UTF8, and this one has {encoding}")))
    } else {
        Ok(())
    }
}

async fn inspect(session: &Session) -> Result<Schema, Error> {
    if session.run(Call::new(HAS_SCHEMA, [])).await?.is_empty() {
        return Ok(Schema { identity: String::new(), version: 0 });
    }
    let row = only(session.run(Call::new(SCHEMA, [])).await?)?;
    let (needs, known) = (row.count(2)?, MIGRATIONS.len() as u64);
    if needs > known {
        return Err(Error::config(format!(
            "the schema `ackord` needs migration {needs}, and this release knows only {known}; upgrade ackord"
        )));
    }
    Ok(Schema { identity: row.at(0)?, version: row.count(1)? as usize })
}

/// Whether the server takes [`CHECK_CLIENT`]. On Windows it does not.
pub(crate) async fn can_check_client(database: &Database) -> Result<bool, Error> {
    match database.run(Call::new(CHECK_CLIENT, [])).await {
        Err(error) if state(&error) == Some("22023") => Ok(false),
        outcome => outcome.map(|_| true),
    }
}
