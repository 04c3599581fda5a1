//! Handlers whose writes commit together with "done".

use crate::runner::{Body, Task};
use crate::{SqliteStore, Transaction};
use ackord_core::handler::{Handled, Handler, Input, Job, Shape};
use ackord_core::store::Store;
use ackord_core::{Failure, async_trait};
use std::fmt;
use std::sync::Arc;

/// The most messages in a shared transaction.
const BATCH: usize = 500;

type Bind = dyn Fn(&Job<'_>) -> Result<Body, Failure> + Send + Sync;

/// A handler that runs in a transaction of a [`SqliteStore`]. See [`SqliteStore::transactional`].
#[derive(Clone)]
pub struct SqliteHandler {
    store: SqliteStore,
    batch: usize,
    bind: Arc<Bind>,
}

impl SqliteStore {
    /// A handler with a transaction for each message, in which it may also [`enqueue`](Self::enqueue). Its writes and
    /// "done" commit together, so they happen exactly once.
    ///
    /// It runs on a thread of the store's, and holds the file's only write lock while it does. So handlers run one at a
    /// time, should be short, and must write through the transaction that they are given and leave its end to the store.
    ///
    /// At its deadline it is rolled back from outside, and its later statements fail.
    pub fn transactional<I, F>(&self, handler: F) -> SqliteHandler
    where
        I: Input,
        F: Fn(I, &Transaction) -> Result<(), Failure> + Send + Sync + 'static,
    {
        SqliteHandler { batch: 1, ..self.shared(handler) }
    }

    /// Like [`transactional`](Self::transactional), with many messages to a transaction. If one fails, the others are
    /// rolled back and run again at no cost in attempts.
    pub fn shared<I, F>(&self, handler: F) -> SqliteHandler
    where
        I: Input,
        F: Fn(I, &Transaction) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.batch(move |inputs: Vec<I>, tx| inputs.into_iter().try_for_each(|input| handler(input, tx)))
    }

    /// Like [`shared`](Self::shared), with all of a transaction's messages in one call. No two have the same key.
    pub fn batch<I, F>(&self, handler: F) -> SqliteHandler
    where
        I: Input,
        F: Fn(Vec<I>, &Transaction) -> Result<(), Failure> + Send + Sync + 'static,
    {
        let handler = Arc::new(handler);
        let bind = move |job: &Job<'_>| -> Result<Body, Failure> {
            let (handler, inputs) = (handler.clone(), job.inputs()?);
            Ok(Box::new(move |tx| handler(inputs, tx)))
        };
        SqliteHandler { store: self.clone(), batch: BATCH, bind: Arc::new(bind) }
    }
}

#[async_trait]
impl Handler for SqliteHandler {
    fn shape(&self) -> Shape {
        Shape { batch: self.batch, concurrency: 1, max_concurrency: 1 }
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.store.clone()))
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        let task = Task { body: (self.bind)(&job)?, mailbox: job.mailbox.to_string(), done: job.done.to_vec() };
        self.store.0.runners.run(&self.store.0, task, job.deadline).await
    }
}

impl fmt::Debug for SqliteHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteHandler").field("store", &self.store).field("batch", &self.batch).finish_non_exhaustive()
    }
}
