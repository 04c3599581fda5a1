use crate::receipt::ReceiptStatus;
use crate::{Error, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{fmt, str::FromStr};

/// Where a message is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Stored, and not yet tried.
    #[default]
    Pending,
    /// The broker accepted and routed it, or the handler succeeded.
    Confirmed,
    /// An attempt failed, and it waits out its back-off.
    Returned,
    /// Being tried again: after a back-off, an outage, an overdue receipt or a replay.
    Retried,
    /// It cannot get through, and is kept until someone replays or discards it.
    Dead,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 5] = [Self::Pending, Self::Confirmed, Self::Returned, Self::Retried, Self::Dead];

    /// The name that stores keep and people read.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Confirmed => "confirmed",
            Self::Returned => "returned",
            Self::Retried => "retried",
            Self::Dead => "dead",
        }
    }

    /// Whether the message is still to be attempted, with no help from an operator.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Returned | Self::Retried)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|state| state.as_str() == text).ok_or_else(|| {
            Error::config(format!("{text:?} is not a state; use pending, confirmed, returned, retried or dead"))
        })
    }
}

/// All that the lifecycle knows of a message. A store keeps it as given; the default is a new message's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The state.
    pub state: State,
    /// Attempts that failed or succeeded since the message was stored or last replayed. Outages do not count.
    pub attempts: u32,
    /// The last error, if there ever was one.
    pub error: Option<String>,
    /// The rest, which no store looks into.
    pub detail: Detail,
}

impl Progress {
    /// The progress of a message that finished with nothing in its history: confirmed at the first attempt.
    pub fn first_try() -> Self {
        Self { state: State::Confirmed, attempts: 1, ..Self::default() }
    }

    /// Whether any send of it was confirmed, or had an unknown outcome.
    pub fn may_have_arrived(&self) -> bool {
        self.detail.doubtful || !self.holds_key()
    }

    /// Whether later messages of the same key wait for this one. Once false, it stays false.
    pub fn holds_key(&self) -> bool {
        self.state != State::Confirmed && self.detail.sent.is_none()
    }
}

/// The part of [`Progress`] that stores keep as opaque JSON text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Detail {
    /// Outages in a row.
    #[serde(skip_serializing_if = "is_default")]
    pub outages: u8,
    /// How often a process has vanished while it held the message.
    #[serde(skip_serializing_if = "is_default")]
    pub crashes: u8,
    /// Whether it is being attempted by itself, so that a crash would be its own fault.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
    /// Whether an attempt's outcome was ever unknown, so that the message may have got through.
    #[serde(skip_serializing_if = "is_default")]
    pub doubtful: bool,
    /// For a message that expects receipts: the stamp of its latest confirmed send.
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Option<Timestamp>,
    /// The stamp of its first confirmed send, once that is not the latest.
    #[serde(skip_serializing_if = "is_default")]
    pub first_sent: Option<Timestamp>,
    /// Whether a later send has been seen to arrive while this one had not.
    #[serde(skip_serializing_if = "is_default")]
    pub overtaken: bool,
    /// Resends for want of a receipt.
    #[serde(skip_serializing_if = "is_default")]
    pub resends: u32,
    /// What each expected consumer has reported.
    #[serde(skip_serializing_if = "is_default")]
    pub receipts: BTreeMap<String, ReceiptStatus>,
    /// Why it is dead.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
}

/// Why a message died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// It failed for good, or for the last time.
    Failed,
    /// The broker dead-lettered it.
    Broker,
    /// An expected consumer never reported it.
    NoReceipt,
}

impl Detail {
    /// The text that a store keeps; `None` for the default.
    pub fn encode(&self) -> Option<String> {
        json_unless_default(self)
    }

    /// Reads what [`encode`](Self::encode) wrote. Damaged text reads as the default, which at worst repeats a send.
    pub fn decode(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The expected consumers that have reported nothing.
    pub fn awaited(&self) -> impl Iterator<Item = &str> {
        self.receipts.iter().filter(|(_, status)| **status == ReceiptStatus::Awaited).map(|(name, _)| name.as_str())
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For types whose maps all have text keys, and so cannot fail to serialize.
pub(crate) fn json_unless_default<T: Default + PartialEq + Serialize>(value: &T) -> Option<String> {
    if is_default(value) { None } else { serde_json::to_string(value).ok() }
}
