//! Lets requests that arrive together share a commit. None waits for company.

use super::refusal::Refusal;
use ackord::{Message, Store};
use futures::{StreamExt, future::join_all, stream};
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

/// The most requests in one commit.
const GROUP: usize = 256;
/// More than one, so that a commit which waits for a lock does not hold up every sender.
const COMMITS: usize = 2;

struct Request {
    messages: Vec<Message>,
    reply: oneshot::Sender<Result<(), Refusal>>,
}

/// Its task ends when it is dropped.
pub struct Committer(mpsc::Sender<Request>);

impl Committer {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let (sender, mut receiver) = mpsc::channel(GROUP);
        tokio::spawn(async move {
            let groups = stream::poll_fn(|context| receiver.poll_recv(context)).ready_chunks(GROUP);
            groups.for_each_concurrent(COMMITS, |group| commit(&*store, group)).await;
        });
        Self(sender)
    }

    /// Returns once all of `messages` are committed, or with the reason why not.
    pub async fn submit(&self, messages: Vec<Message>) -> Result<(), Refusal> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(Request { messages, reply }).await.map_err(|_| Refusal::unconfirmed())?;
        outcome.await.map_err(|_| Refusal::unconfirmed())?
    }
}

async fn commit(store: &dyn Store, mut group: Vec<Request>) {
    group.retain(|request| !request.reply.is_closed());
    let messages: Vec<_> = group.iter().flat_map(|request| &request.messages).cloned().collect();
    match store.submit(&messages).await {
        // Nothing was stored, and the fault is one request's. Alone, each gets its own answer.
        Err(error) if group.len() > 1 && !error.is_outage() => {
            let alone =
                async |Request { messages, reply }| reply.send(store.submit(&messages).await.map_err(Into::into));
            join_all(group.into_iter().map(alone)).await;
        }
        outcome => {
            let outcome = outcome.map_err(Refusal::from);
            for request in group {
                let _ = request.reply.send(outcome.clone());
            }
        }
    }
}
