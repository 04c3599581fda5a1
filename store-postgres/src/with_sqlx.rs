//! Enqueueing and handlers on the application's own sqlx connections.

use crate::call::{Arg, Call};
use crate::database::{answer, within};
use crate::enqueue::{Driver, Held};
use crate::error::{DriverError, is_broken};
use crate::guarded::Guarded;
use crate::handler::{Arguments, Attempt, ENDING, Style, blame, is_reusable, patience};
use crate::{PostgresHandler, PostgresStore, SendFn, settle};
use ackord_core::handler::{Handled, Input, Job};
use ackord_core::message::Parts;
use ackord_core::{Error, Failure, Message, async_trait};
use futures::future::BoxFuture;
use sqlx::postgres::{PgArguments, PgDatabaseError, PgSeverity};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection, PgPool, PgTransaction, Postgres, Row};

/// Makes handlers whose transactions come from the application's pool. [`PostgresStore::sqlx`] returns it.
#[derive(Clone, Debug)]
pub struct SqlxHandlers {
    store: PostgresStore,
    pool: PgPool,
}

impl PostgresStore {
    /// Handlers that run on `pool`, which must lead to the store's database.
    ///
    /// ```no_run
    /// # use ackord_core::{Failure, Message};
    /// # fn example(store: ackord_store_postgres::PostgresStore, pool: sqlx::PgPool) {
    /// let handler = store.sqlx(pool).transactional(async |order: Message, tx: &mut sqlx::PgConnection| {
    ///     sqlx::query("INSERT INTO dispatches (order_id) VALUES ($1)").bind(order.key).execute(tx).await?;
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub fn sqlx(&self, pool: PgPool) -> SqlxHandlers {
        SqlxHandlers { store: self.clone(), pool }
    }
}

impl SqlxHandlers {
    /// As [`PostgresStore::transactional`].
    pub fn transactional<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(I, &mut PgConnection) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<I, &'a mut PgConnection>,
    {
        self.handler(Style::<I>::EACH, function)
    }

    /// As [`PostgresStore::shared`].
    pub fn shared<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(I, &mut PgConnection) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<I, &'a mut PgConnection>,
    {
        self.handler(Style::<I>::SHARED, function)
    }

    /// As [`PostgresStore::batch`].
    pub fn batch<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(Vec<I>, &mut PgConnection) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a> SendFn<Vec<I>, &'a mut PgConnection>,
    {
        self.handler(Style::<Vec<I>>::BATCH, function)
    }

    fn handler<A: Send + 'static, F>(&self, style: Style<A>, function: F) -> PostgresHandler
    where
        F: for<'a> SendFn<A, &'a mut PgConnection> + Clone + Send + Sync + 'static,
    {
        let function: Box<Function<A>> = Box::new(move |argument, tx| Box::pin(function.clone()(argument, tx)));
        // One connection is left for the rest of the application.
        let shape = style.shape((self.pool.options().get_max_connections() as usize).saturating_sub(1).max(1));
        PostgresHandler::new(
            &self.store,
            shape,
            OnPool { pool: self.pool.clone(), arguments: style.arguments, function },
        )
    }
}

type Function<A> = dyn for<'a> Fn(A, &'a mut PgConnection) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

struct OnPool<A> {
    pool: PgPool,
    arguments: Arguments<A>,
    function: Box<Function<A>>,
}

impl<A> OnPool<A> {
    async fn attempt(
        &self,
        store: &PostgresStore,
        job: &Job<'_>,
        arguments: Vec<A>,
        mut tx: PgTransaction<'_>,
    ) -> Result<Handled, Failure> {
        for argument in arguments {
            if let Err(failure) = (self.function)(argument, &mut tx).await {
                return Err(blame(failure, matches!(within(ENDING, tx.rollback()).await, Ok(Ok(())))));
            }
        }
        let ending = async {
            query(settle::call(job.mailbox, job.done, true)).execute(&mut *tx).await?;
            tx.commit().await
        };
        store.conclude(job, within(ENDING, ending).await?)
    }
}

#[async_trait]
impl<A: Send + 'static> Attempt for OnPool<A> {
    async fn run(&self, store: &PostgresStore, job: Job<'_>) -> Result<Handled, Failure> {
        let arguments = (self.arguments)(&job)?;
        let connection = within(patience(&job), self.pool.acquire()).await?.map_err(Failure::unavailable)?;
        let mut connection = Guarded::new(connection, |connection| drop(connection.detach()));
        let begin = AssertSqlSafe(store.begin(&job));
        let tx = within(patience(&job) / 2, connection.begin_with(begin)).await?.map_err(Failure::unavailable)?;
        let outcome = self.attempt(store, &job, arguments, tx).await;
        connection.is_clean = is_reusable(&outcome);
        outcome
    }
}

impl Driver for &mut PgConnection {
    async fn ask(&mut self, call: Call<'_>) -> Result<bool, Error> {
        answer(query(call).try_map(|row| row.try_get(0)).fetch_one(&mut **self)).await
    }

    async fn held(&mut self, call: Call<'_>) -> Result<Option<Held>, Error> {
        type Columns = (String, String, Option<String>, Option<String>, Option<Vec<u8>>);
        let found = answer(query(call).try_map(|row| Columns::from_row(&row)).fetch_optional(&mut **self)).await?;
        Ok(found.map(|(id, topic, key, envelope, body)| {
            let has_body = body.is_some();
            let parts = Parts { id, topic, key, envelope: envelope.as_deref(), body: body.unwrap_or_default().into() };
            Held { message: Message::from_parts(parts).0, has_body }
        }))
    }
}

/// The statement is prepared by name only if the pool caches statements, as the application's own are.
fn query(call: Call<'_>) -> Query<'static, Postgres, PgArguments> {
    call.args.into_iter().fold(sqlx::query(call.sql), |query, arg| match arg {
        Arg::Bool(value) => query.bind(value),
        Arg::Int(value) => query.bind(value),
        Arg::Text(value) => query.bind(value.as_deref()),
        Arg::Blob(value) => query.bind(value),
        Arg::Bools(values) => query.bind(values),
        Arg::Ints(values) => query.bind(values),
        Arg::Texts(values) => query.bind(values.iter().map(Option::as_deref).collect::<Vec<_>>()),
        Arg::Blobs(values) => query.bind(values),
    })
}

fn from_server(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

impl DriverError for sqlx::Error {
    fn report(&self) -> Option<(&str, &str)> {
        from_server(self).map(|error| (error.code(), error.message()))
    }

    fn is_disconnection(&self) -> bool {
        match self {
            Self::Io(error) => is_broken(error),
            Self::PoolTimedOut | Self::PoolClosed => true,
            _ => from_server(self).is_some_and(|error| error.severity() == PgSeverity::Fatal),
        }
    }
}
