//! Opens connections, with or without TLS.

use crate::settings::Settings;
use ackord_core::Error;
use futures::future::BoxFuture;
use std::future::poll_fn;
use std::sync::Arc;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, Socket};

type Connected = Result<(Client, JoinHandle<()>), tokio_postgres::Error>;
type OnNotification = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Connector {
    pub config: Config,
    open: Arc<dyn Fn(Config, OnNotification) -> BoxFuture<'static, Connected> + Send + Sync>,
}

impl Connector {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let config = settings.config.clone();
        match config.get_ssl_mode() {
            SslMode::Disable => Ok(Self::with(config, NoTls)),
            #[cfg(feature = "tls")]
            _ => {
                let (ca, cert, key) = (settings.ca.clone(), settings.cert.clone(), settings.key.clone());
                let mut tls = ackord_tls::TlsFiles { ca, cert, key }.client_config()?;
                // Servers from version 17 insist on it for `sslnegotiation=direct`.
                tls.alpn_protocols = vec![b"postgresql".to_vec()];
                Ok(Self::with(config, tokio_postgres_rustls::MakeRustlsConnect::new(tls)))
            }
            #[cfg(not(feature = "tls"))]
            _ => Err(Error::config("the PostgreSQL URL asks for TLS, which needs the Cargo feature `tls`")),
        }
    }

    fn with<T>(config: Config, tls: T) -> Self
    where
        T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send> + Clone + Send + Sync + 'static,
        <T::TlsConnect as TlsConnect<Socket>>::Future: Send,
    {
        let open = move |config: Config, notified: OnNotification| -> BoxFuture<'static, Connected> {
            let tls = tls.clone();
            Box::pin(async move {
                let (client, mut connection) = config.connect(tls).await?;
                // An error ends the task, and the client's calls then report the connection as closed.
                let task = tokio::spawn(async move {
                    while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                        if let AsyncMessage::Notification(notification) = message {
                            notified(notification.payload());
                        }
                    }
                });
                Ok((client, task))
            })
        };
        Self { config, open: Arc::new(open) }
    }

    /// Connects. The task drives the connection, and gives `notified` the payload of each notification.
    pub fn open(&self, notified: impl Fn(&str) + Send + Sync + 'static) -> BoxFuture<'static, Connected> {
        (self.open)(self.config.clone(), Arc::new(notified))
    }
}

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Connected> {
        self.open(|_| ())
    }
}
