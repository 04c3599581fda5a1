//! Handlers whose writes commit together with "done": what both drivers share, and the tokio-postgres ones.

use crate::database::{answer, within};
use crate::error::{DriverError, FENCED, IN_FAILED_TRANSACTION, excuse_outage};
use crate::migrate::CHECK_CLIENT;
use crate::{PostgresStore, Transaction, settle};
use ackord_core::handler::{Handled, Handler, Input, Job, Shape};
use ackord_core::store::Store;
use ackord_core::{Failure, FailureKind, async_trait};
use futures::future::{BoxFuture, join};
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

/// How a job becomes calls of a function that takes an `A`.
pub(crate) struct Style<A> {
    pub arguments: fn(&Job<'_>) -> Result<Vec<A>, Failure>,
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
    /// A handler that gets each message in a transaction of its own. Its writes happen exactly once.
    ///
    /// The function must not end the transaction. An SQL error fails the attempt even if the function ignores it,
    /// unless it happened inside a savepoint that was rolled back.
    pub fn transactional<I: Input, F>(&self, function: F) -> impl Handler + use<I, F>
    where
        F: AsyncFnOnce(I, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<I, &'a Transaction<'t>>,
    {
        InTransaction::new(self, Style::<I>::EACH, function)
    }

    /// The same, but up to 200 messages share a transaction. If one fails, all are rolled back, and they are tried
    /// again in smaller groups until it fails alone.
    pub fn shared<I: Input, F>(&self, function: F) -> impl Handler + use<I, F>
    where
        F: AsyncFnOnce(I, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<I, &'a Transaction<'t>>,
    {
        InTransaction::new(self, Style::<I>::SHARED, function)
    }

    /// Like [`shared`](Self::shared), but the function gets up to 500 messages in one call, no two with the same key.
    pub fn batch<I: Input, F>(&self, function: F) -> impl Handler + use<I, F>
    where
        F: AsyncFnOnce(Vec<I>, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<Vec<I>, &'a Transaction<'t>>,
    {
        InTransaction::new(self, Style::<Vec<I>>::BATCH, function)
    }

    /// The settings of a handler's transaction. None takes a snapshot, so the handler can still choose its isolation.
    ///
    /// The server ends the transaction of a process that has frozen, and stops the query of one that has hung up,
    /// which is what dropping the attempt does. `ackord.fence` knows by the last that the transaction is the same.
    pub(crate) fn handler_settings(&self, job: &Job<'_>) -> String {
        let idle = job.deadline.saturating_add(Duration::from_secs(5)).as_millis().min(i32::MAX as u128);
        let check = if self.inner.can_check_client { CHECK_CLIENT } else { "" };
        format!("SET LOCAL idle_in_transaction_session_timeout = {idle}; {check}; SET LOCAL ackord.handling = on")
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

type Function<A> = dyn for<'a, 't> Fn(A, &'a Transaction<'t>) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

struct InTransaction<A> {
    store: PostgresStore,
    style: Style<A>,
    function: Box<Function<A>>,
}

impl<A: Send + 'static> InTransaction<A> {
    fn new<F>(store: &PostgresStore, style: Style<A>, function: F) -> Self
    where
        F: for<'a, 't> SendFn<A, &'a Transaction<'t>> + Clone + Send + Sync + 'static,
    {
        Self {
            store: store.clone(),
            style,
            function: Box::new(move |argument, tx| Box::pin(function.clone()(argument, tx))),
        }
    }

    async fn attempt(&self, job: &Job<'_>, arguments: Vec<A>, tx: Transaction<'_>) -> Result<Handled, Failure> {
        let work = async {
            for argument in arguments {
                (self.function)(argument, &tx).await?;
            }
            Ok(())
        };
        // The settings are sent first, and share a round trip with the handler's first statement.
        let (configured, worked) = join(tx.batch_execute(&self.store.handler_settings(job)), work).await;
        if let Err(failure) = configured.map_err(Failure::from).and(worked) {
            return Err(blame(failure, matches!(within(ENDING, tx.rollback()).await, Ok(Ok(())))));
        }
        // The commit goes right behind "done", and rolls back if that raises. `Transaction::commit` cannot be sent while
        // "done" borrows the transaction, so the chain leaves an empty one for dropping `tx` to roll back.
        let done = settle::call(job.mailbox, job.done, true);
        let (marked, committed) =
            within(ENDING, join(done.send(tx.client()), tx.batch_execute("COMMIT AND CHAIN"))).await?;
        self.store.conclude(job, marked.and(committed))
    }
}

#[async_trait]
impl<A: Send + 'static> Handler for InTransaction<A> {
    fn shape(&self) -> Shape {
        self.style.shape(self.store.inner.for_handlers.size())
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.store.clone()))
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        let arguments = (self.style.arguments)(&job)?;
        let mut session = self.store.inner.for_handlers.session(patience(&job)).await.map_err(Failure::unavailable)?;
        let begun = within(patience(&job) / 2, answer(session.transaction())).await;
        let outcome = self.attempt(&job, arguments, begun?.map_err(Failure::unavailable)?).await;
        session.is_clean = is_reusable(&outcome);
        outcome
    }
}
