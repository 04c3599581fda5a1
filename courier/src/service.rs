use crate::http::{self, Scraper};
use crate::{Config, Error};
use ackord::Ackord;
use ackord::core::{broker::IntoBroker, store::IntoStore};
use axum::Router;
use futures::FutureExt;
use std::{net::SocketAddr, pin::pin, time::Duration};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Starts a [`Courier`], and serves until `shutdown` completes.
pub async fn run(
    config: Config,
    store: impl IntoStore,
    broker: impl IntoBroker,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut shutdown = pin!(shutdown);
    // The first poll is what installs a signal's handler, and the start can take seconds.
    let is_told = shutdown.as_mut().now_or_never().is_some();
    if is_told { Ok(()) } else { Courier::start(config, store, broker).await?.serve(shutdown).await }
}

/// A service that has its port and has begun to relay and deliver. [`run`] is the short form.
#[must_use = "no request is answered until `serve` is awaited"]
pub struct Courier {
    ackord: Ackord,
    listener: TcpListener,
    address: SocketAddr,
    router: Router,
    grace: Duration,
}

impl Courier {
    /// Takes the port and starts the work. It installs a Prometheus recorder, unless the process has a recorder.
    pub async fn start(config: Config, store: impl IntoStore, broker: impl IntoBroker) -> Result<Self, Error> {
        let deaf = |error: std::io::Error| Error::config(format!("cannot listen on {}: {error}", config.listen));
        let listener = TcpListener::bind(config.listen).await.map_err(deaf)?;
        let address = listener.local_addr().map_err(deaf)?;
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        // The engine takes its counters from the recorder as it starts.
        let scraper = Scraper::install(config.inboxes);
        let builder = config.steps.into_iter().fold(Ackord::builder(store, broker), |builder, step| step(builder));
        let ackord = builder.start().await?;
        let router = http::router(&ackord, scraper, config.access);
        Ok(Self { ackord, listener, address, router, grace: config.grace })
    }

    /// Where it listens, which is of use when the configured port is 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `shutdown` completes or the work fails. Then it takes nothing new, and gives the
    /// requests and deliveries that are under way the configured grace.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { ackord, listener, address, router, grace } = self;
        tracing::info!(%address, "listening");
        let stop = CancellationToken::new();
        let work = async {
            tokio::select! {
                () = shutdown => tracing::info!("stopping"),
                _ = ackord.stopped() => {}
                () = Scraper::upkeep() => {}
            }
            stop.cancel();
            ackord.shutdown(grace).await
        };
        tokio::join!(work, http::serve(listener, router, &stop, grace)).0
    }
}
