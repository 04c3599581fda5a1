use crate::connect::{connect, part, within};
use crate::publisher::AmqpPublisher;
use crate::subscriber::{AmqpSubscriber, Source};
use crate::{Connection, Endpoint, topology};
use ackord_core::broker::{Broker, Place, Publisher, Subscriber, Topology};
use ackord_core::message::check_name;
use ackord_core::{Error, async_trait};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

/// How long the broker has to declare a topology, and then to start a consumer.
const SETUP_DEADLINE: Duration = Duration::from_secs(20);

/// RabbitMQ, through the client whose connection is `C`.
pub struct AmqpBroker<C> {
    endpoint: Endpoint,
    preferred_host: Arc<AtomicUsize>,
    client: PhantomData<fn() -> C>,
}

impl<C: Connection> AmqpBroker<C> {
    /// Checks `url` and the files that it names. It connects to nothing.
    ///
    /// The URL is `amqp://user:password@host:port/vhost`, or `amqps://…` for TLS. It may list several hosts, with
    /// commas between them. Its options are `heartbeat`, `cacertfile`, `certfile`, `keyfile` and `auth_mechanism`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::parse(url)?;
        if endpoint.tls && !C::TLS {
            return Err(Error::config("an amqps:// URL needs the Cargo feature `tls`"));
        }
        #[cfg(feature = "tls")]
        if endpoint.tls {
            endpoint.tls_config().map_err(|fault| Error::config(fault.to_string()))?;
        }
        Ok(Self { endpoint, preferred_host: Arc::default(), client: PhantomData })
    }

    async fn connect(&self) -> Result<C, Error> {
        connect(&self.endpoint, &self.preferred_host).await
    }

    async fn connect_and_declare(&self, queue: &Topology) -> Result<C, Error> {
        let name = &queue.name;
        topology::check(queue).map_err(|error| Error::config("cannot use the queue").because(error))?;
        let connection = self.connect().await?;
        if queue.declare {
            let declared = within(SETUP_DEADLINE, topology::declare(&connection, queue)).await;
            declared.map_err(|fault| fault.into_error(format!("cannot declare or bind the queue {name:?}")))?;
        }
        Ok(connection)
    }
}

#[async_trait]
impl<C: Connection> Broker for AmqpBroker<C> {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        let heartbeat = Duration::from_secs(self.endpoint.heartbeat.into());
        Ok(Box::new(AmqpPublisher::new(self.connect().await?, heartbeat)))
    }

    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        let name = &queue.name;
        let connection = self.connect_and_declare(queue).await?;
        match within(SETUP_DEADLINE, AmqpSubscriber::open(connection, Source::Queue, queue)).await {
            Ok(subscriber) => Ok(Box::new(subscriber)),
            Err(fault) => Err(fault.into_error(format!("cannot consume the queue {name:?}"))),
        }
    }

    async fn declare(&self, queue: &Topology) -> Result<(), Error> {
        let name = &queue.name;
        if queue.declare {
            part(self.connect_and_declare(queue).await?.close()).await;
        } else if self.exists(&Place::Queue(name.clone())).await? == Some(false) {
            return Err(Error::config(format!("cannot consume the queue {name:?}: it does not exist")));
        }
        Ok(())
    }

    async fn dead_letters(&self, queue: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        let name = &queue.dead_letter_queue;
        if check_name("queue name", name).is_err() {
            return Ok(None);
        }
        let connection = self.connect().await?;
        match within(SETUP_DEADLINE, AmqpSubscriber::open(connection, Source::DeadLetters, queue)).await {
            Ok(subscriber) => Ok(Some(Box::new(subscriber))),
            Err(fault) if fault.is_missing() || fault.is_forbidden() => Ok(None),
            Err(fault) => Err(fault.into_error(format!("cannot consume the dead-letter queue {name:?}"))),
        }
    }

    async fn exists(&self, place: &Place) -> Result<Option<bool>, Error> {
        let (Place::Queue(name) | Place::Exchange(name)) = place;
        check_name("name", name)?;
        let connection = self.connect().await?;
        let found = within(SETUP_DEADLINE, topology::exists(&connection, place)).await;
        part(connection.close()).await;
        found.map_err(|fault| fault.into_error(format!("cannot look for {name:?}")))
    }
}

impl<C> Clone for AmqpBroker<C> {
    fn clone(&self) -> Self {
        Self { endpoint: self.endpoint.clone(), preferred_host: self.preferred_host.clone(), client: PhantomData }
    }
}

impl<C> fmt::Debug for AmqpBroker<C> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("AmqpBroker").field(&self.endpoint).finish()
    }
}
