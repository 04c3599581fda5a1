//! A handler that notes its calls.

use crate::lab::until;
use ackord::{Attempt, Failure, Handler, IntoHandler, Message};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tokio::time::Instant;

#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Vec<Call>>>);

#[derive(Clone)]
pub struct Call {
    pub message: Message,
    pub at: Instant,
    succeeded: bool,
}

impl Seen {
    pub fn handler(&self) -> Arc<dyn Handler> {
        self.judging(|_, _| Ok(()))
    }

    /// A handler whose result `judge` gives, from the message and the number of the attempt.
    pub fn judging(
        &self,
        judge: impl Fn(&Message, u32) -> Result<(), Failure> + Clone + Send + Sync + 'static,
    ) -> Arc<dyn Handler> {
        let calls = self.0.clone();
        let handler = async move |(message, Attempt(attempt)): (Message, Attempt)| {
            let result = judge(&message, attempt);
            calls.lock().push(Call { message, at: Instant::now(), succeeded: result.is_ok() });
            result
        };
        handler.into_handler()
    }

    /// A handler that fails on the message `id` until the fault is mended.
    pub fn failing_on(&self, id: &'static str) -> (Arc<dyn Handler>, Fault) {
        let is_mended = Arc::new(AtomicBool::new(false));
        let fault = Fault(is_mended.clone());
        let judge = move |message: &Message, attempt| match message.id == id && !is_mended.load(SeqCst) {
            true => Err(format!("no rider at attempt {attempt}").into()),
            false => Ok(()),
        };
        (self.judging(judge), fault)
    }

    /// Every call, failed ones too.
    pub fn calls(&self) -> Vec<Call> {
        self.0.lock().clone()
    }

    /// The messages that were handled, in order.
    pub fn messages(&self) -> Vec<Message> {
        self.calls().into_iter().filter(|call| call.succeeded).map(|call| call.message).collect()
    }

    pub fn ids(&self) -> Vec<String> {
        self.messages().into_iter().map(|message| message.id).collect()
    }

    /// Waits until at least `count` messages were handled, and returns them.
    pub async fn until(&self, count: usize) -> Vec<Message> {
        let handled = async || self.0.lock().iter().filter(|call| call.succeeded).count();
        until(&format!("{count} handled messages"), handled, |handled| *handled >= count).await;
        self.messages()
    }
}

pub struct Fault(Arc<AtomicBool>);

impl Fault {
    pub fn mend(&self) {
        self.0.store(true, SeqCst);
    }
}
