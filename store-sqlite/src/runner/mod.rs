//! The thread on which handlers run, and their turns at the write lock.

mod attempt;

use crate::file::{BRIEF, Patience};
use crate::store::Shared;
use crate::{Transaction, fault};
use ackord_core::handler::Handled;
use ackord_core::store::Change;
use ackord_core::{Error, Failure};
use attempt::Guarded;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, oneshot};

/// Handlers leave the lock free for at least this fraction of the time that they hold it. Other processes can only
/// poll for it, and would never find it free between one handler and the next.
const REST_DIVISOR: u32 = 10;
/// A shorter rest is put off until it has added up.
const SHORTEST_REST: Duration = Duration::from_millis(3);
/// Long enough for a connection with SQLite's own busy time-out, which tries every 100 ms.
const LONGEST_REST: Duration = Duration::from_millis(110);

/// A handler, bound to its arguments.
pub(crate) type Body = Box<dyn FnOnce(&Transaction) -> Result<(), Failure> + Send>;

pub(crate) struct Task {
    pub body: Body,
    pub mailbox: String,
    pub done: Vec<Change>,
}

#[derive(Default)]
pub(crate) struct Runners(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    runner: Option<Runner>,
    /// When the last handler ended, and the rest that was owed then.
    rest: Option<(Instant, Duration)>,
}

impl Runners {
    pub async fn run(&self, store: &Shared, task: Task, deadline: Duration) -> Result<Handled, Failure> {
        // A wait for the lock must end as an outage before the deadline would charge it to the message.
        let (patience, _caller) = Patience::new(BRIEF.min(deadline / 2));
        let mut idle = tokio::time::timeout(patience.left(), self.0.lock()).await.map_err(|_| fault::locked())?;
        if idle.owed() >= SHORTEST_REST {
            tokio::time::sleep(idle.owed().min(patience.left() / 2)).await;
        }
        let owed = idle.owed();
        let _turn = store.writer.turn(&patience).await?;
        let runner = idle.runner.take().map_or_else(|| Runner::start(store), Ok)?;

        let began = Instant::now();
        let (reply, outcome) = oneshot::channel();
        // If the thread is gone, `reply` is dropped here, and that is reported below.
        runner.orders.send(Order { task, patience, span: tracing::Span::current(), reply }).ok();
        let outcome =
            outcome.await.map_err(|_| Error::unavailable("the thread that runs SQLite handlers has ended"))?;

        let rest = (owed + began.elapsed() / REST_DIVISOR).min(LONGEST_REST);
        *idle = Idle { runner: Some(runner), rest: Some((Instant::now(), rest)) };
        store.watcher.hurry();
        outcome
    }
}

impl Idle {
    fn owed(&self) -> Duration {
        self.rest.map_or(Duration::ZERO, |(ended, rest)| rest.saturating_sub(ended.elapsed()))
    }
}

struct Order {
    task: Task,
    patience: Patience,
    span: tracing::Span,
    reply: oneshot::Sender<Result<Handled, Failure>>,
}

/// A thread with a connection. Dropping this cuts off the handler that it runs, and the thread then ends.
///
/// It is not one of the runtime's blocking threads, since a runtime waits for those when it shuts down.
struct Runner {
    orders: mpsc::Sender<Order>,
    guarded: Arc<Guarded>,
}

impl Runner {
    fn start(store: &Shared) -> Result<Self, Error> {
        let (orders, inbox) = mpsc::channel::<Order>();
        let guarded = Arc::new(Guarded::new(store.path.clone(), store.writer.stall.clone()));
        let runner = Self { orders, guarded: guarded.clone() };
        spawn("ackord-handler", move || {
            for Order { task, patience, span, reply } in inbox {
                reply.send(span.in_scope(|| guarded.attempt(task, &patience))).ok();
            }
        })?;
        Ok(runner)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.guarded.cut_off() {
            let guarded = self.guarded.clone();
            // With no thread to be had, the lock is freed when the handler next writes or returns.
            spawn("ackord-rollback", move || guarded.take_away()).ok();
        }
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Error::unavailable("cannot start a thread").because(error))
}
