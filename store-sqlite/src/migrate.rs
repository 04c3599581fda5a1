//! Opening a file: its journal mode and its schema.

use crate::fault::{Fault, Result, is_outage};
use crate::file::{self, Patience};
use ackord_core::Error;
use rusqlite::{Connection, ErrorCode};
use std::path::Path;

/// Each records itself in `ackord_migrations`, so that the printed schema is complete.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/0001.sql")];
const KNOWN: u32 = MIGRATIONS.len() as u32;

const HAS_SCHEMA: &str = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'ackord_migrations')";
const VERSION: &str = "SELECT coalesce(max(version), 0), coalesce(max(needs), 0) FROM ackord_migrations";
const IDENTITY: &str = "SELECT identity FROM ackord_store";

pub(crate) fn schema() -> String {
    format!("PRAGMA journal_mode = WAL;\nBEGIN IMMEDIATE;\n\n{}\nCOMMIT;\n", MIGRATIONS.join("\n"))
}

/// Opens the file and, if allowed, brings it up to date. Returns a connection for writing, and the store's identity.
pub(crate) fn prepare(path: &Path, migrate: bool, patience: &Patience) -> Result<(Connection, String)> {
    let explain = |error| explain(path, migrate, error);
    let db = file::for_writing(path, migrate, patience).map_err(explain)?;
    file::plan_once(&db).map_err(explain)?;
    let mode: String =
        patience.insist(|| db.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))).map_err(explain)?;
    if mode != "wal" {
        return Err(Error::config(format!("{path:?} cannot use SQLite's WAL mode; put it on a local disk")).into());
    }
    let (version, needs) = patience.insist(|| version(&db)).map_err(explain)?;
    if needs > KNOWN {
        return Err(Error::config(format!(
            "the schema of {path:?} is version {version}, which is incompatible with this release's {KNOWN}; \
             upgrade ackord"
        ))
        .into());
    }
    if version < KNOWN {
        if !migrate {
            let reason = format!("the schema of {path:?} is version {version}, this release needs {KNOWN}");
            return Err(Error::NotSetUp { reason }.into());
        }
        upgrade(&db, patience).map_err(explain)?;
    }
    let identity = patience.insist(|| db.query_row(IDENTITY, [], |row| row.get(0))).map_err(explain)?;
    Ok((db, identity))
}

fn version(db: &Connection) -> rusqlite::Result<(u32, u32)> {
    if !db.query_row(HAS_SCHEMA, [], |row| row.get::<_, bool>(0))? {
        return Ok((0, 0));
    }
    db.query_row(VERSION, [], |row| row.try_into())
}

/// On an error the caller drops the connection, which rolls back.
fn upgrade(db: &Connection, patience: &Patience) -> rusqlite::Result<()> {
    patience.begin(db)?;
    // Another process may have done it while this one waited for the lock.
    let (done, _) = version(db)?;
    MIGRATIONS.iter().skip(done as usize).try_for_each(|sql| db.execute_batch(sql))?;
    db.execute_batch("COMMIT")
}

fn explain(path: &Path, migrate: bool, error: rusqlite::Error) -> Fault {
    let general = format!("cannot open the SQLite store {path:?}");
    let kind = match (error.sqlite_error_code(), path.parent()) {
        (Some(ErrorCode::CannotOpen), Some(folder)) if !folder.is_dir() => {
            return Error::config(format!("{general}: the folder {folder:?} does not exist")).into();
        }
        (Some(ErrorCode::CannotOpen), _) if path.is_dir() => {
            return Error::config(format!("{general}: it is a folder")).into();
        }
        (Some(ErrorCode::CannotOpen), _) if !migrate && !path.exists() => {
            return Error::NotSetUp { reason: format!("{general}: it does not exist") }.into();
        }
        (Some(ErrorCode::CannotOpen), _) if !path.exists() => {
            Error::config(format!("{general}: it does not exist, and may not be created"))
        }
        (
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt),
            _,
        ) => Error::config(general),
        _ if is_outage(&error) => Error::unavailable(general),
        _ => Error::config(general),
    };
    kind.because(error).into()
}
