//! What calls cost the server, counted in commands so that a slow machine changes nothing.

use crate::support::*;
use ackord_core::lifecycle::Event;
use ackord_core::store::{Admin, Filter, MailboxStore, Prune};
use ackord_core::{Error, Message, State};
use ackord_store_redis::RedisStore;
use ackord_testkit::{Server, eventually, redis_url};
use std::time::Duration;

/// Many times a batch, a page and what Lua can unpack at once.
const MANY: usize = 20_000;

/// How many commands the server runs during `work`, those inside scripts included.
async fn commands(server: &Server, work: impl Future<Output = ()>) -> u64 {
    server.ctl(["CONFIG", "RESETSTAT"]);
    work.await;
    let calls = |line: &str| line.split_once(":calls=")?.1.split(',').next()?.parse::<u64>().ok();
    server.ctl(["INFO", "commandstats"]).lines().filter_map(calls).sum()
}

/// The commands that a batch of 1,000 costs from submit to finish.
async fn batch_cost(server: &Server, store: &RedisStore, name: &str) -> u64 {
    let batch = async {
        store.submit(&messages(name, 0..1000)).await.unwrap();
        assert_eq!(finish(store, 1000).await.len(), 1000);
    };
    commands(server, batch).await
}

#[tokio::test]
async fn work_costs_the_same_beside_any_number_of_finished_future_and_blocked_messages() {
    let (server, store) = private_store("").await;
    let keyed = |numbers| messages("blocked", numbers).into_iter().map(|message| message.key("k")).collect::<Vec<_>>();
    store.submit(&keyed(0..1)).await.unwrap();
    settle(&store, &[death(&claim(&store, 1).await[0])]).await;
    let alone = batch_cost(&server, &store, "first").await;
    assert!(alone < 50, "{alone}");

    store.submit(&messages("finished", 0..MANY)).await.unwrap();
    while !finish(&store, MANY).await.is_empty() {}
    let tomorrow = |message: Message| message.delay(Duration::from_secs(24 * 3600));
    store.submit(&messages("future", 0..MANY).into_iter().map(tomorrow).collect::<Vec<_>>()).await.unwrap();
    store.submit(&keyed(1..MANY)).await.unwrap();
    store.submit(&[Message::with_id("rare", "rare", "").key("rare")]).await.unwrap();
    assert_eq!(finish(&store, 10).await, ["rare"]);
    // The first batch of a minute also looks for old throughput figures.
    assert!(batch_cost(&server, &store, "second").await <= alone + 1);

    for (filter, expected) in [
        (Filter { topic: Some("rare".into()), ..Filter::default() }, vec!["rare"]),
        (Filter { key: Some("rare".into()), state: Some(State::Confirmed), ..Filter::default() }, vec!["rare"]),
        (Filter { error: Some("good".into()), newest_first: true, ..Filter::default() }, vec!["blocked-0"]),
        (Filter { older_than: Some(Duration::from_secs(3600)), ..Filter::default() }, vec![]),
        (Filter { newer_than: Some(Duration::ZERO), ..Filter::default() }, vec![]),
    ] {
        let list = async {
            let found = store.list(OUTBOX, &filter).await.unwrap();
            assert_eq!(found.iter().map(|summary| summary.id.as_str()).collect::<Vec<_>>(), expected);
        };
        assert!(commands(&server, list).await < 20, "{filter:?}");
    }
    let figures = async {
        assert_eq!(store.stats().await.unwrap()[OUTBOX].blocked_keys, 1);
        assert_eq!(store.overview(OUTBOX, 10).await.unwrap().blocked_keys[0].followers, MANY as u64 - 1);
        assert_eq!(store.get(OUTBOX, "blocked-9999").await.unwrap().unwrap().blocker.unwrap(), "blocked-0");
    };
    assert!(commands(&server, figures).await < 50);

    let dead = store.peek(OUTBOX, &["blocked-0"]).await.unwrap().remove(0).unwrap();
    settle(&store, &[change(dead.token, &dead.progress, Event::Replayed)]).await;
    for number in 0..5 {
        let next = async { assert_eq!(finish(&store, 1000).await, [format!("blocked-{number}")]) };
        assert!(commands(&server, next).await < 50);
    }
}

#[tokio::test]
async fn a_large_submit_is_all_or_none_and_lists_page_through_it() {
    let store = RedisStore::connect(&redis_url()).await.unwrap();
    let all = messages("m", 0..9000);
    store.submit(&all[8999..]).await.unwrap();
    let differing = [&all[..8999], &[Message::with_id("m-8999", "topic", "BODY")]].concat();
    assert!(matches!(store.submit(&differing).await, Err(Error::Conflict { id }) if id == "m-8999"));
    assert_eq!(count(&store, State::Pending).await, 1);

    store.submit(&all).await.unwrap();
    let listed = store.list(OUTBOX, &Filter { limit: 8500, newest_first: true, ..Filter::default() }).await.unwrap();
    assert!(listed.iter().map(|summary| &summary.id).eq(all[499..8999].iter().rev().map(|message| &message.id)));
}

#[tokio::test]
async fn pruning_leaves_nothing_of_a_message_behind() {
    let (server, store) = private_store("").await;
    let keyed = messages("m", 0..4).into_iter().map(|message| message.key("k").header("a", 1));
    store.submit(&keyed.collect::<Vec<_>>()).await.unwrap();
    for event in [Event::Replayed, Event::Discarded { remember: true }, Event::Discarded { remember: false }] {
        let claimed = claim(&store, 1).await.remove(0);
        settle(&store, &[death(&claimed)]).await;
        let dead = store.peek(OUTBOX, &[&claimed.message.id]).await.unwrap().remove(0).unwrap();
        settle(&store, &[change(dead.token, &dead.progress, event)]).await;
        finish(&store, 1).await;
        store.submit(&[Message::new("topic", "").key("k")]).await.unwrap();
    }
    while !finish(&store, 10).await.is_empty() {}
    assert_eq!(store.prune(OUTBOX, Prune::Bodies, Duration::ZERO, 2).await.unwrap(), 2);
    assert_eq!(store.prune(OUTBOX, Prune::Messages, Duration::ZERO, 100).await.unwrap(), 6);

    let keys = server.ctl(["KEYS", "*"]);
    let mut keys: Vec<_> = keys.lines().collect();
    keys.sort_unstable();
    assert_eq!(keys, ["ackord:counters:outbox", "ackord:mailboxes", "ackord:store", "ackord:throughput:outbox"]);
}

#[tokio::test]
async fn a_waiter_hears_of_another_process_s_work_without_polling() {
    let (server, sender) = private_store("").await;
    let worker = RedisStore::connect(&server.url()).await.unwrap();
    let waiting = tokio::spawn(async move { worker.wait(OUTBOX).await });
    let has_looked = async || server.ctl(["INFO", "commandstats"]).contains("cmdstat_zrange");
    eventually("a first look", PATIENCE, has_looked).await;

    // A running blocking task keeps a paused clock from jumping ahead, so no poll can end the wait.
    let (release, held) = std::sync::mpsc::channel::<()>();
    let holder = tokio::task::spawn_blocking(move || held.recv_timeout(PATIENCE).is_ok());
    tokio::time::pause();
    sender.submit(&messages("m", 0..1)).await.unwrap();
    waiting.await.unwrap().unwrap();
    let _ = release.send(());
    assert!(holder.await.unwrap(), "only a poll ended the wait");
}
