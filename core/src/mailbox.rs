use crate::Error;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// A named, durable set of messages that one kind of worker serves.
///
/// Stores keep its text form: `outbox`, `inbox:NAME`, `receipts-out`, `receipts-in` or `alerts:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Mailbox {
    /// Messages to publish.
    Outbox,
    /// Messages for the consumer of this name.
    Inbox(String),
    /// Receipts that this store's consumers owe to senders.
    ReceiptsOut,
    /// Receipts that have arrived for the outbox.
    ReceiptsIn,
    /// Deaths to announce to the sink of this name.
    Alerts(String),
}

impl Mailbox {
    /// The inbox of a consumer.
    pub fn inbox(consumer: impl Into<String>) -> Self {
        Self::Inbox(consumer.into())
    }
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outbox => f.write_str("outbox"),
            Self::Inbox(name) => write!(f, "inbox:{name}"),
            Self::ReceiptsOut => f.write_str("receipts-out"),
            Self::ReceiptsIn => f.write_str("receipts-in"),
            Self::Alerts(name) => write!(f, "alerts:{name}"),
        }
    }
}

impl FromStr for Mailbox {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match (text, text.split_once(':')) {
            ("outbox", _) => Ok(Self::Outbox),
            ("receipts-out", _) => Ok(Self::ReceiptsOut),
            ("receipts-in", _) => Ok(Self::ReceiptsIn),
            (_, Some(("inbox", name))) => Ok(Self::Inbox(name.into())),
            (_, Some(("alerts", name))) => Ok(Self::Alerts(name.into())),
            _ => Err(Error::config(format!(
                "{text:?} is not a mailbox; use outbox, inbox:NAME, receipts-out, receipts-in or alerts:NAME"
            ))),
        }
    }
}

impl From<Mailbox> for String {
    fn from(mailbox: Mailbox) -> Self {
        mailbox.to_string()
    }
}

impl TryFrom<String> for Mailbox {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
