//! Handlers whose writes commit together with "done": what both drivers share.

use crate::PostgresStore;
use crate::error::{DriverError, FENCED, IN_FAILED_TRANSACTION, excuse_outage};
use crate::migrate::CHECK_CLIENT;
use ackord_core::handler::{Handled, Handler, Input, Job, Shape};
use ackord_core::store::Store;
use ackord_core::{Failure, FailureKind, async_trait};
use std::sync::Arc;
use std::time::Duration;

/// How long the end of a transaction may take: "done" and the commit, or the rollback.
pub(crate) const ENDING: Duration = Duration::from_secs(30);

/// An async function of two arguments whose future is [`Send`], which `AsyncFnOnce` alone cannot say.
/// Functions and closures implement it by themselves.
pub trait SendFn<I, T>: FnOnce(I, T) -> Self::Future {
    /// What a call returns.
    type Future: Future<Output = Result<(), Failure>> + Send;
}

impl<I, T, F: FnOnce(I, T) -> R, R: Future<Output = Result<(), Failure>> + Send> SendFn<I, T> for F {
    type Future = R;
}

/// A handler whose writes commit together with "done". [`PostgresStore::transactional`] and its kin make one.
pub struct PostgresHandler {
    store: PostgresStore,
    shape: Shape,
    attempt: Box<dyn Attempt>,
}

/// One driver's way through a transaction.
#[async_trait]
pub(crate) trait Attempt: Send + Sync + 'static {
    async fn run(&self, store: &PostgresStore, job: Job<'_>) -> Result<Handled, Failure>;
}

impl PostgresHandler {
    pub(crate) fn new(store: &PostgresStore, shape: Shape, attempt: impl Attempt) -> Self {
        Self { store: store.clone(), shape, attempt: Box::new(attempt) }
    }
}

#[async_trait]
impl Handler for PostgresHandler {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.store.clone()))
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        self.attempt.run(&self.store, job).await
    }
}

pub(crate) type Arguments<A> = fn(&Job<'_>) -> Result<Vec<A>, Failure>;

/// How a job becomes calls of a function that takes an `A`.
pub(crate) struct Style<A> {
    pub arguments: Arguments<A>,
    batch: usize,
    concurrency: usize,
}

impl<I: Input> Style<I> {
    pub const EACH: Self = Self { arguments: |job| job.inputs(), batch: 1, concurrency: 16 };
    pub const SHARED: Self = Self { arguments: |job| job.inputs(), batch: 200, concurrency: 4 };
}

impl<I: Input> Style<Vec<I>> {
    pub const BATCH: Self = Self { arguments: |job| Ok(vec![job.inputs()?]), batch: 500, concurrency: 4 };
}

impl<A> Style<A> {
    pub fn shape(&self, connections: usize) -> Shape {
        Shape { batch: self.batch, concurrency: self.concurrency.min(connections), max_concurrency: connections }
    }
}

impl PostgresStore {
    /// Begins a handler's transaction. No setting takes a snapshot, so the handler can still choose its isolation.
    ///
    /// The server ends the transaction of a process that has frozen, and stops the query of one that has hung up,
    /// which is what dropping the attempt does. `ackord.fence` knows by the last that the transaction is the same.
    pub(crate) fn begin(&self, job: &Job<'_>) -> String {
        let idle = job.deadline.saturating_add(Duration::from_secs(5)).as_millis().min(i32::MAX as u128);
        let check = if self.inner.can_check_client { CHECK_CLIENT } else { "" };
        format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = {idle}; {check}; SET LOCAL ackord.handling = on"
        )
    }

    /// The outcome of an attempt, from that of "done" and the commit.
    pub(crate) fn conclude(&self, job: &Job<'_>, ending: Result<(), impl DriverError>) -> Result<Handled, Failure> {
        let Err(error) = ending else {
            let may_free_key = job.messages.iter().any(|claimed| claimed.message.key.is_some());
            self.inner.watches.ring_after(job.mailbox, may_free_key, job.done);
            return Ok(Handled::Committed);
        };
        match error.state() {
            Some(FENCED) => Ok(Handled::Fenced),
            Some(IN_FAILED_TRANSACTION) => {
                Err(Failure::retryable("the handler ignored an SQL error, which had aborted its transaction"))
            }
            // With no answer, the commit's outcome is unknown.
            state if state.is_none() || error.is_outage() => Err(Failure::unavailable(error)),
            _ => Err(Failure::retryable(error)),
        }
    }
}

/// How long an attempt waits for a connection. Giving up is an outage, where the deadline would cost an attempt.
pub(crate) fn patience(job: &Job<'_>) -> Duration {
    (job.deadline / 2).min(Duration::from_secs(30))
}

/// A handler's failure, once its transaction is rolled back. If even that failed, the connection was lost.
pub(crate) fn blame(failure: Failure, rolled_back: bool) -> Failure {
    if rolled_back { excuse_outage(failure) } else { failure.with_kind(FailureKind::Unavailable) }
}

/// Whether a connection is worth keeping. After a failover, only a new one finds the new primary.
pub(crate) fn is_reusable(outcome: &Result<Handled, Failure>) -> bool {
    !matches!(outcome, Err(failure) if failure.kind() == FailureKind::Unavailable)
}
