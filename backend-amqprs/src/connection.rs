use crate::callbacks::{Brake, End, lost};
use crate::channel::AmqprsChannel;
use crate::login;
use crate::worker::{Bound, Worker, stopped};
use ackord_amqp::{Backlog, Connection, Endpoint, Fault, Host, Login, Tuning};
use ackord_core::broker::Link;
use ackord_core::{ExposeSecret, async_trait};
use amqprs::connection::OpenConnectionArguments;
use amqprs::error::Error;
use amqprs::security::SecurityCredentials;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The connection under an [`AmqprsBroker`](crate::AmqprsBroker).
pub struct AmqprsConnection {
    worker: Worker,
    inner: Bound<amqprs::connection::Connection>,
    brake: Bound<Brake>,
    backlog: Backlog,
    end: End,
    tuning: Tuning,
    channels_opened: AtomicUsize,
}

#[async_trait]
impl Connection for AmqprsConnection {
    type Channel = AmqprsChannel;

    const TLS: bool = cfg!(feature = "tls");

    async fn open(endpoint: &Endpoint, host: &Host) -> Result<Self, Fault> {
        let arguments = arguments(endpoint, host)?;
        let worker = Worker::start()?;
        let (end, backlog) = (End::default(), Backlog::default());
        let (its_end, its_backlog) = (end.clone(), backlog.clone());
        let opening = worker.handle.spawn(async move {
            let connection = amqprs::connection::Connection::open(&arguments).await?;
            let brake = Brake::fit(connection.clone(), its_end, its_backlog).await?;
            let tuning = Tuning { frame_max: connection.frame_max(), channel_max: connection.channel_max() };
            Ok::<_, Error>((Bound::here(connection), Bound::here(brake), tuning))
        });
        match opening.await.map_err(|_| stopped())? {
            Ok((inner, brake, tuning)) => {
                Ok(Self { worker, inner, brake, backlog, end, tuning, channels_opened: AtomicUsize::new(0) })
            }
            Err(error) => Err(login::refusal(endpoint, host).await.unwrap_or_else(|| Fault::Lost(error.to_string()))),
        }
    }

    async fn channel(&self) -> Result<AmqprsChannel, Fault> {
        // amqprs never frees the id of a channel that the broker closed, and panics when it has none left.
        let ids = if self.tuning.channel_max == 0 { u16::MAX } else { self.tuning.channel_max };
        if self.channels_opened.fetch_add(1, Ordering::Relaxed) >= ids.into() {
            return Err(Fault::Lost("the connection has used up its channel ids".into()));
        }
        let end = self.end.clone();
        let opened = self.brake.call(|brake| AmqprsChannel::open(brake, end)).await?;
        opened.map_err(|_| self.end.get().cloned().unwrap_or_else(lost))
    }

    fn tuning(&self) -> Tuning {
        self.tuning
    }

    fn link(&self) -> Link {
        self.end.get().map_or(Link::Open, |fault| Link::Closed(fault.to_string()))
    }

    async fn close(&self) {
        let _ = self.inner.call(amqprs::connection::Connection::close).await;
    }

    fn abort(&self) {
        self.backlog.release();
        self.worker.stop();
    }
}

impl Drop for AmqprsConnection {
    fn drop(&mut self) {
        self.abort();
    }
}

fn arguments(endpoint: &Endpoint, host: &Host) -> Result<OpenConnectionArguments, Fault> {
    let credentials = match &endpoint.login {
        Login::Plain { user, password } => SecurityCredentials::new_plain(user, password.expose_secret()),
        Login::External => SecurityCredentials::new_external(),
    };
    let mut arguments = OpenConnectionArguments::default();
    arguments.host(&host.name).port(host.port).virtual_host(&endpoint.vhost).credentials(credentials);
    arguments.heartbeat(endpoint.heartbeat).connection_name("ackord");
    #[cfg(feature = "tls")]
    if endpoint.tls {
        arguments.tls_adaptor(amqprs::tls::TlsAdaptor::new(login::connector(endpoint)?, host.server_name().into()));
    }
    Ok(arguments)
}
