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
        tx: Transaction<'_>,
    ) -> Result<Handled, Failure> {
        let work = async {
            for argument in arguments {
                (self.function)(argument, &tx).await?;
            }
            Ok(())
        };
        // The settings are sent first, and share a round trip with the handler's first statement.
        let (configured, worked) = join(tx.batch_execute(&store.handler_settings(job)), work).await;
        if let Err(failure) = configured.map_err(Failure::from).and(worked) {
            return Err(blame(failure, matches!(within(ENDING, tx.rollback()).await, Ok(Ok(())))));
        }
        let ending = async {
            let done = settle::call(job.mailbox, job.done, true);
            let marking = done.send_as(tx.client(), done.prepare(&tx).await?);
            // The commit goes right behind "done", and rolls back if that raises. `Transaction::commit` cannot be sent
            // while "done" borrows the transaction, so the chain leaves an empty one for dropping `tx` to roll back.
            let (marked, committed) = join(marking, tx.batch_execute("COMMIT AND CHAIN")).await;
            marked.and(committed)
        };
        store.conclude(job, within(ENDING, ending).await?)
    }
}

#[async_trait]
impl<A: Send + 'static> Attempt for InTransaction<A> {
    async fn run(&self, store: &PostgresStore, job: Job<'_>) -> Result<Handled, Failure> {
        let arguments = (self.arguments)(&job)?;
        let mut session = store.inner.for_handlers.session(patience(&job)).await.map_err(Failure::unavailable)?;
        let begun = within(patience(&job) / 2, answer(session.transaction())).await;
        let outcome = self.attempt(store, &job, arguments, begun?.map_err(Failure::unavailable)?).await;
        session.is_clean = is_reusable(&outcome);
        outcome
    }
}
