use crate::Timestamp;
use std::time::Duration;

/// How long before `now` it was `then`, or zero if that is yet to come.
pub fn age(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}
