use crate::Backends;
use crate::options::{Filters, Which, point_to_dead, warn_if_unknown};
use crate::output::{self, text};
use ackord::State;
use ackord::admin::{Filter, Summary};
use ackord::core::Timestamp;
use anyhow::Result;
use serde::Serialize;
use std::io::{IsTerminal, stdout};

/// How many messages are fetched, and aligned, at a time.
const PAGE: usize = 2000;

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    which: Which,
    /// Start at the latest message
    #[arg(long)]
    newest_first: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Only messages in this state: pending, confirmed, returned, retried or dead
    #[arg(long, help_heading = "Filters")]
    state: Option<State>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    state: State,
    attempts: u32,
    last_error: Option<&'a str>,
    topic: &'a str,
    key: Option<&'a str>,
    created: Timestamp,
}

impl List {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let (store, mailbox) = (backends.existing_store().await?, self.which.mailbox());
        let mut filter = Filter { state: self.state, newest_first: self.newest_first, ..self.filters.into() };
        let (mut left, now) = (filter.limit, store.now().await?);
        while left > 0 {
            filter.limit = left.min(PAGE);
            let page = store.list(&mailbox, &filter).await?;
            let rows = page.iter().map(Row::from);
            match page.last() {
                None if filter.after.is_none() => {
                    if self.state == Some(State::Dead) {
                        point_to_dead(&*store, &mailbox).await?;
                    }
                    return warn_if_unknown(&*store, &mailbox).await;
                }
                None => break,
                Some(last) => filter.after = Some(last.seq),
            }
            if self.json {
                output::json_lines(rows)?;
            } else if stdout().is_terminal() {
                let head = ["ID", "STATE", "ATTEMPTS", "AGE", "TOPIC", "LAST ERROR"].map(Into::into);
                output::lines(text::table(std::iter::once(head).chain(rows.map(|row| row.for_people(now)))))?;
            } else {
                output::lines(text::table(rows.map(|row| row.for_scripts())))?;
            }
            left = if page.len() < filter.limit { 0 } else { left.saturating_sub(page.len()) };
        }
        Ok(())
    }
}

impl<'a> From<&'a Summary> for Row<'a> {
    fn from(Summary { id, topic, key, created, progress, .. }: &'a Summary) -> Self {
        let (state, attempts, last_error) = (progress.state, progress.attempts, progress.error.as_deref());
        Self { id, state, attempts, last_error, topic, key: key.as_deref(), created: *created }
    }
}

impl Row<'_> {
    fn for_scripts(&self) -> [String; 4] {
        [self.id.into(), self.state.to_string(), self.attempts.to_string(), self.last_error.unwrap_or_default().into()]
    }

    fn for_people(&self, now: Timestamp) -> [String; 6] {
        let [id, state, attempts, error] = self.for_scripts();
        [id, state, attempts, text::age(self.created, now), self.topic.into(), error]
    }
}
