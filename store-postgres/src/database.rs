//! The deadlines and transactions around the store's own statements.

use crate::call::{Call, only};
use crate::connector::Connector;
use crate::error::DriverError;
use crate::guarded::Guarded;
use crate::pool::Pool;
use ackord_core::Error;
use deadpool_postgres::{Manager, ManagerConfig, Object};
use futures::future::join3;
use std::time::Duration;
use tokio::time::Instant;
use tokio_postgres::Row;

pub(crate) const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// A little over the `statement_timeout` below, so that a server which answers at all says why it gave up.
const DEADLINE: Duration = Duration::from_secs(25);
/// A call that is cancelled after this long may have a dead connection, which must not be used again.
const SUSPICIOUS: Duration = Duration::from_secs(1);
/// How often a call is made in all when it loses a race to another.
const TRIES: usize = 8;

/// The functions need a fresh snapshot for each statement, whatever the database's default. The time-outs free the
/// locks of a client that has frozen. All is local to the transaction, so nothing stays in a pooler's session.
///
/// A broker is acked after the commit, so the commit must be flushed. A claim's flush also covers the application's
/// earlier commit of the message. The setting is read each time, as a reload or a pooler can change it at any moment.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '20s'; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL tcp_user_timeout = '10s'; SET LOCAL jit = off; \
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub(crate) struct Database(Pool<Manager>);

impl Database {
    pub fn new(connector: &Connector, connections: usize) -> Result<Self, Error> {
        let manager = Manager::from_connect(connector.config.clone(), connector.clone(), ManagerConfig::default());
        Pool::new(manager, connections).map(Self)
    }

    /// Runs one call in a transaction of its own, in one round trip.
    pub async fn run(&self, call: Call<'_>) -> Result<Vec<Row>, Error> {
        until_unraced(|| async {
            let mut session = self.0.get(CONNECT_DEADLINE).await?;
            // All three are queued at the first poll, so the transaction ends even if this future is dropped.
            session.trusted_until = Some(Instant::now() + SUSPICIOUS);
            let client = &session;
            let all = join3(client.batch_execute(BEGIN), call.send(client), client.batch_execute("COMMIT"));
            let rows = answer(async {
                let (begun, rows, committed) = all.await;
                begun.and(rows).and_then(|rows| committed.map(|()| rows))
            })
            .await;
            // After a failover, only a new connection finds the new primary.
            (session.is_clean, session.trusted_until) = (rows.is_ok(), None);
            rows
        })
        .await
    }

    /// The same, for a call that returns one row.
    pub async fn one(&self, call: Call<'_>) -> Result<Row, Error> {
        only(self.run(call).await?)
    }

    /// Starts a transaction of several calls. It is rolled back if the session is dropped.
    pub async fn begin(&self) -> Result<Session, Error> {
        let session = self.0.get(CONNECT_DEADLINE).await?;
        session.script(BEGIN).await?;
        Ok(session)
    }
}

/// A pooled connection that is closed when dropped, unless it is known to be outside any transaction.
pub(crate) type Session = Guarded<Object>;

impl Session {
    pub async fn run(&self, call: Call<'_>) -> Result<Vec<Row>, Error> {
        answer(call.send(self)).await
    }

    pub async fn script(&self, sql: &str) -> Result<(), Error> {
        answer(self.batch_execute(sql)).await
    }

    /// Ends the transaction with COMMIT or ROLLBACK.
    pub async fn end(mut self, sql: &str) -> Result<(), Error> {
        self.script(sql).await?;
        self.is_clean = true;
        Ok(())
    }
}

/// Repeats a transaction that was rolled back because another added the same id first, or deadlocked with it.
pub(crate) async fn until_unraced<T, F>(transaction: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    for _ in 0..TRIES {
        match transaction().await {
            Err(error) if matches!(state(&error), Some("23505" | "40P01")) => {}
            outcome => return outcome,
        }
    }
    Err(Error::unavailable("PostgreSQL is busy: other transactions keep writing the same messages"))
}

/// The SQLSTATE behind an error.
pub(crate) fn state(error: &Error) -> Option<&str> {
    std::error::Error::source(error)?.downcast_ref::<tokio_postgres::Error>()?.state()
}

/// Waits for the answer to one statement.
pub(crate) async fn answer<T>(call: impl Future<Output = Result<T, impl DriverError>>) -> Result<T, Error> {
    within(DEADLINE, call).await?.map_err(DriverError::into_error)
}

pub(crate) async fn within<T>(deadline: Duration, future: impl Future<Output = T>) -> Result<T, Error> {
    let late = |_| Error::unavailable(format!("PostgreSQL gave no connection or no answer within {deadline:?}"));
    tokio::time::timeout(deadline, future).await.map_err(late)
}
