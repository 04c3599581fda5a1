use crate::output::{self, progress, text};
use crate::{Backends, secrets};
use ackord::admin::diagnosis::{Finding, Level, Place, diagnose};
use ackord_courier::Config;
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Check {
    /// Look for this queue too; may be repeated
    #[arg(long, value_name = "NAME")]
    queue: Vec<String>,
    /// Look for this exchange too; may be repeated
    #[arg(long, value_name = "NAME")]
    exchange: Vec<String>,
    /// Check the service's configuration, and use its store and broker
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Check {
    pub async fn run(self, mut backends: Backends) -> Result<()> {
        let (mut findings, spinner) = (Vec::new(), progress::spinner("checking"));
        if let Some(path) = self.config {
            backends = backends.or(&Config::load(path)?);
            findings.push(Finding::ok("configuration", "it is valid"));
        }
        let store = match backends.store_if_set_up().await {
            Ok(Some(store)) => Ok(store),
            Ok(None) => {
                let cure = "if the URL is right, run `ackord migrate`; the first send, relay or receive does that too";
                Err(Finding::warning("store", backends.not_set_up(), cure))
            }
            Err(error) => Err(Finding::error("store", &error)),
        };
        let broker = match backends.broker_if_given() {
            Some(broker) => broker.map_err(|error| Finding::error("broker", &error)),
            None => Err(Finding::warning("broker", "none is given", "give --broker URL, or set ACKORD_BROKER")),
        };
        let store = store.map_err(|finding| findings.push(finding)).ok();
        let broker = broker.map_err(|finding| findings.push(finding)).ok();
        let places = self.queue.into_iter().map(Place::Queue).chain(self.exchange.into_iter().map(Place::Exchange));
        findings.extend(diagnose(store.as_deref(), broker.as_deref(), places.collect()).await);
        drop(spinner);

        let failures = findings.iter().filter(|finding| finding.level == Level::Failure).count();
        let printed = output::lines(text::table(findings.into_iter().flat_map(rows)));
        ensure!(failures == 0, "{failures} of the checks failed");
        printed
    }
}

fn rows(Finding { level, subject, found, cure, .. }: Finding) -> impl Iterator<Item = [String; 3]> {
    let level = match level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Failure => "FAILED",
    };
    let cure = cure.map(|cure| [String::new(), String::new(), format!("fix: {cure}")]);
    std::iter::once([level.into(), subject, found]).chain(cure).map(|row| row.map(secrets::conceal))
}
