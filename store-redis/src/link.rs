//! A connection that is made again when it breaks, with a deadline on every call.

use crate::address::Address;
use crate::errors::{spoils_connection, translate};
use crate::script::Call;
use crate::server;
use ackord_core::Error;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, ProtocolVersion, PushInfo, PushKind};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{Mutex, broadcast};
use tokio::task::JoinHandle;
use tokio::time::timeout;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Long enough to wait behind other processes' batches, each with its fsync.
pub(crate) const DEADLINE: Duration = Duration::from_secs(20);

pub(crate) enum Purpose {
    /// Runs the store's steps, and checks each server that it connects to.
    Commands,
    /// Subscribes to announcements of work, and passes them on.
    Listen(broadcast::Sender<Option<String>>),
}

pub(crate) struct Link {
    address: Arc<Address>,
    purpose: Purpose,
    identity: OnceLock<String>,
    current: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    client: MultiplexedConnection,
    driver: JoinHandle<()>,
    spoiled: AtomicBool,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Link {
    pub fn new(address: Arc<Address>, purpose: Purpose) -> Self {
        Self { address, purpose, identity: OnceLock::new(), current: Mutex::new(None) }
    }

    /// Connects, and returns the identity of the store.
    pub async fn identity(&self) -> Result<String, Error> {
        self.connection().await?;
        Ok(self.identity.get().cloned().unwrap_or_default())
    }

    pub async fn run<T: FromRedisValue>(&self, call: &Call) -> Result<T, Error> {
        self.run_within(DEADLINE, call).await
    }

    /// Nothing is sent twice: a call that failed may have been applied.
    pub async fn run_within<T: FromRedisValue>(&self, deadline: Duration, call: &Call) -> Result<T, Error> {
        let connection = self.connection().await?;
        let (is_spoiled, error) = match timeout(deadline, call.send(&mut connection.client.clone())).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => (spoils_connection(&error), translate(error)),
            Err(_) => (true, silent(deadline)),
        };
        connection.spoiled.fetch_or(is_spoiled, Ordering::Relaxed);
        Err(error)
    }

    async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let usable = async {
            let mut current = self.current.lock().await;
            current.take_if(|old| old.spoiled.load(Ordering::Relaxed) || old.driver.is_finished());
            Ok(match &*current {
                Some(connection) => connection.clone(),
                None => current.insert(Arc::new(self.open().await?)).clone(),
            })
        };
        timeout(CONNECT_DEADLINE, usable).await.map_err(|_| silent(CONNECT_DEADLINE))?
    }

    async fn open(&self) -> Result<Connection, Error> {
        let mut login = self.address.login.clone();
        let mut config = AsyncConnectionConfig::new().set_response_timeout(None);
        if let Purpose::Listen(wakes) = &self.purpose {
            let wakes = wakes.clone();
            login = login.set_protocol(ProtocolVersion::RESP3);
            config = config.set_push_sender(move |push| {
                pass_on(push, &wakes);
                Ok::<(), Infallible>(())
            });
        }
        let stream = self.address.transport.open().await?;
        let (client, driver) =
            MultiplexedConnection::new_with_config(&login, stream, config).await.map_err(translate)?;
        let mut connection = Connection { client, driver: tokio::spawn(driver), spoiled: AtomicBool::new(false) };
        match self.purpose {
            Purpose::Commands => {
                let identity = server::open(&mut connection.client, &self.address, self.identity.get()).await?;
                self.identity.get_or_init(|| identity);
            }
            Purpose::Listen(_) => match connection.client.subscribe(format!("{}:wake", self.address.prefix)).await {
                // A full server may take no subscribers. The connection then serves one poll, and the next tries again.
                Err(error) if error.code() == Some("OOM") => *connection.spoiled.get_mut() = true,
                reply => reply.map_err(translate)?,
            },
        }
        Ok(connection)
    }
}

fn pass_on(mut push: PushInfo, wakes: &broadcast::Sender<Option<String>>) {
    let mailbox = match push.kind {
        PushKind::Message => push.data.pop().and_then(|name| String::from_redis_value(name).ok()),
        PushKind::Disconnection => None,
        _ => return,
    };
    // It fails only when nobody waits.
    let _ = wakes.send(mailbox);
}

fn silent(deadline: Duration) -> Error {
    Error::unavailable(format!("Redis did not answer within {} s", deadline.as_secs()))
}
