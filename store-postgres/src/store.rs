use crate::connector::Connector;
use crate::database::Database;
use crate::listener::Listener;
use crate::pool::{HandlerConnector, Pool};
use crate::settings::Settings;
use crate::watch::Watches;
use crate::{append, claim, migrate, prune, settle};
use ackord_core::broker::Limit;
use ackord_core::store::{Arrival, Change, Claimed, DedupStore, MailboxStore, Prune, Stored, Token};
use ackord_core::{Error, Mailbox, Message, async_trait};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// An outbox and inboxes in the schema `ackord` of a PostgreSQL database. Clones share their connections.
#[derive(Clone)]
pub struct PostgresStore {
    pub(crate) inner: Arc<Inner>,
}

pub(crate) struct Inner {
    pub database: Database,
    /// Apart from the rest, so that leases are renewed however many handlers run.
    pub for_handlers: Pool<HandlerConnector>,
    pub identity: String,
    pub can_check_client: bool,
    pub watches: Arc<Watches>,
    listener: Option<Listener>,
}

impl PostgresStore {
    /// Connects to a `postgres://` or `postgresql://` URL, and brings the schema up to date.
    ///
    /// The URL takes the parameters of [`tokio_postgres::Config`], and these:
    ///
    /// | Parameter | Default | |
    /// |---|---|---|
    /// | `migrate` | `true` | Whether to change the schema. If not, one that is out of date is an error. |
    /// | `connections` | 8 | The most connections for the store's own work. |
    /// | `handler_connections` | 16 | The most connections for handlers. |
    /// | `listen` | `true` | Whether to use `LISTEN` and `NOTIFY`. If not, idle workers poll. |
    /// | `sslmode` | `disable` | With TLS, which needs the feature `tls`, the server is always verified in full. |
    /// | `sslrootcert`, `sslcert`, `sslkey` | | PEM files. Any of them makes the default `sslmode` `require`. |
    ///
    /// # Errors
    ///
    /// [`Error::Unavailable`] if the server cannot be reached, and [`Error::Config`] if it refuses.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let settings = Settings::parse(url)?;
        let connector = Connector::new(&settings)?;
        let database = Database::new(&connector, settings.connections)?;
        let watches = Arc::<Watches>::default();
        let inner = Inner {
            identity: migrate::prepare(&database, settings.migrate).await?,
            can_check_client: migrate::can_check_client(&database).await?,
            for_handlers: Pool::new(HandlerConnector(connector.clone()), settings.handler_connections)?,
            listener: settings.listen.then(|| Listener::new(connector, database.clone(), watches.clone())),
            database,
            watches,
        };
        Ok(Self { inner: Arc::new(inner) })
    }

    /// The SQL that creates the schema, for those who migrate with their own tool. Run it in one transaction.
    pub fn schema() -> String {
        migrate::MIGRATIONS.join("\n")
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("identity", &self.inner.identity).finish_non_exhaustive()
    }
}

#[async_trait]
impl DedupStore for PostgresStore {
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error> {
        let stored = append::store(&self.inner.database, mailbox, arrivals, lease).await?;
        if stored.iter().any(|stored| matches!(stored, Stored::New(entry) if !entry.leased)) {
            self.inner.watches.ring(mailbox);
        }
        Ok(stored)
    }
}

#[async_trait]
impl MailboxStore for PostgresStore {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        append::submit(&self.inner.database, messages).await?;
        self.inner.watches.ring(&Mailbox::Outbox);
        Ok(())
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        claim::claim(&self.inner.database, &self.inner.watches.of(mailbox), limit, lease).await
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        settle::renew(&self.inner.database, mailbox, tokens, lease).await
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        let (applied, stirred) = settle::settle(&self.inner.database, mailbox, changes).await?;
        self.inner.watches.ring_after(mailbox, stirred, changes);
        Ok(applied)
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        self.inner.listener.iter().for_each(Listener::start);
        self.inner.watches.wait(&self.inner.database, mailbox).await
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        prune::prune(&self.inner.database, mailbox, what, age, limit).await
    }
}
