//! What a store backend implements. A store applies changes; it never chooses a state.
//!
//! A message is **open** from when it is stored until a change [closes](crate::lifecycle::Next::Finish) it. An open
//! message has a [`Token`], a [`Progress`](crate::Progress), a due time (or none), and perhaps a lease.
//!
//! Every call is atomic, is durable when it returns, has a deadline, and is safe beside any other call from any
//! process. After an error or a cancellation it was applied whole or not at all. All times are on the store's clock.

mod admin;
mod work;

pub use admin::*;
pub use work::*;

use crate::{Error, Timestamp, async_trait};
use std::sync::Arc;
use std::time::Duration;

/// A whole store.
pub trait Store: DedupStore + MailboxStore + Coordinator + Admin {}

impl<T: DedupStore + MailboxStore + Coordinator + Admin + ?Sized> Store for T {}

/// A store, or one that is already shared.
pub trait IntoStore {
    /// Shares it.
    fn into_store(self) -> Arc<dyn Store>;
}

impl<S: Store> IntoStore for S {
    fn into_store(self) -> Arc<dyn Store> {
        Arc::new(self)
    }
}

impl IntoStore for Arc<dyn Store> {
    fn into_store(self) -> Arc<dyn Store> {
        self
    }
}

/// The little that processes which share a store must agree on.
#[async_trait]
pub trait Coordinator: Send + Sync + 'static {
    /// An id that the store made once, when it was created: up to 64 letters, digits and hyphens.
    fn identity(&self) -> &str;

    /// The time on the store's clock.
    async fn now(&self) -> Result<Timestamp, Error>;

    /// Takes or renews the lease `name` for `ttl`, and returns false if another holder's has not run out.
    /// A `ttl` of zero gives it up.
    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error>;

    /// Raises the mark `name` to at least `to`, and returns it, exact to the microsecond. A mark starts at
    /// [`Timestamp::UNIX_EPOCH`], so raising to that only reads it.
    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error>;
}
