//! What `relay` and `receive` share: running the engine until it is idle or told to stop.

use ackord::Builder;
use anyhow::Result;
use humantime::parse_duration;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How long a subscription must be silent to count as idle.
const QUIET: Duration = Duration::from_secs(2);
/// How long attempts get to end. It is under the ten seconds after which container runtimes kill.
const GRACE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Working {
    /// Exit once nothing is left to do without an operator
    #[arg(long)]
    pub until_idle: bool,
    /// How long work stays with a process that has gone silent
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    lease: Duration,
    /// How long finished messages, and so their ids, are kept
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    retention: Duration,
}

impl Working {
    pub async fn run(self, builder: Builder, stop: &CancellationToken) -> Result<()> {
        let ackord = builder.lease(self.lease).retention(self.retention).start().await?;
        // Whatever error ends these, the shutdown returns too.
        tokio::select! {
            _ = ackord.idle(QUIET), if self.until_idle => {}
            _ = ackord.stopped() => {}
            () = stop.cancelled() => {}
        }
        Ok(ackord.shutdown(GRACE).await?)
    }
}
