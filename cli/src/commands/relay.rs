use super::working::Working;
use crate::output::progress;
use crate::{Backends, signals};
use ackord::{Ackord, Exponential, Mailbox, Store, admin};
use anyhow::Result;
use humantime::parse_duration;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Relay {
    #[command(flatten)]
    working: Working,
    /// How often a message that the broker refuses is tried before it dies
    #[arg(long, value_name = "N", default_value = "20")]
    max_attempts: NonZeroU32,
    /// How long after a send its receipts are overdue
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    receipt_timeout: Duration,
    /// How often a message that never arrived is sent again before it dies
    #[arg(long, value_name = "N", default_value = "3")]
    resends: u32,
}

impl Relay {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let (stop, broker) = (signals::stop()?, backends.broker()?);
        let Some(store) = backends.awaited_store(&stop).await? else { return Ok(()) };
        let builder = Ackord::builder(store.clone(), broker)
            .relay_retry(Exponential::default().attempts(self.max_attempts.get()))
            .resends(self.resends, self.receipt_timeout);
        let (has_bar, ended) = (self.working.until_idle && progress::is_shown(), CancellationToken::new());
        let work = async {
            let _ends_the_bar = ended.drop_guard_ref();
            self.working.run(builder, &stop).await
        };
        if has_bar { tokio::join!(work, ended.run_until_cancelled(watch(store))).0 } else { work.await }
    }
}

/// Shows the backlog shrink, for as long as it is polled.
async fn watch(store: Arc<dyn Store>) {
    let bar = progress::messages("publishing", Some(0));
    loop {
        if let Ok(stats) = store.stats().await {
            let waiting = stats.get(&Mailbox::Outbox).map_or(0, admin::waiting);
            let total = bar.length().unwrap_or(0).max(waiting);
            bar.set_length(total);
            bar.set_position(total - waiting);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
