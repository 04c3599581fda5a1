//! A choice of backends.

use ackord_testkit::{amqp_url, nats_url};
use std::fmt;

#[derive(Clone, Copy, Debug)]
pub struct Pair(pub Broker, pub Store);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broker {
    Lapin,
    Amqprs,
    Nats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Sqlite,
    Postgres,
    Redis,
}

impl Broker {
    pub fn shared_url(self) -> String {
        if self == Self::Nats { nats_url() } else { amqp_url() }
    }

    /// A server's URL, for this client.
    pub fn url(self, server: &str) -> String {
        match self {
            Self::Lapin => server.replacen("amqp", "amqp+lapin", 1),
            Self::Amqprs => server.replacen("amqp", "amqp+amqprs", 1),
            Self::Nats => server.into(),
        }
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}_{:?}", self.0, self.1).to_lowercase())
    }
}
