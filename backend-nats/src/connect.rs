//! Opens a connection to the first server that answers.

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ackord_core::{Error, ExposeSecret};
use async_nats::rustls::{self, ClientConfig, RootCertStore};
use async_nats::{Auth, AuthError, ConnectError, ConnectErrorKind, ConnectOptions};
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::address::{Address, Login};
use crate::connection::{Connection, Health};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The client gives up at the third ping in a row that finds no answer.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// The client drops what does not fit in a subscription. Only what was asked for arrives, and room is made on demand.
const SUBSCRIPTION_CAPACITY: usize = 1 << 24;

/// Tries each address of each host. The client could, but it reports only the last failure, which hides a refusal.
pub(crate) async fn connect(address: &Address) -> Result<Connection, Error> {
    let mut failures = Vec::new();
    for (host, port) in &address.servers {
        let found = timeout(CONNECT_DEADLINE, lookup_host((host.as_str(), *port))).await;
        match found.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(sockets) => {
                for socket in sockets {
                    match connect_to(address, host, socket).await {
                        Ok(connection) => return Ok(connection),
                        Err(error) => failures.push(error),
                    }
                }
            }
            Err(error) => failures.push(Error::unavailable(format!("cannot find the NATS host {host}")).because(error)),
        }
    }
    let refusal_first = failures.into_iter().min_by_key(Error::is_outage);
    Err(refusal_first.unwrap_or_else(|| Error::unavailable("no NATS host has an address")))
}

async fn connect_to(address: &Address, host: &str, socket: SocketAddr) -> Result<Connection, Error> {
    let health = Health::default();
    let events = health.clone();
    let options = log_in_once(&address.login)
        .name("ackord")
        .ignore_discovered_servers()
        .connection_timeout(CONNECT_DEADLINE)
        .ping_interval(PING_INTERVAL)
        .subscription_capacity(SUBSCRIPTION_CAPACITY)
        .tls_server_name(host)
        .event_callback(move |event| {
            events.hear(event);
            ready(())
        });
    let options = match &address.tls {
        Some(tls) => options.require_tls(true).tls_client_config(tls.client_config()?),
        None => options.tls_optional().tls_client_config(trust_nobody()?),
    };
    let client = options.connect(socket.to_string()).await.map_err(|error| explain(address, socket, error))?;
    let server = client.server_info();
    if !server.jetstream && server.cluster.is_none() {
        return Err(Error::config(format!("NATS at {socket} has JetStream turned off: start it with --jetstream")));
    }
    Ok(Connection::new(client, health))
}

/// The client cannot be told never to reconnect (a limit of 0 means none), so its one further attempt gets no login.
fn log_in_once(login: &Login) -> ConnectOptions {
    let mut auth = Auth::new();
    match login {
        Login::Anonymous => {}
        Login::Token(token) => auth.token = Some(token.expose_secret().into()),
        Login::Password { user, password } => {
            (auth.username, auth.password) = (Some(user.clone()), Some(password.expose_secret().into()));
        }
    }
    let used = AtomicBool::new(false);
    ConnectOptions::with_auth_callback(move |_nonce| {
        let again = used.swap(true, Ordering::Relaxed);
        ready(if again { Err(AuthError::new("ackord opens a new connection instead")) } else { Ok(auth.clone()) })
    })
    .max_reconnects(1)
}

/// For a server that demands TLS of a plain URL. The client's own settings panic if two crypto providers are linked.
fn trust_nobody() -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "ring is the provider that the client is built with")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::config("cannot set up the NATS client").because(error))?;
    Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

fn explain(address: &Address, socket: SocketAddr, error: ConnectError) -> Error {
    let io = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    let handshake = io.and_then(|io| io.get_ref()).is_some_and(|inner| inner.is::<rustls::Error>());
    if error.kind() == ConnectErrorKind::AuthorizationViolation {
        Error::config(format!("NATS at {socket} refused the login: check the user and password, or the token"))
    } else if !handshake && error.kind() != ConnectErrorKind::Tls {
        Error::unavailable(format!("cannot reach NATS at {socket}")).because(error)
    } else if address.tls.is_none() {
        Error::config(format!("NATS at {socket} requires TLS: use tls:// in place of nats://"))
    } else {
        Error::config(format!("cannot set up TLS with NATS at {socket}")).because(error)
    }
}
