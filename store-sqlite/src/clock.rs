//! The store's clock. Every process that shares a file is on one machine, so it is the system's.

use ackord_core::Timestamp;
use std::time::Duration;

/// Microseconds since 1970.
pub(crate) type Micros = i64;

pub(crate) const MINUTE: Micros = 60_000_000;

pub(crate) fn now() -> Micros {
    Timestamp::now().as_microsecond()
}

pub(crate) fn after(time: Micros, span: Duration) -> Micros {
    time.saturating_add(micros(span)).min(Timestamp::MAX.as_microsecond())
}

pub(crate) fn before(time: Micros, span: Duration) -> Micros {
    time.saturating_sub(micros(span))
}

/// The time from `start` to `end`, or zero if `end` is earlier.
pub(crate) fn between(start: Micros, end: Micros) -> Duration {
    Duration::from_micros(end.saturating_sub(start).try_into().unwrap_or(0))
}

pub(crate) fn timestamp(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or(Timestamp::MAX)
}

fn micros(span: Duration) -> Micros {
    span.as_micros().try_into().unwrap_or(Micros::MAX)
}
