//! Connections that only read. In WAL mode they never wait for a writer.

use crate::fault::{Result, blocking};
use crate::file;
use ackord_core::Error;
use parking_lot::Mutex;
use rusqlite::Connection;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

const CONNECTIONS: usize = 4;
const QUEUE_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Readers {
    path: Arc<Path>,
    turns: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Readers {
    pub fn new(path: Arc<Path>) -> Self {
        Self { path, turns: Arc::new(Semaphore::new(CONNECTIONS)), idle: Arc::default() }
    }

    /// Runs `work` on one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> std::result::Result<T, Error> {
        let Ok(Ok(turn)) = tokio::time::timeout(QUEUE_LIMIT, self.turns.clone().acquire_owned()).await else {
            return Err(Error::unavailable("every connection that reads the SQLite store is in use"));
        };
        let (path, idle) = (self.path.clone(), self.idle.clone());
        blocking(move || {
            let _turn = turn;
            let spare = idle.lock().pop();
            let db = spare.map_or_else(|| file::for_reading(&path), Ok)?;
            file::run(&db, "BEGIN")?;
            let value = work(&db)?;
            file::run(&db, "COMMIT")?;
            idle.lock().push(db);
            Ok(value)
        })
        .await
    }
}
