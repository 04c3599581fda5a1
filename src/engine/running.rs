//! Wires the parts together, and owns their tasks.

use super::connection::Connection;
use super::consumer::Consumer;
use super::intake::Intake;
use super::receipts::{self, Listener};
use super::relay::Relay;
use super::worker::{Desk, Offers, Work, Worker};
use super::{Engine, Settings, announce, cleanup};
use crate::admin::Filter;
use crate::alerts::AlertSink;
use crate::{Broker, Exponential, Handler, Mailbox, Queue, RetryPolicy, State, Store};
use futures::FutureExt;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::task::JoinSet;

/// What to run.
pub(crate) struct Plan {
    pub relay: bool,
    pub receipt_queue: Option<Queue>,
    pub consumers: Vec<(Queue, Arc<dyn Handler>)>,
    pub sinks: Vec<(String, Arc<dyn AlertSink>)>,
}

pub(crate) struct Running {
    pub engine: Arc<Engine>,
    pub tasks: tokio::sync::Mutex<JoinSet<()>>,
    connection: Arc<Connection>,
    desks: Vec<Arc<Desk>>,
    intakes: Vec<Arc<Intake>>,
    receipts: Option<(Arc<Listener>, Arc<Intake>)>,
}

pub(crate) fn start(store: Arc<dyn Store>, broker: Arc<dyn Broker>, settings: Settings, plan: Plan) -> Running {
    let engine = Arc::new(Engine {
        random: settings.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed).into(),
        sinks: plan.sinks.iter().map(|(name, _)| Mailbox::Alerts(name.clone())).collect(),
        store,
        broker,
        settings,
        monitor: Default::default(),
        stop: Default::default(),
        interrupt: Default::default(),
        isolation: Default::default(),
        store_faltered: Default::default(),
        fatal: Default::default(),
    });
    plan.consumers.iter().for_each(|(queue, _)| engine.broker.register(&queue.topology));
    let mut running = Running {
        connection: Arc::new(Connection::new(engine.clone())),
        engine,
        tasks: Default::default(),
        desks: Vec::new(),
        intakes: Vec::new(),
        receipts: None,
    };
    if !plan.consumers.is_empty() {
        let work = receipts::Outgoing { connection: running.connection.clone() };
        running.serve(running.desk(Mailbox::ReceiptsOut, Arc::new(Exponential::default())), work);
    }
    for (queue, handler) in plan.consumers {
        running.consume(queue, handler);
    }
    if plan.relay {
        running.relay(plan.receipt_queue);
    }
    for (name, sink) in plan.sinks {
        let desk = running.desk(Mailbox::Alerts(name), Arc::new(Exponential::forever(Duration::from_secs(1))));
        running.serve(desk.clone(), announce::work(desk, sink));
    }
    running.spawn(running.connection.clone().keep(running.intakes.clone()));
    running.spawn(cleanup::run(running.engine.clone(), running.desks.clone(), running.intakes.clone()));
    running
}

impl Running {
    fn desk(&self, mailbox: Mailbox, retry: Arc<dyn RetryPolicy>) -> Arc<Desk> {
        Arc::new(Desk::new(self.engine.clone(), mailbox, retry))
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let engine = self.engine.clone();
        self.tasks.get_mut().spawn(async move {
            if let Err(panic) = AssertUnwindSafe(task).catch_unwind().await {
                engine.fail(format!("a task of ackord {}", crate::Failure::panicked(&*panic)));
            }
        });
    }

    fn serve(&mut self, desk: Arc<Desk>, work: impl Work) -> Offers {
        let (worker, offers) = Worker::new(desk.clone(), Arc::new(work));
        self.desks.push(desk);
        self.spawn(worker.run());
        offers
    }

    fn consume(&mut self, queue: Queue, handler: Arc<dyn Handler>) {
        let desk = self.desk(Mailbox::inbox(&queue.consumer), queue.retry.clone());
        let offers = self.serve(desk.clone(), Consumer::new(desk.clone(), handler, queue.concurrency, queue.deadline));
        let intake = Arc::new(Intake::new(desk, queue));
        self.intakes.push(intake.clone());
        self.spawn(intake.run(offers));
    }

    fn relay(&mut self, receipt_queue: Option<Queue>) {
        let queue =
            receipt_queue.unwrap_or_else(|| Queue::new(format!("ackord.receipts.{}", self.engine.store.identity())));
        let listener = Arc::new(Listener::new(self.engine.clone(), &queue));
        let outbox = self.desk(Mailbox::Outbox, self.engine.settings.rules.retry.clone());
        self.serve(outbox, Relay::new(self.connection.clone(), listener.clone()));

        let desk = self.desk(Mailbox::ReceiptsIn, queue.retry.clone());
        let offers = self.serve(desk.clone(), receipts::Incoming { engine: self.engine.clone() });
        let intake = Arc::new(Intake::new(desk, queue));
        self.receipts = Some((listener.clone(), intake.clone()));
        self.spawn(async move {
            if listener.needed().await.is_some() {
                intake.run(offers).await;
            }
        });
    }

    /// Waits until each part has had the broker's first answer, or has found it down.
    pub async fn greeted(&self) {
        self.connection.greeted.cancelled().await;
        for intake in &self.intakes {
            intake.greeted.cancelled().await;
        }
    }

    pub fn disconnect(&self) {
        self.connection.close();
    }

    pub async fn is_idle(&self, quiet: Duration) -> bool {
        let hears_no_receipts = |(listener, intake): &(Arc<Listener>, Arc<Intake>)| {
            !listener.is_needed() || intake.is_standing_by() || intake.is_refused() || intake.is_quiet(quiet)
        };
        let are_quiet =
            || self.intakes.iter().all(|intake| intake.is_quiet(quiet)) && self.receipts.iter().all(hears_no_receipts);
        // Receipts and alerts go to others, who may never come back: one try at each is enough.
        let is_errand = |desk: &Desk| matches!(desk.mailbox, Mailbox::ReceiptsOut | Mailbox::Alerts(_));
        if !are_quiet() || self.desks.iter().any(|desk| desk.has_work_in_hand() && !is_errand(desk)) {
            return false;
        }
        let untried = Filter { state: Some(State::Pending), limit: 1, ..Filter::default() };
        for desk in &self.desks {
            let busy = match self.engine.store.busy(&desk.mailbox).await {
                Ok(true) if is_errand(desk) => {
                    self.engine.store.list(&desk.mailbox, &untried).await.map(|found| !found.is_empty())
                }
                busy => busy,
            };
            if busy.unwrap_or(true) {
                return false;
            }
        }
        are_quiet()
    }
}
