//! Receipts: sending them, applying them, and deciding what their absence means.

mod incoming;
mod listener;
mod outgoing;

pub(super) use incoming::Incoming;
pub(super) use listener::Listener;
pub(super) use outgoing::{Outgoing, message};

/// The store's mark for whether any message has ever expected a receipt.
const NEEDED: &str = "receipts-needed";
/// The store's mark for the last moment at which the sender could not have heard a receipt.
pub(super) const DEAF: &str = "receipts-deaf";

/// The store's mark for the latest send that `consumer` has answered.
fn answered(consumer: &str) -> String {
    format!("answered:{consumer}")
}

/// The store's mark for when `consumer` last answered.
fn heard(consumer: &str) -> String {
    format!("heard:{consumer}")
}
