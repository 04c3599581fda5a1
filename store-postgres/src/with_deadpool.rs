//! Handlers on the store's own tokio-postgres connections.

use crate::database::{answer, within};
use crate::handler::{Arguments, Attempt, ENDING, Style, blame, is_reusable, patience};
use crate::{PostgresHandler, PostgresStore, SendFn, Transaction, settle};
use ackord_core::handler::{Handled, Input, Job};
use ackord_core::{Failure, async_trait};
use futures::future::{BoxFuture, join};

impl PostgresStore {
    /// A handler that gets each message in a transaction of its own. Its writes happen exactly once.
    ///
    /// The function must not end the transaction. An SQL error fails the attempt even if the function ignores it,
    /// unless it happened inside a savepoint that was rolled back.
    pub fn transactional<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(I, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<I, &'a Transaction<'t>>,
    {
        InTransaction::handler(self, Style::<I>::EACH, function)
    }

    /// The same, but up to 200 messages share a transaction. If one fails, all are rolled back, and they are tried
    /// again in smaller groups until it fails alone.
    pub fn shared<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(I, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<I, &'a Transaction<'t>>,
    {
        InTransaction::handler(self, Style::<I>::SHARED, function)
    }

    /// Like [`shared`](Self::shared), but the function gets up to 500 messages in one call, no two with the same key.
    pub fn batch<I: Input, F>(&self, function: F) -> PostgresHandler
    where
        F: AsyncFnOnce(Vec<I>, &Transaction<'_>) -> Result<(), Failure> + Clone + Send + Sync + 'static,
        F: for<'a, 't> SendFn<Vec<I>, &'a Transaction<'t>>,
    {
        InTransaction::handler(self, Style::<Vec<I>>::BATCH, function)
    }
}

type Function<A> = dyn for<'a, 't> Fn(A, &'a Transaction<'t>) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

struct InTransaction<A> {
    arguments: Arguments<A>,
    function: Box<Function<A>>,
}

impl<A: Send + 'static> InTransaction<A> {
    fn handler<F>(store: &PostgresStore, style: Style<A>, function: F) -> PostgresHandler
    where
        F: for<'a, 't> SendFn<A, &'a Transaction<'t>> + Clone + Send + Sync + 'static,
    {
        let function: Box<Function<A>> = Box::new(move |argument, tx| Box::pin(function.clone()(argument, tx)));
        let shape = style.shape(store.inner.for_handlers.capacity());
        PostgresHandler::new(store, shape, Self { arguments: style.arguments, function })
    }

    async fn attempt(
        &self,
        store: &PostgresStore,
        job: &Job<'_>,
        arguments: Vec<A>,
        tx: &Transaction<'_>,
    ) -> Result<Handled, Failure> {
        for argument in arguments {
            if let Err(failure) = (self.function)(argument, tx).await {
                return Err(blame(failure, matches!(within(ENDING, tx.batch_execute("ROLLBACK")).await, Ok(Ok(())))));
            }
        }
        let ending = async {
            let done = settle::call(job.mailbox, job.done, true);
            let named = done.prepare(tx).await;
            // The commit goes right behind "done", and rolls back if that raises.
            let end = tx.batch_execute(if named.is_ok() { "COMMIT" } else { "ROLLBACK" });
            let (marked, ended) = join(async { done.send_as(tx.client(), named?).await }, end).await;
            marked.and(ended)
        };
        store.conclude(job, within(ENDING, ending).await?)
    }
}

#[async_trait]
impl<A: Send + 'static> Attempt for InTransaction<A> {
    async fn run(&self, store: &PostgresStore, job: Job<'_>) -> Result<Handled, Failure> {
        let arguments = (self.arguments)(&job)?;
        let mut connection = store.inner.for_handlers.get(patience(&job)).await.map_err(Failure::unavailable)?;
        let tx = connection.borrow_dependent();
        within(patience(&job) / 2, answer(tx.batch_execute(&store.begin(&job))))
            .await?
            .map_err(Failure::unavailable)?;
        let outcome = self.attempt(store, &job, arguments, tx).await;
        connection.is_clean = is_reusable(&outcome);
        outcome
    }
}
