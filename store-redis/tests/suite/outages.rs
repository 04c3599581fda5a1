//! A server that is full, read-only, busy, killed or cut off.

use crate::support::*;
use ackord_core::store::{Admin, Arrival, Coordinator, DedupStore, Filter, MailboxStore, Prune};
use ackord_core::{Mailbox, Message, State};
use ackord_store_redis::RedisStore;
use ackord_testkit::{Proxy, Server, eventually, redis_url};
use std::time::Duration;
use tokio::time::timeout;

fn port(server: &Server) -> String {
    server.url().rsplit(':').next().unwrap().into()
}

#[tokio::test]
async fn a_full_server_stores_nothing_by_halves_and_can_be_drained() {
    let (server, store) = private_store("maxmemory 4mb").await;
    let batch = |number: usize| -> Vec<_> {
        (0..20).map(|n| Message::with_id(format!("{number}-{n}"), "topic", vec![7; 10_000])).collect()
    };
    let mut batches = 0;
    while store.submit(&batch(batches)).await.is_ok() {
        batches += 1;
    }
    assert!(batches > 0);
    // Well over the limit, so that the few bytes that a refused request frees make no room.
    server.ctl(["CONFIG", "SET", "maxmemory", "1"]);
    assert_outage(store.submit(&batch(batches)).await, "maxmemory");
    let arrivals: Vec<Arrival> = batch(0).into_iter().map(Into::into).collect();
    assert_outage(store.store(&Mailbox::inbox("a"), &arrivals, None).await, "maxmemory");

    let store = RedisStore::connect(&server.url()).await.unwrap();
    let total = batches * 20;
    assert_eq!(store.stats().await.unwrap().len(), 1);
    assert_eq!(store.list(OUTBOX, &Filter { limit: usize::MAX, ..Filter::default() }).await.unwrap().len(), total);
    assert_eq!(store.get(OUTBOX, &format!("{batches}-0")).await.unwrap(), None);
    assert!(store.lead("intake", "me", LEASE).await.unwrap());
    store.wait(OUTBOX).await.unwrap();
    let claimed = claim(&store, total + 1).await;
    assert_eq!(claimed.len(), total);
    assert!(claimed.iter().all(|claimed| claimed.message.body.len() == 10_000));
    assert_eq!(store.renew(OUTBOX, &[claimed[0].token], LEASE).await.unwrap(), []);
    settle(&store, &successes(&claimed)).await;
    assert_eq!(store.prune(OUTBOX, Prune::Messages, Duration::ZERO, usize::MAX).await.unwrap(), total);

    server.ctl(["CONFIG", "SET", "maxmemory", "4mb"]);
    store.submit(&batch(batches)).await.unwrap();
}

#[tokio::test]
async fn a_read_only_server_is_an_outage_that_ends_unaided() {
    let (server, store) = private_store("").await;
    store.submit(&messages("m", 0..2)).await.unwrap();
    let claimed = claim(&store, 1).await;

    // The new primary never lets it copy anything, so it keeps its own data.
    let primary = Server::redis("rename-command PSYNC \"\"\nrename-command SYNC \"\"");
    server.ctl(["REPLICAOF", "127.0.0.1", &port(&primary)]);
    assert_outage(store.submit(&messages("m", 2..3)).await, "Redis is unavailable");
    assert_outage(store.settle(OUTBOX, &successes(&claimed)).await, "Redis is unavailable");
    server.ctl(["CONFIG", "SET", "replica-read-only", "no"]);
    assert_refused(&server.url(), &["replica-read-only no", "primary"]).await;

    server.ctl(["REPLICAOF", "NO", "ONE"]);
    settle(&store, &successes(&claimed)).await;
    assert_eq!(finish(&store, 10).await, ["m-1"]);
}

