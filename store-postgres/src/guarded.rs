use std::ops::{Deref, DerefMut};
use tokio::time::Instant;

/// A pooled connection that goes back to its pool only if it is marked clean. Otherwise dropping it closes it, which
/// is the one way to end a transaction that needs no answer from the server.
pub(crate) struct Guarded<C> {
    /// Only `drop` takes it.
    connection: Option<C>,
    close: fn(C),
    pub is_clean: bool,
    /// Until then it counts as clean, whatever the mark says.
    pub trusted_until: Option<Instant>,
}

impl<C> Guarded<C> {
    pub fn new(connection: C, close: fn(C)) -> Self {
        Self { connection: Some(connection), close, is_clean: false, trusted_until: None }
    }
}

impl<C> Deref for Guarded<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.connection.as_ref().unwrap_or_else(|| unreachable!())
    }
}

impl<C> DerefMut for Guarded<C> {
    fn deref_mut(&mut self) -> &mut C {
        self.connection.as_mut().unwrap_or_else(|| unreachable!())
    }
}

impl<C> Drop for Guarded<C> {
    fn drop(&mut self) {
        let is_kept = self.is_clean || self.trusted_until.is_some_and(|until| Instant::now() < until);
        if let Some(connection) = self.connection.take_if(|_| !is_kept) {
            (self.close)(connection);
        }
    }
}
