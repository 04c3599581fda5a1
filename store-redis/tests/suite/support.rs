use ackord_core::broker::Limit;
use ackord_core::lifecycle::{Event, Rules, step};
use ackord_core::store::{Admin, Change, Claimed, MailboxStore, Token};
use ackord_core::{Error, Failure, Mailbox, Message, Progress, State, Timestamp};
use ackord_store_redis::RedisStore;
use ackord_testkit::Server;
use std::ops::Range;
use std::time::Duration;

pub const OUTBOX: &Mailbox = &Mailbox::Outbox;
pub const LEASE: Duration = Duration::from_secs(600);
pub const PATIENCE: Duration = Duration::from_secs(30);

pub async fn private_store(config: &str) -> (Server, RedisStore) {
    let server = Server::redis(config);
    let store = RedisStore::connect(&server.url()).await.unwrap();
    (server, store)
}

/// Asserts that `url` is refused for good, in words that include `expected`.
pub async fn assert_refused(url: &str, expected: &[&str]) {
    let error = RedisStore::connect(url).await.unwrap_err();
    assert!(matches!(error, Error::Config { .. }), "{error:?}");
    for words in expected {
        assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    }
    assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
}

pub fn assert_outage<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.is_outage() && error.to_string().contains(expected), "{error:?}");
}

pub fn messages(name: &str, numbers: Range<usize>) -> Vec<Message> {
    numbers.map(|number| Message::with_id(format!("{name}-{number}"), "topic", "body")).collect()
}

pub async fn claim(store: &RedisStore, messages: usize) -> Vec<Claimed> {
    store.claim(OUTBOX, Limit { messages, bytes: usize::MAX }, LEASE).await.unwrap()
}

pub fn change(token: Token, progress: &Progress, event: Event<'_>) -> Change {
    Change::new(token, step(progress, event, &Rules::default(), 0.0).unwrap())
}

pub fn successes(claimed: &[Claimed]) -> Vec<Change> {
    let event = Event::Succeeded { expect: &[], at: Timestamp::UNIX_EPOCH };
    claimed.iter().map(|claimed| change(claimed.token, &claimed.progress, event)).collect()
}

pub fn death(claimed: &Claimed) -> Change {
    change(claimed.token, &claimed.progress, Event::Failed(&Failure::permanent("no good")))
}

pub async fn settle(store: &RedisStore, changes: &[Change]) {
    assert_eq!(store.settle(OUTBOX, changes).await.unwrap(), vec![true; changes.len()]);
}

/// Claims and finishes up to `limit` messages, and returns their ids.
pub async fn finish(store: &RedisStore, limit: usize) -> Vec<String> {
    let claimed = claim(store, limit).await;
    settle(store, &successes(&claimed)).await;
    claimed.into_iter().map(|claimed| claimed.message.id).collect()
}

pub async fn count(store: &RedisStore, state: State) -> u64 {
    store.stats().await.unwrap().get(OUTBOX).map_or(0, |stats| stats.count(state))
}
