//! One mailbox of the store under test, with short forms of the calls that cases make.

use crate::harness::eventually;
use ackord_core::broker::Limit;
use ackord_core::lifecycle::{self, Event, Next, Rules, Step};
use ackord_core::store::{Arrival, Change, Claimed, Entry, Filter, Record, Stats, Store, Stored, Token};
use ackord_core::{Cause, Failure, Mailbox, Message, Progress, State, Timestamp};
use std::sync::Arc;
use std::time::Duration;

/// A lease or delay that never ends during a case.
pub(super) const HOUR: Duration = Duration::from_secs(3600);
/// A lease or delay that a case waits out. Nothing relies on being quicker than it.
pub(super) const MOMENT: Duration = Duration::from_millis(100);
/// How coarsely a store may keep times.
pub(super) const TICK: Duration = Duration::from_millis(2);
pub(super) const MANY: Limit = Limit { messages: 1000, bytes: 1 << 30 };
pub(super) const NONE: [&str; 0] = [];

#[derive(Clone)]
pub(super) struct Fixture {
    pub store: Arc<dyn Store>,
    pub mailbox: Mailbox,
}

impl Fixture {
    /// Another mailbox of the same store.
    pub fn beside(&self, name: &str) -> Self {
        Self { store: self.store.clone(), mailbox: Mailbox::inbox(format!("{}-{name}", self.mailbox)) }
    }

    /// Adds messages in the way that is usual for the mailbox.
    pub async fn put(&self, messages: impl IntoIterator<Item = Message>) {
        if self.mailbox == Mailbox::Outbox {
            self.store.submit(&Vec::from_iter(messages)).await.unwrap();
        } else {
            self.arrive(messages, None).await;
        }
    }

    pub async fn arrive<A: Into<Arrival>>(
        &self,
        arrivals: impl IntoIterator<Item = A>,
        lease: Option<Duration>,
    ) -> Vec<Stored> {
        let arrivals: Vec<Arrival> = arrivals.into_iter().map(Into::into).collect();
        let stored = self.store.store(&self.mailbox, &arrivals, lease).await.unwrap();
        assert_eq!(stored.len(), arrivals.len(), "each arrival gets an answer");
        stored
    }

    /// Adds one message to a mailbox in which nothing else can be claimed, and claims it.
    pub async fn hold(&self, message: Message) -> Claimed {
        self.put([message]).await;
        self.claim_one().await
    }

    pub async fn claim(&self, limit: Limit, lease: Duration) -> Vec<Claimed> {
        self.store.claim(&self.mailbox, limit, lease).await.unwrap()
    }

    /// Claims for an hour until nothing is left.
    pub async fn claim_all(&self) -> Vec<Claimed> {
        let mut all = Vec::new();
        loop {
            match self.claim(MANY, HOUR).await {
                batch if batch.is_empty() => return all,
                batch => all.extend(batch),
            }
            assert!(all.len() < 100_000, "claims never run dry");
        }
    }

    /// The ids of all that can be claimed, sorted.
    pub async fn claim_ids(&self) -> Vec<String> {
        let mut ids = ids(&self.claim_all().await);
        ids.sort();
        ids
    }

    pub async fn claim_one(&self) -> Claimed {
        let mut claimed = self.claim_all().await;
        assert_eq!(claimed.len(), 1, "exactly one message can be claimed, not {:?}", ids(&claimed));
        claimed.remove(0)
    }

    pub async fn claim_when_due(&self) -> Claimed {
        eventually("a message to fall due", async || self.claim(MANY, HOUR).await.pop()).await
    }

    pub async fn renew(&self, tokens: &[Token], lease: Duration) -> Vec<Token> {
        let mut stale = self.store.renew(&self.mailbox, tokens, lease).await.unwrap();
        stale.sort();
        stale
    }

    /// Makes a lease run out.
    pub async fn expire(&self, token: Token) {
        assert_eq!(self.renew(&[token], Duration::from_millis(1)).await, [], "a current token is renewed");
        self.pass(TICK).await;
    }

    pub async fn settle(&self, changes: impl IntoIterator<Item = Change>) -> Vec<bool> {
        self.store.settle(&self.mailbox, &Vec::from_iter(changes)).await.unwrap()
    }

    /// Applies a step to the current version of a message.
    pub async fn apply(&self, id: &str, step: Step) {
        let change = Change::new(self.entry(id).await.token, step);
        assert_eq!(self.settle([change]).await, [true], "a change with the current token is applied");
    }

