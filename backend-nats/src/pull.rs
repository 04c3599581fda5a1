//! The one request for messages that a subscriber keeps open.
//!
//! It asks for far more than the prefetch, which the server enforces by itself. So each ack lets a message go at once,
//! with no round trip for another pull.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

/// How long a pull waits on the server. Its end is the only sign of life from a quiet consumer.
const EXPIRES: Duration = Duration::from_secs(2);
const OVERDUE: Duration = Duration::from_secs(8);
/// The next pull is made only once all of this one has been taken, so this bounds what waits in memory.
const BYTES: usize = 16 << 20;
/// More than fit in those bytes, since each has a subject for its ack.
const MESSAGES: usize = 1 << 20;
/// Room for the subjects, which count towards a pull's bytes.
const SUBJECT_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pull {
    Filled,
    Waiting {
        bytes: usize,
        overdue: Instant,
    },
    /// The server ended it: its time was up, or the next message did not fit.
    Ended,
}

impl Pull {
    /// A new pull, and its request.
    pub fn new(max_payload: usize) -> (Self, String) {
        let bytes = BYTES.max(max_payload + SUBJECT_BYTES);
        let request = json!({ "batch": MESSAGES, "max_bytes": bytes, "expires": EXPIRES.as_nanos() });
        (Self::waiting(bytes), request.to_string())
    }

    fn waiting(bytes: usize) -> Self {
        Self::Waiting { bytes, overdue: Instant::now() + OVERDUE }
    }

    /// Counts a delivery. The server sends no status for a pull that is filled to the byte.
    pub fn count(&mut self, length: usize) {
        *self = match *self {
            Self::Waiting { bytes, .. } if bytes > length => Self::waiting(bytes - length),
            _ => Self::Filled,
        };
    }
}
