//! The application's side of a run: its orders, its handlers and its alert sink.

use super::schedule::{Kind, Order, Quirk, Route};
use crate::world::{Event, Host, StoreClient, ms};
use ackord::alerts::{Alert, AlertSink};
use ackord::core::handler::{Handled, Job, Shape};
use ackord::{Failure, Handler, IntoHandler, Message, Store, async_trait};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

pub const CONSUMERS: [&str; 2] = ["dispatch", "billing"];
pub const LEASE: Duration = ms(2000);
pub const DEADLINE: Duration = ms(4000);

#[derive(Default)]
pub struct Application {
    /// Every order that was enqueued, be it committed or not.
    pub orders: Mutex<BTreeMap<String, (Order, Message)>>,
    /// Whether the handlers' faults have been fixed.
    pub is_mended: AtomicBool,
    pub sink_down_until: Mutex<Option<Instant>>,
    runs: Mutex<BTreeMap<(&'static str, String), u32>>,
}

impl Application {
    pub fn place(&self, order: Order) -> Message {
        let mut orders = self.orders.lock();
        let id = format!("m{}", orders.len());
        let (exchange, topic) = match order.route {
            Route::Bound => ("orders", "order.placed"),
            Route::Unbound => ("orders", "unbound.placed"),
            Route::MissingExchange => ("missing", "order.placed"),
        };
        let mut message =
            Message::with_id(&id, topic, format!("the body of {id}")).exchange(exchange).header("for", &*id);
        message.key = order.key.map(|key| format!("k{key}"));
        message.delay = order.delay.map(ms);
        message.expect.extend(CONSUMERS.into_iter().filter(|_| order.wants_receipts).map(String::from));
        orders.insert(id, (order, message.clone()));
        message
    }

    /// What the handler does with the message this time.
    fn quirk(&self, consumer: &'static str, id: &str) -> Option<Quirk> {
        let (quirk, times) = self.orders.lock()[id].0.quirk.filter(|_| !self.is_mended.load(SeqCst))?;
        if quirk == Quirk::CrashTheProcess && consumer != CONSUMERS[0] {
            return None;
        }
        let mut runs = self.runs.lock();
        let run = runs.entry((consumer, id.into())).or_default();
        *run += 1;
        (*run <= times).then_some(quirk)
    }

    fn is_whole(&self, got: &Message) -> bool {
        let essence = |message: &Message| {
            (message.topic.clone(), message.key.clone(), message.body.clone(), message.headers.clone())
        };
        essence(&self.orders.lock()[&got.id].1) == essence(got)
    }
}

/// One consumer's handler in one process.
#[derive(Clone)]
pub struct Clerk {
    pub application: Arc<Application>,
    pub host: Arc<Host>,
    pub store: StoreClient,
    pub consumer: &'static str,
    pub kind: Kind,
}

/// Notes the end of a run, however it comes.
struct Run<'a>(&'a Clerk, &'a str);

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.0.host.world.note(Event::Ended { consumer: self.0.consumer.into(), id: self.1.into() });
    }
}

impl Clerk {
    pub fn handler(self) -> Arc<dyn Handler> {
        if self.kind != Kind::Plain {
            return Arc::new(self);
        }
        let plain = move |message: Message| async move {
            let _runs = self.work(&[&message]).await?;
            self.host.world.note(Event::Effect { consumer: self.consumer.into(), id: message.id.clone() });
            Ok::<_, Failure>(())
        };
        plain.into_handler()
    }

    async fn work<'a>(&'a self, messages: &[&'a Message]) -> Result<Vec<Run<'a>>, Failure> {
        let world = &self.host.world;
        self.host.gate().await;
        let start = |message: &&'a Message| {
            world.note(Event::Started { consumer: self.consumer.into(), id: message.id.clone() });
            Run(self, &message.id)
        };
        if messages.len() > 1 {
            world.note(Event::Note(format!("a batch of {} shares a transaction", messages.len())));
        }
        let runs = messages.iter().map(start).collect();
        for message in messages {
            if !self.application.is_whole(message) {
                world.note(Event::Misconduct(format!("a handler got {message:?}, which is not what was sent")));
            }
            world.travel().await;
            self.host.gate().await;
            match self.application.quirk(self.consumer, &message.id) {
                None => {}
                Some(Quirk::Slow) => sleep(LEASE + ms(500)).await,
                Some(Quirk::Unavailable) => return Err(Failure::unavailable("the bank is closed")),
                Some(Quirk::Fail) => return Err(Failure::retryable("no rider is free")),
                Some(Quirk::FailForGood) => return Err(Failure::permanent("no such street")),
                // Unlike `panic!`, this prints nothing.
                Some(Quirk::Panic) => std::panic::resume_unwind(Box::new("on purpose")),
                Some(Quirk::Hang) => std::future::pending().await,
                Some(Quirk::CrashTheProcess) => self.host.crash(),
            }
            self.host.gate().await;
        }
        Ok(runs)
    }
}

#[async_trait]
impl Handler for Clerk {
    fn shape(&self) -> Shape {
        Shape { batch: if self.kind == Kind::Batch { 8 } else { 1 }, concurrency: 4, max_concurrency: 4 }
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.store.clone()))
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        // A transaction's work shows only when it commits, so its run ends before the reply is back.
        drop(self.work(&job.messages.iter().map(|claimed| &claimed.message).collect::<Vec<_>>()).await?);
        Ok(self.store.commit(self.consumer, job).await?)
    }
}

pub struct Pager(pub Arc<Application>, pub Arc<Host>);

#[async_trait]
impl AlertSink for Pager {
    async fn announce(&self, alert: &Alert) -> Result<(), Failure> {
        self.1.gate().await;
        if *self.0.sink_down_until.lock() > Some(Instant::now()) {
            return Err("the pager is down".into());
        }
        let Alert { mailbox, id, alert_id, .. } = alert.clone();
        self.1.world.note(Event::Announced { mailbox, id, alert_id });
        Ok(())
    }
}
