use crate::{Backends, signals};
use ackord_courier::Config;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Run {
    /// The service's configuration, in TOML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl Run {
    pub async fn run(self, backends: Backends) -> Result<()> {
        let stop = signals::stop()?;
        let config = Config::load(self.config)?;
        let backends = backends.or(&config);
        let broker = backends.any_broker()?;
        let Some(store) = backends.awaited_store(&stop).await? else { return Ok(()) };
        Ok(ackord_courier::run(config, store, broker, stop.cancelled()).await?)
    }
}
