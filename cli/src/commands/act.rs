//! `replay` and `discard`.

use crate::options::{Filters, Which, point_to_dead, warn_if_unknown};
use crate::output::{self, progress, text};
use crate::{Backends, signals};
use ackord::State;
use ackord::admin::{Action, Filter, Operation, Report, Skip};
use anyhow::{Result, ensure};
use humantime::parse_duration;
use std::num::NonZeroU32;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Replay {
    /// At most this many messages a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Replay even what consumers may have handled and since forgotten
    #[arg(long)]
    force: bool,
    /// How long consumers keep ids, which decides what needs --force
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    retention: Duration,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("chosen").required(true))]
pub struct Selection {
    /// The messages' ids
    #[arg(value_name = "ID", group = "chosen")]
    ids: Vec<String>,
    /// Every dead message that passes the filters
    #[arg(long, group = "chosen")]
    all: bool,
    #[command(flatten)]
    which: Which,
    /// Print the ids, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Replay {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let Self { rate, force, retention, selection } = self;
        selection.act(backends, Action::Replay, |replay| replay.rate(rate).force(force).retention(retention)).await
    }
}

impl Selection {
    pub async fn discard(self, backends: &Backends) -> Result<()> {
        self.act(backends, Action::Discard, |discard| discard).await
    }

    async fn act(
        self,
        backends: &Backends,
        action: Action,
        adjust: impl FnOnce(Operation<'_>) -> Operation<'_>,
    ) -> Result<()> {
        let (store, mailbox) = (backends.existing_store().await?, self.which.mailbox());
        let filter = Filter::from(self.filters);
        let (doing, done) =
            if action == Action::Replay { ("replaying", "replayed") } else { ("discarding", "discarded") };
        let is_unfiltered = filter == Filter { limit: filter.limit, ..Filter::default() };
        let total = match self.all {
            false => Some(self.ids.len() as u64),
            true if is_unfiltered && progress::is_shown() => {
                store.stats().await?.get(&mailbox).map(|stats| stats.count(State::Dead))
            }
            true => None,
        };
        let bar = progress::messages(doing, total.map(|total| total.min(filter.limit as u64)));

        // The work goes on if nobody reads the ids: `replay --all | head` must not replay only some.
        let (mut printed, mut printing) = (0, Ok(()));
        let tell = |report: &Report| {
            if printing.is_ok() {
                printing = progress::aside(|| output::lines(&report.done[printed..]));
            }
            printed = report.done.len();
            bar.set_position((printed + report.skipped.len()) as u64);
        };
        let stop = signals::stop()?;
        let is_stopped = || stop.is_cancelled();
        let operation =
            adjust(Operation::new(&*store, mailbox.clone(), action)).dry_run(self.dry_run).until(&is_stopped);
        let report = if self.all {
            operation.on_all(filter, tell).await
        } else {
            operation.on_some(&self.ids, filter, tell).await
        }?;
        drop(bar);

        // Under --all, a message that is no longer dead is one that someone else has just acted on.
        let is_failure = |skip| skip != Skip::FilteredOut && !(self.all && skip == Skip::NotDead);
        let failures: Vec<_> = report.skipped.iter().filter(|(_, skip)| is_failure(*skip)).collect();
        let count = text::messages(report.done.len());
        tracing::info!("{count} {}{done}", if self.dry_run { "would be " } else { "" });
        if report.done.is_empty() {
            warn_if_unknown(&*store, &mailbox).await?;
            if self.all && report.skipped.is_empty() {
                point_to_dead(&*store, &mailbox).await?;
            }
        }
        ensure!(!is_stopped(), "stopped by a signal, after {count}");
        refuse(&failures, done)?;
        printing
    }
}

fn refuse(failures: &[&(String, Skip)], done: &str) -> Result<()> {
    let explain = |(id, skip): &(String, Skip)| {
        format!("{id:?} was not {done}: {skip}{}", if *skip == Skip::NeedsForce { " with --force" } else { "" })
    };
    let Some((last, others)) = failures.split_last() else { return Ok(()) };
    others.iter().for_each(|failure| tracing::warn!("{}", explain(failure)));
    let more = if others.is_empty() { String::new() } else { format!("; {} in all were left", failures.len()) };
    anyhow::bail!("{}{more}", explain(last))
}
