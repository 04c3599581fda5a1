//! The connection that listens for notifications. It is only a short cut: workers also poll.

use crate::call::Call;
use crate::connector::Connector;
use crate::database::{CONNECT_DEADLINE, Database, answer, within};
use crate::error::DriverError;
use crate::watch::Watches;
use ackord_core::Error;
use deadpool_postgres::ClientWrapper;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_secs(1);
/// Behind a pooler the probe will fail again, and each try may leave one of its sessions listening.
const AFTER_SILENCE: Duration = Duration::from_secs(600);

/// Starts with the first worker that waits, and stops when dropped.
pub(crate) struct Listener {
    ear: Ear,
    task: OnceLock<AbortHandle>,
}

#[derive(Clone)]
struct Ear {
    connector: Connector,
    database: Database,
    watches: Arc<Watches>,
}

impl Listener {
    pub fn new(connector: Connector, database: Database, watches: Arc<Watches>) -> Self {
        Self { ear: Ear { connector, database, watches }, task: OnceLock::new() }
    }

    pub fn start(&self) {
        self.task.get_or_init(|| tokio::spawn(self.ear.clone().run()).abort_handle());
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.get().into_iter().for_each(AbortHandle::abort);
    }
}

impl Ear {
    async fn run(self) {
        loop {
            let pause = self.listen().await.unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot listen for PostgreSQL notifications");
                AFTER_ERROR
            });
            self.watches.set_hearing(false);
            sleep(pause).await;
        }
    }

    /// Listens until the connection ends, and returns how long to wait before the next.
    async fn listen(&self) -> Result<Duration, Error> {
        let (watches, (echo, mut echoes)) = (self.watches.clone(), mpsc::channel(1));
        let opening = self.connector.open(move |mailbox| match mailbox {
            "" => _ = echo.try_send(()),
            _ => watches.ring_named(mailbox),
        });
        let (client, task) = within(CONNECT_DEADLINE, opening).await?.map_err(DriverError::into_error)?;
        let client = ClientWrapper::new(client, task);
        answer(client.batch_execute("LISTEN ackord")).await?;

        // A pooler in transaction mode takes LISTEN without complaint, and then passes nothing on.
        while echoes.try_recv().is_ok() {}
        self.database.run(Call::new("NOTIFY ackord", [])).await?;
        if timeout(PROBE_DEADLINE, echoes.recv()).await.is_err() {
            tracing::info!("PostgreSQL notifications do not arrive, as behind a pooler, so idle workers will poll");
            answer(client.batch_execute("UNLISTEN ackord")).await?;
            return Ok(AFTER_SILENCE);
        }
        self.watches.set_hearing(true);
        // The sender is dropped with the connection.
        while echoes.recv().await.is_some() {}
        Ok(AFTER_ERROR)
    }
}
