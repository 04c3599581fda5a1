//! Pools of connections, and the kind of connection that handlers get.

use crate::connector::Connector;
use crate::database::within;
use crate::error::DriverError;
use crate::guarded::Guarded;
use ackord_core::Error;
use deadpool::managed::{self, Manager, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use deadpool_postgres::{ClientWrapper, Transaction};
use self_cell::{MutBorrow, self_cell};
use std::time::Duration;

pub(crate) struct Pool<M: Manager>(managed::Pool<M>);

impl<M: Manager<Error = tokio_postgres::Error>> Pool<M> {
    pub fn new(manager: M, connections: usize) -> Result<Self, Error> {
        // The session that was used last has the warmest caches.
        let pool = managed::Pool::builder(manager).max_size(connections).queue_mode(QueueMode::Lifo).build();
        pool.map(Self).map_err(|error| Error::config("cannot make a connection pool").because(error))
    }

    pub fn capacity(&self) -> usize {
        self.0.status().max_size
    }

    pub async fn get(&self, patience: Duration) -> Result<Guarded<Object<M>>, Error> {
        match within(patience, self.0.get()).await? {
            Ok(connection) => Ok(Guarded::new(connection, |connection| drop(Object::take(connection)))),
            Err(PoolError::Backend(error)) => Err(error.into_error()),
            Err(other) => Err(Error::unavailable("no connection to PostgreSQL").because(other)),
        }
    }
}

impl<M: Manager> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

self_cell!(
    /// A connection with a [`Transaction`] that stands for whichever transaction is open on it.
    ///
    /// The driver's own can be begun only by a statement that does nothing else, and ended only when no other
    /// statement is under way. Keeping one, and sending `BEGIN` and `COMMIT` through it, saves both exchanges.
    pub(crate) struct ForHandlers {
        owner: MutBorrow<ClientWrapper>,
        #[covariant, async_builder]
        dependent: Transaction,
    }
);

pub(crate) struct HandlerConnector(pub Connector);

impl Manager for HandlerConnector {
    type Type = ForHandlers;
    type Error = tokio_postgres::Error;

    async fn create(&self) -> Result<ForHandlers, Self::Error> {
        async fn ended(client: &MutBorrow<ClientWrapper>) -> Result<Transaction<'_>, tokio_postgres::Error> {
            let tx = client.borrow_mut().transaction().await?;
            tx.batch_execute("ROLLBACK").await.map(|()| tx)
        }
        let (client, task) = self.0.open(|_| ()).await?;
        ForHandlers::try_new(MutBorrow::new(ClientWrapper::new(client, task)), ended).await
    }

    async fn recycle(&self, connection: &mut ForHandlers, _: &Metrics) -> RecycleResult<Self::Error> {
        let is_closed = connection.borrow_dependent().client().is_closed();
        if is_closed { Err(RecycleError::message("the connection is closed")) } else { Ok(()) }
    }
}