    /// Applies the lifecycle's answer to an event.
    pub async fn happen(&self, id: &str, event: Event<'_>) {
        let step = lifecycle::step(&self.entry(id).await.progress, event, &Rules::default(), 0.0);
        self.apply(id, step.expect("the event fits the message's state")).await;
    }

    pub async fn finish(&self, id: &str) {
        self.happen(id, Event::Succeeded { expect: &[], at: Timestamp::UNIX_EPOCH }).await;
    }

    pub async fn kill(&self, id: &str, reason: &str) {
        self.happen(id, Event::Failed(&Failure::permanent(reason))).await;
    }

    /// Kills a message and discards it, so that only its id is remembered.
    pub async fn discard(&self, id: &str) {
        self.kill(id, "unwanted").await;
        self.happen(id, Event::Discarded { remember: true }).await;
    }

    /// Confirms a message, which stays open for its receipt.
    pub async fn await_receipt(&self, id: &str) {
        self.happen(id, Event::Succeeded { expect: &["billing".into()], at: self.now().await }).await;
    }

    pub async fn peek(&self, id: &str) -> Option<Entry> {
        self.store.peek(&self.mailbox, &[id]).await.unwrap().remove(0)
    }

    pub async fn entry(&self, id: &str) -> Entry {
        self.peek(id).await.unwrap_or_else(|| panic!("{id:?} is not open"))
    }

    pub async fn get(&self, id: &str) -> Option<Record> {
        self.store.get(&self.mailbox, id).await.unwrap()
    }

    pub async fn record(&self, id: &str) -> Record {
        self.get(id).await.unwrap_or_else(|| panic!("{id:?} is not there"))
    }

    pub async fn history(&self, id: &str) -> Vec<Progress> {
        self.record(id).await.history.into_iter().map(|moment| moment.progress).collect()
    }

    pub async fn list(&self, filter: Filter) -> Vec<String> {
        self.store.list(&self.mailbox, &filter).await.unwrap().into_iter().map(|summary| summary.id).collect()
    }

    pub async fn listed(&self) -> Vec<String> {
        self.list(Filter { limit: 10_000, ..Filter::default() }).await
    }

    pub async fn stats(&self) -> Stats {
        self.store.stats().await.unwrap().remove(&self.mailbox).unwrap_or_default()
    }

    pub async fn busy(&self) -> bool {
        self.store.busy(&self.mailbox).await.unwrap()
    }

    pub async fn now(&self) -> Timestamp {
        self.store.now().await.unwrap()
    }

    /// Waits until more than `time` has passed on the store's clock.
    pub async fn pass(&self, time: Duration) {
        let end = self.now().await + time;
        tokio::time::sleep(time).await;
        eventually("the store's clock to move", async || (self.now().await > end).then_some(())).await;
    }

    /// Makes a call, and says when that was on the store's clock.
    pub async fn timed<T>(&self, call: impl Future<Output = T>) -> (T, Span) {
        let start = self.now().await;
        let result = call.await;
        (result, Span { start, end: self.now().await })
    }
}

/// A stretch of time on the store's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Span {
    pub fn plus(self, delay: Duration) -> Self {
        Self { start: self.start + delay, end: self.end + delay }
    }

    #[track_caller]
    pub fn assert_has(self, time: impl Into<Option<Timestamp>>) {
        let time = time.into().expect("the time is set");
        assert!(self.start - TICK <= time && time <= self.end + TICK, "{time} is outside {self:?}");
    }
}

pub(super) fn message(id: impl AsRef<str>) -> Message {
    let id = id.as_ref();
    Message::with_id(id, "order.placed", format!("the body of {id}"))
}

/// A message whose key is the first letter of its id.
pub(super) fn keyed(id: impl AsRef<str>) -> Message {
    message(&id).key(&id.as_ref()[..1])
}

pub(super) fn dead(message: Message) -> Arrival {
    Arrival { message, dead: Some(lifecycle::arrive_dead(Cause::Broker, "expired")) }
}

pub(super) fn ids(claimed: &[Claimed]) -> Vec<String> {
    claimed.iter().map(|claimed| claimed.message.id.clone()).collect()
}

/// A recorded step into `state`.
pub(super) fn step(state: State, next: Next) -> Step {
    let mut progress = Progress { state, attempts: 3, error: Some("no rider".into()), ..Progress::default() };
    progress.detail.doubtful = true;
    Step { progress, next, record: true }
}

/// The step of a success at the first attempt.
pub(super) fn success() -> Step {
    Step { progress: Progress::first_try(), next: Next::Finish, record: false }
}

#[track_caller]
pub(super) fn new(stored: &Stored) -> &Entry {
    match stored {
        Stored::New(entry) => entry,
        other => panic!("a new id was found as {other:?}"),
    }
}
