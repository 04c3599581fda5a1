//! What a client can report, and whether waiting will cure it.

use ackord_core::{Error, describe};
use std::io;

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const RESOURCE_LOCKED: u16 = 405;
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

/// Why a client's call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The broker closed the channel or the connection.
    #[error("{code} {text}")]
    Closed {
        /// The reply code.
        code: u16,
        /// The reply text.
        text: String,
    },
    /// The two sides cannot agree on TLS or on a way to log in.
    #[error("{0}")]
    Handshake(String),
    /// The network failed, or the client gave the connection up.
    #[error("{0}")]
    Lost(String),
}

impl Fault {
    /// The broker cancelled the consumer, for instance because its queue was deleted.
    pub fn cancelled() -> Self {
        Self::Lost("the broker cancelled the consumer".into())
    }

    /// Whether the broker refused something that was sent on a channel, and left the connection open.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Closed { code: ACCESS_REFUSED..=PRECONDITION_FAILED, .. })
    }

    /// Whether a queue or an exchange does not exist. The same code is given for a queue whose node is down.
    pub(crate) fn is_missing(&self) -> bool {
        self.says(NOT_FOUND, "NOT_FOUND - no ")
    }

    /// Whether the user lacks a permission. The same code is given while another client consumes exclusively.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.says(ACCESS_REFUSED, "") && !self.says(ACCESS_REFUSED, "in exclusive use")
    }

    /// Whether what was declared exists, with other arguments.
    pub(crate) fn is_inequivalent(&self) -> bool {
        self.says(PRECONDITION_FAILED, "inequivalent arg")
    }

    /// Whether a connection or a subscription that failed so would fail again until someone changes a setting.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(self, Self::Handshake(_) | Self::Closed { code: RESOURCE_LOCKED | PRECONDITION_FAILED, .. })
            || self.is_missing()
            || self.is_forbidden()
            || (self.says(NOT_ALLOWED, "") && !self.says(NOT_ALLOWED, "connection limit"))
    }

    /// The error of a failed connection or subscription.
    pub(crate) fn into_error(self, what: String) -> Error {
        if self.is_lasting() { Error::config(what) } else { Error::unavailable(what) }.because(self)
    }

    fn says(&self, expected: u16, words: &str) -> bool {
        matches!(self, Self::Closed { code, text } if *code == expected && text.contains(words))
    }
}

impl From<&io::Error> for Fault {
    fn from(error: &io::Error) -> Self {
        match error.kind() {
            // A socket never gives this kind. rustls gives it for a bad certificate, and for the peer's alert.
            io::ErrorKind::InvalidData => Self::Handshake(format!("TLS failed: {}", describe(error))),
            _ => Self::Lost(describe(error)),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::from(&error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_waiting_cannot_cure_is_lasting() {
        for (code, text, lasting) in [
            (403, "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN", true),
            (403, "ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use", false),
            (404, "NOT_FOUND - no queue 'q' in vhost '/'", true),
            (404, "NOT_FOUND - home node 'a@b' of durable queue 'q' in vhost '/' is down or inaccessible", false),
            (530, "NOT_ALLOWED - vhost v not found", true),
            (530, "NOT_ALLOWED - access to vhost 'v' refused for user 'u': connection limit (1) is reached", false),
            (541, "INTERNAL_ERROR - access to vhost 'v' refused for user 'u': vhost 'v' is down", false),
            (320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'", false),
        ] {
            assert_eq!(Fault::Closed { code, text: text.into() }.is_lasting(), lasting, "{text}");
        }
    }
}