#[tokio::test]
async fn a_server_that_cannot_save_or_is_busy_is_an_outage_that_ends_unaided() {
    let (server, store) = private_store("busy-reply-threshold 10").await;
    // A directory in the snapshot's place makes saving fail, as a full disk does.
    let setting = |name| server.ctl(["CONFIG", "GET", name]).lines().nth(1).unwrap().to_owned();
    std::fs::create_dir(format!("{}/{}", setting("dir"), setting("dbfilename"))).unwrap();
    server.ctl(["CONFIG", "SET", "save", "3600 1"]);
    server.ctl(["BGSAVE"]);
    eventually("a failed save", PATIENCE, async || server.ctl(["INFO"]).contains("rdb_last_bgsave_status:err")).await;
    assert_outage(store.submit(&messages("m", 0..1)).await, "MISCONF");
    server.ctl(["CONFIG", "SET", "save", ""]);

    let mut other = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    other.send_packed_command(&redis::cmd("EVAL").arg("while true do end").arg(0).get_packed_command()).unwrap();
    eventually("a busy server", PATIENCE, async || store.now().await.is_err()).await;
    assert_outage(store.submit(&messages("m", 0..1)).await, "BUSY");
    assert_outage(RedisStore::connect(&server.url()).await, "BUSY");
    server.ctl(["SCRIPT", "KILL"]);
    eventually("recovery", PATIENCE, async || store.submit(&messages("m", 0..1)).await.is_ok()).await;
    assert_eq!(count(&store, State::Pending).await, 1);
}

#[tokio::test]
async fn everything_survives_sigkill_and_the_store_reconnects() {
    // Slow loading, during which the server answers, lets the store meet it half awake.
    let (server, store) = private_store("key-load-delay 5000\nloading-process-events-interval-bytes 1024").await;
    let keyed: Vec<_> = messages("m", 0..300).into_iter().enumerate().map(|(n, m)| m.key(n % 100)).collect();
    store.submit(&keyed).await.unwrap();
    finish(&store, 50).await;
    let claimed = claim(&store, 20).await;
    settle(&store, &[death(&claimed[0])]).await;
    let all = Filter { limit: usize::MAX, ..Filter::default() };
    let snapshot = async || (store.list(OUTBOX, &all).await.unwrap(), store.get(OUTBOX, "m-50").await.unwrap());
    let before = snapshot().await;

    server.kill();
    assert_outage(store.submit(&messages("late", 0..1)).await, "Redis");
    server.start();
    let is_back = async || store.now().await.inspect_err(|error| assert!(error.is_outage(), "{error}")).is_ok();
    eventually("recovery", PATIENCE, is_back).await;

    assert_eq!(snapshot().await, before);
    assert_eq!(RedisStore::connect(&server.url()).await.unwrap().identity(), store.identity());
    settle(&store, &successes(&claimed[1..])).await;
    while !finish(&store, 1000).await.is_empty() {}
    assert_eq!(count(&store, State::Confirmed).await, 297);
}

#[tokio::test]
async fn a_token_from_before_a_loss_of_data_settles_no_new_message() {
    let (server, store) = private_store("").await;
    store.submit(&messages("old", 0..1)).await.unwrap();
    let old = claim(&store, 1).await;
    server.ctl(["FLUSHALL"]);
    store.submit(&messages("new", 0..1)).await.unwrap();
    claim(&store, 1).await;
    assert_eq!(store.settle(OUTBOX, &successes(&old)).await.unwrap(), [false]);
}

#[tokio::test]
async fn cut_connections_are_replaced_and_not_leaked() {
    let url = redis_url();
    let proxy = Proxy::to(&url);
    let (near, far) = (RedisStore::connect(&url).await.unwrap(), RedisStore::connect(&proxy.url()).await.unwrap());
    for round in 0..20 {
        proxy.cut();
        let waiting = async { while far.wait(OUTBOX).await.is_err() {} };
        let submitting = async { near.submit(&messages("m", round..round + 1)).await.unwrap() };
        timeout(PATIENCE, async { tokio::join!(waiting, submitting) }).await.unwrap();
        eventually("a new connection", PATIENCE, async || far.now().await.is_ok()).await;
        assert_eq!(finish(&far, 10).await, [format!("m-{round}")]);
    }
    drop(far);
    eventually("no connection", PATIENCE, async || proxy.open() == 0).await;
}

#[tokio::test]
async fn a_silent_server_meets_a_deadline_and_its_connection_is_replaced() {
    let proxy = Proxy::to(redis_url());
    let store = RedisStore::connect(&proxy.url()).await.unwrap();
    proxy.swallow(true);
    tokio::time::pause();
    assert_outage(store.now().await, "did not answer");
    assert_outage(store.wait(OUTBOX).await, "did not answer");
    tokio::time::resume();
    proxy.swallow(false);
    store.now().await.unwrap();
}
