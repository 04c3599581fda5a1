//! NATS JetStream as a broker for ackord.
//!
//! A queue is a stream that takes the queue's name as its subject. JetStream lets only one stream take a subject, so
//! an exchange is a list of bindings on the server, by which the publisher writes a copy to each queue that matches.
//! Every queue thus has one order, whichever exchanges feed it.
//!
//! ```
//! let broker = ackord_backend_nats::NatsBroker::new("nats://app:secret@nats-1:4222,nats-2:4222")?;
//! # Ok::<(), ackord_core::Error>(())
//! ```

mod address;
mod api;
mod connect;
mod connection;
mod consumer;
mod malformed;
mod names;
mod publisher;
mod pull;
mod subscriber;
mod topology;
mod wire;

use ackord_core::broker::{Broker, Place, Publisher, Subscriber, Topology};
use ackord_core::{Error, async_trait};

use crate::address::Address;
use crate::connect::connect;
use crate::publisher::NatsPublisher;
use crate::subscriber::NatsSubscriber;

/// A NATS server or cluster with JetStream, version 2.9 or later.
#[derive(Clone, Debug)]
pub struct NatsBroker {
    address: Address,
}

impl NatsBroker {
    /// Reads a URL, and connects to nothing: `nats://[USER:PASSWORD@ | TOKEN@]HOST[:PORT][,HOST[:PORT]…][?OPTIONS]`.
    ///
    /// Hosts are tried in order. With the `tls` feature, the scheme `tls://` or `nats+tls://` asks for TLS, and the
    /// options `cacertfile`, `certfile` and `keyfile` name PEM files. The option `replicas` says how many servers keep
    /// each new stream: by default 3 in a cluster.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { address: Address::parse(url)? })
    }
}

#[async_trait]
impl Broker for NatsBroker {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(NatsPublisher::new(connect(&self.address).await?)))
    }

    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        let connection = connect(&self.address).await?;
        let stream = topology::declare(&connection, queue, self.address.replicas).await?;
        Ok(Box::new(NatsSubscriber::open(&self.address, connection, &stream, queue).await?))
    }

    async fn declare(&self, queue: &Topology) -> Result<(), Error> {
        topology::declare(&connect(&self.address).await?, queue, self.address.replicas).await.map(drop)
    }

    /// JetStream moves nothing aside. A message past its time to live comes from its own queue, marked as dead.
    async fn dead_letters(&self, _queue: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        Ok(None)
    }

    async fn exists(&self, place: &Place) -> Result<Option<bool>, Error> {
        topology::exists(&connect(&self.address).await?, place).await.map(Some)
    }
}
