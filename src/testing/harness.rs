use crate::admin::{Filter, Record, Summary};
use crate::{Ackord, Error, IntoHandler, LocalBroker, Mailbox, Message, Queue, Sender, State};
use ackord_core::store::IntoStore;
use std::time::Duration;
use tokio::time::sleep;

/// Runs one handler under the real engine and the local broker, a step at a time.
///
/// Each step returns when the handler has nothing left to do for now, so a test needs no sleep. No relay runs:
/// what the handler enqueues stays in the outbox, for [`enqueued`](Self::enqueued) to show.
///
/// ```
/// use ackord::testing::{Harness, MemoryStore};
/// use ackord::{Json, MailboxStore, Message, Queue, State};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), ackord::Error> {
/// let store = MemoryStore::new();
/// let outbox = store.clone();
/// let assign_rider = async move |Json(order): Json<u64>| {
///     Ok(outbox.submit(&[Message::json("rider.assigned", &order)?]).await?)
/// };
/// let harness = Harness::start(store, Queue::new("dispatch"), assign_rider).await?;
///
/// harness.deliver_twice(Message::json("dispatch", &17)?.id("order-17")).await?;
///
/// assert_eq!(harness.state("order-17").await?, State::Confirmed);
/// let enqueued = harness.enqueued().await?;
/// assert_eq!(enqueued.len(), 1);
/// assert_eq!(enqueued[0].body, "17");
/// # Ok(()) }
/// ```
#[must_use = "dropping the harness stops the handler"]
pub struct Harness {
    ackord: Ackord,
    sender: Sender,
    inbox: Mailbox,
}

impl Harness {
    /// Starts `handler` on `queue`. A transactional handler needs the store that made it.
    pub async fn start<Kind>(
        store: impl IntoStore,
        queue: Queue,
        handler: impl IntoHandler<Kind>,
    ) -> Result<Self, Error> {
        let (broker, inbox) = (LocalBroker::new(), Mailbox::inbox(&queue.consumer));
        let ackord = Ackord::builder(store, broker.clone()).relay(false).consume(queue, handler).start().await?;
        Ok(Self { ackord, sender: Sender::new(broker), inbox })
    }

    /// Delivers `message` now, whatever its delay, and waits for the attempts that are due.
    ///
    /// It is routed as a broker would route it, so this fails unless its topic is the queue's name or a binding takes
    /// it. A handler's failure is no error here: see [`record`](Self::record).
    pub async fn deliver(&self, mut message: Message) -> Result<(), Error> {
        (message.delay, message.expect) = (None, Vec::new());
        let sent = self.sender.send(message).await;
        sent.map_err(|error| Error::config("the message was not delivered").because(error))?;
        self.rest().await
    }

    /// Delivers `message`, and then the copy that a broker sends when it has lost an ack.
    pub async fn deliver_twice(&self, message: Message) -> Result<(), Error> {
        self.deliver(message.clone()).await?;
        self.deliver(message).await
    }

    /// Lets `time` pass, and waits for the attempts that fall due in it.
    ///
    /// With a [`MemoryStore`](super::MemoryStore) on tokio's paused clock, nothing really waits. Other stores have
    /// their own clocks, so leave tokio's running and give the queue short delays.
    ///
    /// ```
    /// use ackord::testing::{Harness, MemoryStore};
    /// use ackord::{Failure, Fixed, Message, Queue, State};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), ackord::Error> {
    /// let queue = Queue::new("dispatch").retry(Fixed::new(3, Duration::from_secs(60)));
    /// let assign_rider = async |_: Message| Err(Failure::retryable("no rider is free"));
    /// let harness = Harness::start(MemoryStore::new(), queue, assign_rider).await?;
    ///
    /// harness.deliver(Message::with_id("order-17", "dispatch", "{}")).await?;
    /// assert_eq!(harness.state("order-17").await?, State::Returned);
    ///
    /// harness.advance(Duration::from_secs(120)).await?;
    /// let progress = harness.record("order-17").await?.progress;
    /// assert_eq!((progress.state, progress.attempts), (State::Dead, 3));
    /// assert_eq!(progress.error.as_deref(), Some("no rider is free"));
    /// # Ok(()) }
    /// ```
    pub async fn advance(&self, time: Duration) -> Result<(), Error> {
        sleep(time).await;
        self.rest().await
    }

    /// The state of the delivered message `id`. It is an error if the inbox holds none.
    pub async fn state(&self, id: &str) -> Result<State, Error> {
        Ok(self.record(id).await?.progress.state)
    }

    /// The delivered message `id`, with its attempts, error and history. It is an error if the inbox holds none.
    pub async fn record(&self, id: &str) -> Result<Record, Error> {
        let found = self.ackord.store().get(&self.inbox, id).await?;
        found.ok_or_else(|| Error::config(format!("{} holds no message with the id {id:?}", self.inbox)))
    }

    /// Every message that has been committed to the outbox, oldest first.
    pub async fn enqueued(&self) -> Result<Vec<Message>, Error> {
        let mut messages = Vec::new();
        for Summary { id, .. } in self.list(&Mailbox::Outbox, None).await? {
            messages.extend(self.ackord.store().get(&Mailbox::Outbox, &id).await?.map(|record| record.message));
        }
        Ok(messages)
    }

    async fn list(&self, mailbox: &Mailbox, state: Option<State>) -> Result<Vec<Summary>, Error> {
        let (mut all, mut page) = (Vec::new(), Filter { state, ..Filter::default() });
        loop {
            let found = self.ackord.store().list(mailbox, &page).await?;
            let Some(last) = found.last() else { return Ok(all) };
            page.after = Some(last.seq);
            all.extend(found);
        }
    }

    /// Waits until no attempt is running or due.
    async fn rest(&self) -> Result<(), Error> {
        let mut pause = Duration::from_millis(1);
        // A look is many calls, and work can move past it between two of them. Two that agree saw nothing move.
        let mut last = None;
        loop {
            let look = self.resting().await?;
            if look.is_some() && look == last {
                return Ok(());
            }
            if look.is_none() {
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(20));
            }
            last = look;
        }
    }

    /// The messages that wait, or `None` if one of them is being attempted or could be.
    async fn resting(&self) -> Result<Option<Vec<Record>>, Error> {
        if self.ackord.health().stopped {
            self.ackord.stopped().await?;
        }
        let (store, mut waiting) = (self.ackord.store(), Vec::new());
        let now = store.now().await?;
        for state in State::ALL.into_iter().filter(|state| state.is_waiting()) {
            for Summary { id, .. } in self.list(&self.inbox, Some(state)).await? {
                waiting.extend(store.get(&self.inbox, &id).await?);
            }
        }
        let is_due = |record: &Record| record.blocker.is_none() && record.due.is_some_and(|due| due <= now);
        Ok((!waiting.iter().any(is_due)).then_some(waiting))
    }
}
