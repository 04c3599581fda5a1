//! The store itself: opening it, and what it is made of.

use crate::clock::Micros;
use crate::fault::{self, Fault, blocking};
use crate::file::{self, GENEROUS, Patience};
use crate::migrate;
use crate::readers::Readers;
use crate::runner::Runners;
use crate::watcher::Watcher;
use crate::writer::Writer;
use ackord_core::Error;
use rusqlite::Connection;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// An outbox and any number of inboxes in one SQLite file, which any number of processes on one machine may share.
///
/// Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct SqliteStore(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub path: Arc<Path>,
    /// The path as SQLite spells it, with links resolved.
    pub name: Option<String>,
    pub identity: String,
    pub writer: Writer,
    /// For the engine's short reads, which must not queue behind an operator's search.
    pub probes: Readers,
    pub reports: Readers,
    pub runners: Runners,
    pub watcher: Watcher,
}

impl SqliteStore {
    /// Opens the file, creating it if need be, puts it in WAL mode, and brings ackord's tables up to date.
    ///
    /// # Errors
    /// [`Error::Config`] if the folder is missing, the file is not a database, or its schema is too new.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::start(path.as_ref(), true).await
    }

    /// Opens `sqlite://PATH`, like [`open`](Self::open). The path is taken as it is written, up to any `?`.
    ///
    /// With `?migrate=false` it creates nothing, and refuses a file whose tables are missing or out of date.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        let rest = url.as_ref().strip_prefix("sqlite://");
        let rest = rest.ok_or_else(|| Error::config("a SQLite store's URL has the form sqlite://PATH"))?;
        let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
        let mut migrate = true;
        for option in options.split('&').filter(|option| !option.is_empty()) {
            migrate = match option.split_once('=').unwrap_or((option, "")) {
                ("migrate", value) => {
                    value.parse().map_err(|_| Error::config("the option \"migrate\" is either true or false"))?
                }
                (name, _) => {
                    return Err(Error::config(format!(
                        "{name:?} is not an option of a SQLite store's URL; the only one is \"migrate\""
                    )));
                }
            };
        }
        Self::start(Path::new(path), migrate).await
    }

    /// The SQL that sets up a new file, for those who run their migrations themselves.
    pub fn schema() -> String {
        migrate::schema()
    }

    /// Opens a connection to the same file, for the application's own transactions.
    ///
    /// Its commits survive a power cut, its transactions are `IMMEDIATE`, and it waits up to ten minutes for the write
    /// lock. Like any rusqlite connection it blocks, so use it off the async runtime.
    pub fn connection(&self) -> Result<Connection, Error> {
        Ok(file::for_application(&self.0.path).map_err(Fault::from)?)
    }

    async fn start(path: &Path, migrate: bool) -> Result<Self, Error> {
        if path.as_os_str().is_empty() || path == Path::new(":memory:") {
            return Err(Error::config("a SQLite store needs the path of a file, as in sqlite://ackord.db"));
        }
        // Connections are opened later too, when the working directory may be another.
        let path: Arc<Path> = std::path::absolute(path)
            .map_err(|error| Error::config(format!("cannot resolve the path {path:?}")).because(error))?
            .into();
        let (patience, _caller) = Patience::new(GENEROUS);
        blocking(move || {
            let (db, identity) = migrate::prepare(&path, migrate, &patience)?;
            Ok(Self(Arc::new(Shared {
                name: db.path().map(Into::into),
                identity,
                writer: Writer::new(db),
                probes: Readers::new(path.clone()),
                reports: Readers::new(path.clone()),
                runners: Runners::default(),
                watcher: Watcher::start(file::for_reading(&path)?)?,
                path,
            })))
        })
        .await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(&Connection, Micros) -> fault::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let value = self.0.writer.write(limit, work).await?;
        self.0.watcher.hurry();
        Ok(value)
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.0.path).finish_non_exhaustive()
    }
}
