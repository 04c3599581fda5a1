use crate::channel::LapinChannel;
use crate::fault::fault;
use crate::gate::{self, Gate};
use ackord_amqp::{Backlog, Connection, Endpoint, Fault, Host, Login, Tuning};
use ackord_core::broker::Link;
use ackord_core::{ExposeSecret, async_trait};
use async_compat::Compat;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::uri::{AMQPUri, AMQPUserInfo, SASLMechanism};
use lapin::{AsyncTcpStream, ConnectionProperties, Event};
use parking_lot::Mutex;
use std::io;
use std::net::Shutdown;
use tokio::net::TcpStream;

/// The connection under a [`LapinBroker`](crate::LapinBroker).
pub struct LapinConnection {
    socket: Socket,
    inner: lapin::Connection,
    news: Mutex<News>,
}

/// A second handle on lapin's socket. lapin itself closes only by a handshake, which a silent or blocking broker
/// never finishes.
struct Socket {
    tcp: std::net::TcpStream,
    backlog: Backlog,
}

impl Socket {
    fn cut(&self) {
        // It fails only if the socket is closed already.
        let _ = self.tcp.shutdown(Shutdown::Both);
        self.backlog.release();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.cut();
    }
}

/// lapin's status says what state it is in, and only its events say why.
struct News {
    events: BoxStream<'static, Event>,
    alarm: String,
    failure: Option<Fault>,
}

impl News {
    fn catch_up(&mut self) {
        while let Some(Some(event)) = self.events.next().now_or_never() {
            match event {
                Event::ConnectionBlocked(reason) => self.alarm = reason,
                Event::Error(error) if !error.is_amqp_soft_error() => drop(self.failure.get_or_insert(fault(error))),
                _ => {}
            }
        }
    }
}

#[async_trait]
impl Connection for LapinConnection {
    type Channel = LapinChannel;

    const TLS: bool = cfg!(feature = "tls");

    async fn open(endpoint: &Endpoint, host: &Host) -> Result<Self, Fault> {
        let tcp = TcpStream::connect(host.to_string()).await?.into_std()?;
        tcp.set_nodelay(true)?;
        let socket = Socket { tcp: tcp.try_clone()?, backlog: Backlog::default() };
        let stream = AsyncTcpStream::Plain(Compat::new(TcpStream::from_std(tcp)?));
        #[cfg(feature = "tls")]
        let stream = match endpoint.tls {
            true => stream.into_rustls(&endpoint.tls_config()?.into(), host.server_name()).await?,
            false => stream,
        };
        // With automatic recovery off, as it is by default, lapin asks for a stream once.
        let stream = Mutex::new(Some(AsyncTcpStream::Plain(Gate::new(stream, socket.backlog.clone()))));
        let dial = async move |_, _| stream.lock().take().ok_or_else(|| io::Error::other("no reconnecting").into());
        let runtime = gate::runtime();
        let properties = ConnectionProperties::default().with_connection_name("ackord".into());
        let inner = lapin::Connection::connector(uri(endpoint), runtime, dial, properties).await.map_err(fault)?;
        let news = News { events: inner.events_listener().boxed(), alarm: "out of resources".into(), failure: None };
        Ok(Self { socket, inner, news: Mutex::new(news) })
    }

    async fn channel(&self) -> Result<LapinChannel, Fault> {
        let inner = self.inner.create_channel().await.map_err(fault)?;
        Ok(LapinChannel { inner, backlog: self.socket.backlog.clone() })
    }

    fn tuning(&self) -> Tuning {
        let agreed = self.inner.configuration();
        Tuning { frame_max: agreed.frame_max(), channel_max: agreed.channel_max() }
    }

    fn link(&self) -> Link {
        let mut news = self.news.lock();
        news.catch_up();
        let status = self.inner.status();
        if !status.connected() {
            Link::Closed(news.failure.as_ref().map_or_else(|| "the connection is closed".into(), Fault::to_string))
        } else if status.blocked() {
            Link::Blocked(format!("RabbitMQ has an alarm: {}", news.alarm))
        } else {
            Link::Open
        }
    }

    async fn close(&self) {
        let _ = self.inner.close(REPLY_SUCCESS, "OK".into()).await;
    }

    fn abort(&self) {
        self.socket.cut();
    }
}

/// What lapin needs once it has a stream.
fn uri(endpoint: &Endpoint) -> AMQPUri {
    let mut uri = AMQPUri { vhost: endpoint.vhost.clone(), ..AMQPUri::default() };
    uri.query.heartbeat = Some(endpoint.heartbeat);
    match &endpoint.login {
        Login::Plain { user, password } => {
            uri.authority.userinfo = AMQPUserInfo { username: user.clone(), password: password.expose_secret().into() };
        }
        Login::External => uri.query.auth_mechanism = Some(SASLMechanism::External),
    }
    uri
}
