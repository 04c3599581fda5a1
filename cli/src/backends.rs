//! The store and the broker, from their URLs.

use crate::options::GLOBAL;
use crate::wrong_call;
use ackord::{Broker, Error, Store, StoreKind};
use anyhow::{Context, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const DEFAULT_STORE: &str = "sqlite://ackord.db";

#[derive(clap::Args)]
#[command(next_help_heading = GLOBAL)]
pub struct Backends {
    /// sqlite://PATH, postgres://… or redis://… [default: sqlite://ackord.db]
    #[arg(long, global = true, env = "ACKORD_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    /// amqp://…, amqp+lapin://…, amqp+amqprs://…, nats://…, or their TLS forms
    #[arg(long, global = true, env = "ACKORD_BROKER", hide_env_values = true, value_name = "URL")]
    broker: Option<String>,
}

impl Backends {
    /// Fills in from the service's configuration what the call and the environment leave open.
    pub fn or(self, config: &ackord_courier::Config) -> Self {
        Self {
            store: self.store.or(config.store().map(Into::into)),
            broker: self.broker.or(config.broker().map(Into::into)),
        }
    }

    fn store_url(&self) -> &str {
        self.store.as_deref().unwrap_or(DEFAULT_STORE).trim()
    }

    pub fn store_kind(&self) -> Result<StoreKind, Error> {
        StoreKind::of(self.store_url())
    }

    /// Opens the store, and sets it up unless its URL forbids that.
    pub async fn store(&self) -> Result<Arc<dyn Store>, Error> {
        ackord::store(self.store_url()).await
    }

    /// Opens a store that is set up already, so that a mistyped URL is an error and not an empty store.
    pub async fn existing_store(&self) -> Result<Arc<dyn Store>> {
        self.store_if_set_up()
            .await?
            .with_context(|| format!("{}; check --store, or run `ackord migrate`", self.not_set_up()))
    }

    /// Opens the store and changes nothing. It gives `None` if all that is wrong is what the first use would make.
    pub async fn store_if_set_up(&self) -> Result<Option<Arc<dyn Store>>, Error> {
        match self.store_with_migration(false).await {
            Err(Error::NotSetUp { .. }) if !self.store_url().contains("migrate=false") => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Says that the store is not set up. Only a file is named, since any other URL may hold a password.
    pub fn not_set_up(&self) -> String {
        match (self.store_kind(), self.store_url().split_once("://")) {
            (Ok(StoreKind::Sqlite), Some((_, path))) => {
                format!("the store {path:?} does not exist, or its schema is missing or out of date")
            }
            _ => "the store's schema is missing or out of date".into(),
        }
    }

    /// Opens the store, whatever its URL says of migration.
    pub async fn store_with_migration(&self, migrate: bool) -> Result<Arc<dyn Store>, Error> {
        let url = self.store_url();
        let options = match self.store_kind()? {
            StoreKind::Sqlite => url,
            StoreKind::Postgres => url.split_once('@').map_or(url, |(_login, rest)| rest),
            _ => return self.store().await,
        };
        ackord::store(&format!("{url}{}migrate={migrate}", if options.contains('?') { '&' } else { '?' })).await
    }

    /// Opens the store, waiting out an outage. It gives `None` if told to stop first.
    pub async fn awaited_store(&self, stop: &CancellationToken) -> Result<Option<Arc<dyn Store>>, Error> {
        let open = async {
            let mut reported = String::new();
            loop {
                match self.store().await {
                    Err(error) if error.is_outage() => {
                        if std::mem::replace(&mut reported, error.to_string()) != reported {
                            tracing::warn!(reason = ?reported, "waiting for the store");
                        }
                    }
                    opened => return opened,
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        stop.run_until_cancelled(open).await.transpose()
    }

    /// The broker, if a URL is given. It connects to nothing yet.
    pub fn broker_if_given(&self) -> Option<Result<Arc<dyn Broker>, Error>> {
        self.broker.as_deref().filter(|url| !url.trim().is_empty()).map(ackord::broker)
    }

    /// The broker, which may be the one inside this process.
    pub fn any_broker(&self) -> Result<Arc<dyn Broker>> {
        let missing = || wrong_call("this command needs a broker: give --broker URL, or set ACKORD_BROKER");
        Ok(self.broker_if_given().ok_or_else(missing)??)
    }

    /// A broker that other processes reach too. On a local one, a lone relay would let every message die unrouted.
    pub fn broker(&self) -> Result<Arc<dyn Broker>> {
        if self.broker.as_ref().is_some_and(|url| url.trim().to_ascii_lowercase().starts_with("local://")) {
            return Err(wrong_call("local:// reaches no other process, so only `ackord run` can use it"));
        }
        self.any_broker()
    }
}
