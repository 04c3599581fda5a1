use crate::Backends;
use crate::output::{self, text};
use ackord::admin::{Stats, waiting};
use ackord::{Mailbox, State};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct Status {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let mut stats = backends.existing_store().await?.stats().await?;
        stats.entry(Mailbox::Outbox).or_default();
        // ackord's own mailboxes are of interest only while something is stuck in them.
        stats.retain(|mailbox, stats| {
            matches!(mailbox, Mailbox::Outbox | Mailbox::Inbox(_)) || waiting(stats) + stats.count(State::Dead) > 0
        });
        if self.json { output::json_lines([as_json(&stats)]) } else { output::lines(as_table(&stats)) }
    }
}

fn as_json(stats: &BTreeMap<Mailbox, Stats>) -> Value {
    let mut all = json!({ "inboxes": {} });
    for (mailbox, stats) in stats {
        let counts = State::ALL.into_iter().map(|state| (state.as_str(), stats.count(state))).collect();
        match mailbox {
            Mailbox::Outbox => all["outbox"] = counts,
            Mailbox::Inbox(name) => all["inboxes"][name] = counts,
            _ => {}
        }
        all["mailboxes"][mailbox.to_string()] = json!({
            "waiting": waiting(stats),
            "dead": stats.count(State::Dead),
            "blocked_keys": stats.blocked_keys,
            "oldest_waiting_seconds": stats.oldest_waiting.map(|age| age.as_secs_f64()),
        });
    }
    all
}

fn as_table(stats: &BTreeMap<Mailbox, Stats>) -> Vec<String> {
    let head = ["MAILBOX", "PENDING", "CONFIRMED", "RETURNED", "RETRIED", "DEAD", "BLOCKED KEYS", "OLDEST WAITING"];
    let rows = stats.iter().map(|(mailbox, stats)| {
        let [pending, confirmed, returned, retried, dead] = State::ALL.map(|state| stats.count(state).to_string());
        let oldest = stats.oldest_waiting.map_or("-".into(), text::span);
        [mailbox.to_string(), pending, confirmed, returned, retried, dead, stats.blocked_keys.to_string(), oldest]
    });
    text::table(std::iter::once(head.map(Into::into)).chain(rows))
}
