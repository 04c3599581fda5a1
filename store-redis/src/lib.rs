//! The Redis store of ackord: an outbox and inboxes on Redis 7 or later. See [`RedisStore`].

mod address;
mod admin;
mod arguments;
mod coordinator;
mod errors;
mod link;
mod record;
mod script;
mod server;
mod transport;
mod work;

use ackord_core::{Error, Mailbox};
use address::Address;
use link::{Link, Purpose};
use script::Script;
use std::fmt;
use std::sync::Arc;
use tokio::sync::broadcast;

/// A store on one Redis server. Clones share its connections, and any number of processes may share the server.
///
/// Send with [`submit`](ackord_core::store::MailboxStore::submit):
///
/// ```no_run
/// # use ackord_core::{Error, Message, store::MailboxStore};
/// # use ackord_store_redis::RedisStore;
/// # async fn send() -> Result<(), Error> {
/// let store = RedisStore::connect("redis://localhost").await?;
/// store.submit(&[Message::new("order.placed", "17")]).await?;
/// # Ok(()) }
/// ```
///
/// Redis cannot join a business transaction, so there is no way to enqueue in one:
///
/// ```compile_fail,E0599
/// let _ = ackord_store_redis::RedisStore::enqueue;
/// ```
///
/// and there are no transactional handlers:
///
/// ```compile_fail,E0599
/// let _ = ackord_store_redis::RedisStore::transactional;
/// ```
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    prefix: String,
    identity: String,
    commands: Link,
    /// Apart from `commands`, because Redis cuts off a subscriber whose replies are large.
    listener: Link,
    /// The name of a mailbox that may have new work; `None` when announcements may have been missed.
    wakes: broadcast::Sender<Option<String>>,
}

impl RedisStore {
    /// Connects to `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, or to `rediss://…` with the feature `tls`, and
    /// makes the store if it is missing. A lost connection is made again by the next call.
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `prefix` | What every key starts with. The default is `ackord`. |
    /// | `cacertfile` | The only authorities to trust. The default is the system's. |
    /// | `certfile`, `keyfile` | The client's certificate and key. |
    /// | `assume_fsync=true` | Vouches for `appendfsync always` on a server that forbids `CONFIG GET`. |
    ///
    /// # Errors
    ///
    /// [`Error::Config`] for a bad URL, password or certificate, and for a server that could lose messages: it needs
    /// `maxmemory-policy noeviction`, `appendonly yes` and `appendfsync always`, and must not be a cluster.
    /// [`Error::Unavailable`] for a server that is out of reach.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let address = Arc::new(Address::parse(url)?);
        let wakes = broadcast::Sender::new(256);
        let commands = Link::new(address.clone(), Purpose::Commands);
        let listener = Link::new(address.clone(), Purpose::Listen(wakes.clone()));
        let identity = commands.identity().await?;
        Ok(Self(Arc::new(Shared { prefix: address.prefix.clone(), identity, commands, listener, wakes })))
    }

    fn call(&self, script: &'static Script, mailbox: Option<&Mailbox>) -> script::Call {
        script.call(&self.0.prefix, mailbox)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("prefix", &self.0.prefix).finish_non_exhaustive()
    }
}
