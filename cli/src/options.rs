//! Options that several commands share.

use ackord::admin::Filter;
use ackord::{Mailbox, State, Store};
use humantime::parse_duration;
use std::time::Duration;

pub const GLOBAL: &str = "Global options";

/// Which mailbox a command is about.
#[derive(clap::Args)]
pub struct Which {
    /// This consumer's inbox, instead of the outbox
    #[arg(long, value_name = "NAME")]
    inbox: Option<String>,
    /// Any mailbox that `status` names, such as receipts-out or alerts:webhook
    #[arg(long, value_name = "NAME", conflicts_with = "inbox")]
    mailbox: Option<Mailbox>,
}

impl Which {
    pub fn mailbox(self) -> Mailbox {
        self.inbox.map(Mailbox::Inbox).or(self.mailbox).unwrap_or(Mailbox::Outbox)
    }
}

/// Explains an empty result, if the cause may be a mistyped name.
pub async fn warn_if_unknown(store: &dyn Store, mailbox: &Mailbox) -> anyhow::Result<()> {
    if *mailbox != Mailbox::Outbox && !store.stats().await?.contains_key(mailbox) {
        tracing::warn!("the store holds nothing for {mailbox}; `ackord status` names its mailboxes");
    }
    Ok(())
}

/// Explains why no dead message was found, if the cause may be a forgotten `--inbox`.
pub async fn point_to_dead(store: &dyn Store, searched: &Mailbox) -> anyhow::Result<()> {
    if *searched == Mailbox::Outbox {
        for (mailbox, stats) in store.stats().await? {
            if let (Mailbox::Inbox(name), dead @ 1..) = (mailbox, stats.count(State::Dead)) {
                tracing::info!("{dead} dead in the inbox {name}; use --inbox {name}");
            }
        }
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only messages with exactly this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only messages with exactly this key
    #[arg(long)]
    key: Option<String>,
    /// Only messages whose last error contains this text
    #[arg(long, value_name = "TEXT")]
    error: Option<String>,
    /// Only messages stored at least this long ago, such as 90s, 10m or 2d
    #[arg(long, value_name = "AGE", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Only messages stored less than this long ago
    #[arg(long, value_name = "AGE", value_parser = parse_duration)]
    newer_than: Option<Duration>,
    /// At most this many messages
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl From<Filters> for Filter {
    fn from(Filters { topic, key, error, older_than, newer_than, limit }: Filters) -> Self {
        Self { topic, key, error, older_than, newer_than, limit: limit.unwrap_or(usize::MAX), ..Self::default() }
    }
}

/// Parses two parts with `separator` between them, of which the first is not empty.
pub fn pair(separator: char) -> impl Fn(&str) -> Result<(String, String), String> + Clone {
    move |text| match text.split_once(separator) {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err(format!("it needs a name, then `{separator}`, then a value")),
    }
}
