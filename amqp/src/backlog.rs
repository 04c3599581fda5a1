//! Bounding the bytes that wait between a consumer's socket and its subscriber.

use crate::{Deliveries, Fault};
use futures::{StreamExt, stream};
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// Several batches' worth, so that the socket is read while one is stored.
const CAPACITY: usize = 8 << 20;

/// The bytes that one connection has read and its subscriber has not taken.
///
/// RabbitMQ limits prefetch only by count, and clients read all that it sends. So a backend [adds](Self::add) what it
/// reads, and stops reading while this is full. It must go on writing, and not take the pause for a silent broker.
///
/// A backend may count framing and headers, of which nothing is taken off with a delivery. The count starts again
/// whenever the subscriber finds nothing waiting, which also lets in a message that is larger than the capacity.
#[derive(Clone, Default)]
pub struct Backlog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    room: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` on a connection that does not consume, or has ended.
    bytes: Option<usize>,
    reader: Option<Waker>,
    subscriber: Option<Waker>,
}

impl State {
    fn is_full(&self) -> bool {
        self.bytes.is_some_and(|bytes| bytes >= CAPACITY)
    }
}

impl Backlog {
    /// Starts counting, and then runs `consume`. Each delivery that is taken from the result makes room.
    pub async fn track(&self, consume: impl Future<Output = Result<Deliveries, Fault>>) -> Result<Deliveries, Fault> {
        self.0.state.lock().bytes = Some(0);
        let (mut deliveries, backlog) = (consume.await?, self.clone());
        let tracked = stream::poll_fn(move |context| {
            let next = deliveries.poll_next_unpin(context);
            backlog.update(|state| {
                state.bytes = state.bytes.map(|bytes| match &next {
                    Poll::Ready(Some(Ok((_, message)))) => bytes.saturating_sub(message.body.len()),
                    _ => 0,
                });
                state.subscriber = next.is_pending().then(|| context.waker().clone());
            });
            next
        });
        Ok(tracked.boxed())
    }

    /// Counts bytes that were read, and says whether these were the ones that filled it.
    pub fn add(&self, read: usize) -> bool {
        self.update(|state| state.bytes = state.bytes.map(|bytes| bytes.saturating_add(read)))
    }

    /// Stops counting, so that nothing waits for room. Call it before ending the connection.
    pub fn release(&self) {
        self.update(|state| state.bytes = None);
    }

    /// Whether reading should stop.
    pub fn is_full(&self) -> bool {
        self.0.state.lock().is_full()
    }

    /// Ready while there is room. Only the last caller is woken.
    pub fn poll_room(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.0.state.lock();
        if !state.is_full() {
            return Poll::Ready(());
        }
        state.reader = Some(context.waker().clone());
        Poll::Pending
    }

    /// Blocks the thread until there is room.
    pub fn wait_for_room(&self) {
        self.0.room.wait_while(&mut self.0.state.lock(), |state| state.is_full());
    }

    /// Makes a change, wakes the side whose turn it now is, and says whether the change filled it.
    fn update(&self, change: impl FnOnce(&mut State)) -> bool {
        let mut state = self.0.state.lock();
        let was_full = state.is_full();
        change(&mut state);
        let is_full = state.is_full();
        let waiting = match (was_full, is_full) {
            // It may be waiting for the rest of one huge message.
            (false, true) => state.subscriber.take(),
            (true, false) => {
                self.0.room.notify_all();
                state.reader.take()
            }
            _ => None,
        };
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
        is_full && !was_full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_does_not_consume_is_never_full() {
        assert!(!Backlog::default().add(2 * CAPACITY));
    }

    #[tokio::test]
    async fn a_message_larger_than_the_capacity_is_let_in_while_the_subscriber_waits() -> Result<(), Fault> {
        let backlog = Backlog::default();
        let mut deliveries = backlog.track(async { Ok(stream::pending().boxed()) }).await?;
        tokio::spawn(async move { deliveries.next().await });
        for _ in 0..4 {
            assert!(backlog.add(CAPACITY));
            let room = std::future::poll_fn(|context| backlog.poll_room(context));
            assert!(tokio::time::timeout(std::time::Duration::from_secs(30), room).await.is_ok());
        }
        Ok(())
    }
}
