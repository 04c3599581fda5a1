//! The servers that `scripts/servers` started for all tests to share.

use std::ffi::OsStr;
use std::path::PathBuf;

use url::Url;

use crate::server::script;
use crate::unique;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("this test needs a server, and {name} is not set: run scripts/test, or see scripts/servers")
    })
}

/// Where every server keeps its data. Whatever runs in it is stopped with the shared servers.
pub(crate) fn root() -> PathBuf {
    setting("ACKORD_TEST_DIR").into()
}

/// The shared RabbitMQ, as `guest` on the default virtual host.
pub fn amqp_url() -> String {
    setting("ACKORD_TEST_AMQP")
}

/// The shared RabbitMQ's TLS listener. The URL does not name the CA: see [`tls`].
pub fn amqps_url() -> String {
    setting("ACKORD_TEST_AMQPS")
}

/// The shared NATS server, with its user and password.
pub fn nats_url() -> String {
    setting("ACKORD_TEST_NATS")
}

/// A second NATS server, which takes only TLS. The URL does not name the CA: see [`tls`].
pub fn nats_tls_url() -> String {
    setting("ACKORD_TEST_NATS_TLS")
}

/// The shared Redis, with a new `?prefix=` at each call.
pub fn redis_url() -> String {
    with_prefix("ACKORD_TEST_REDIS")
}

/// The shared Redis's TLS listener, with a new `?prefix=` at each call.
pub fn rediss_url() -> String {
    with_prefix("ACKORD_TEST_REDISS")
}

fn with_prefix(name: &str) -> String {
    format!("{}?prefix={}", setting(name), unique("test"))
}

/// A new, empty database on the shared PostgreSQL, as a superuser. The same port serves TLS.
pub async fn postgres_url() -> String {
    let mut url = Url::parse(&setting("ACKORD_TEST_POSTGRES")).unwrap();
    let database = unique("test");
    url.set_path(&database);
    let create = move || script("ctl", &root().join("postgres"), ["-c", &format!("CREATE DATABASE {database}")]);
    tokio::task::spawn_blocking(create).await.unwrap();
    url.into()
}

/// Runs `rabbitmqctl` on the shared broker, and returns what it printed.
pub fn rabbitmqctl(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    script("ctl", &root().join("rabbitmq"), args)
}

/// Paths of PEM files for the shared servers' TLS listeners.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The CA that signed the servers' certificate, which is for `localhost` and `127.0.0.1`.
    pub ca: PathBuf,
    /// A client certificate from that CA. With it, RabbitMQ's `EXTERNAL` logs in as `guest`.
    pub cert: PathBuf,
    /// The client certificate's private key.
    pub key: PathBuf,
    /// A CA that signed nothing.
    pub other_ca: PathBuf,
}

/// The certificates of the shared servers.
pub fn tls() -> Tls {
    let file = |name| root().join("tls").join(name);
    Tls { ca: file("ca.pem"), cert: file("client.pem"), key: file("client.key"), other_ca: file("other-ca.pem") }
}
