//! Several connections and stores on one file.

use crate::fixture::{MINUTE, Shop, attempt, attempt_within, done, effect, inbox, message};
use ackord_core::handler::Handled;
use ackord_core::store::{Admin, Filter, MailboxStore};
use ackord_core::{FailureKind, Mailbox, Message};
use ackord_store_sqlite::rusqlite::Connection;
use std::time::Duration;
use tokio::time::timeout;

#[tokio::test]
async fn a_long_write_lock_delays_writers_stops_no_reader_and_is_an_outage_to_the_engine() {
    let shop = Shop::new().await;
    let claimed = shop.deliver(&["a"], MINUTE).await;
    let other = shop.other_store().await;
    let mut db = shop.db();
    let held = db.transaction().unwrap();

    let submit = tokio::spawn(async move { other.submit(&[message("patient")]).await });
    assert_eq!(shop.sendable().await, [""; 0]);
    assert_eq!(shop.store.list(&inbox(), &Filter::default()).await.unwrap().len(), 1);
    assert_eq!(shop.store.stats().await.unwrap().len(), 1);
    let handler = shop.store.transactional(|message: Message, tx| effect(tx, &message.id));
    let failure = attempt_within(Duration::from_millis(200), &handler, &claimed).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Unavailable, "{failure}");
    assert!(shop.store.settle(&inbox(), &done(&claimed)).await.unwrap_err().is_outage());

    drop(held);
    submit.await.unwrap().unwrap();
    assert_eq!(attempt(&handler, &claimed).await.unwrap(), Handled::Committed);
    assert_eq!(shop.sendable().await, ["patient"]);
}

#[tokio::test]
async fn an_enqueue_that_opens_a_deferred_transaction_waits_for_the_lock() {
    let shop = Shop::new().await;
    let mut holder = shop.db();
    let held = holder.transaction().unwrap();
    effect(&held, "first").unwrap();

    let (waiting, waits) = std::sync::mpsc::channel();
    let (store, mut db) = (shop.store.clone(), Connection::open(&shop.path).unwrap());
    db.busy_handler(Some(move |_| waiting.send(()).is_ok())).unwrap();
    let enqueue = std::thread::spawn(move || {
        let tx = db.transaction().unwrap();
        store.enqueue(&tx, message("a")).unwrap();
        tx.commit().unwrap();
    });
    waits.recv_timeout(MINUTE).unwrap();
    held.commit().unwrap();
    enqueue.join().unwrap();
    assert_eq!(shop.sendable().await, ["a"]);
}

#[tokio::test]
async fn wait_returns_at_another_connections_commit_and_not_before() {
    let shop = Shop::new().await;
    let other = shop.other_store().await;
    let mut db = shop.db();
    let tx = db.transaction().unwrap();
    other.enqueue(&tx, message("a")).unwrap();

    let mut wait = shop.store.wait(&Mailbox::Outbox);
    assert!(timeout(Duration::from_millis(100), &mut wait).await.is_err());
    tx.commit().unwrap();
    timeout(MINUTE, wait).await.unwrap().unwrap();
}

#[tokio::test]
async fn handlers_that_run_back_to_back_starve_no_other_writer() {
    let shop = Shop::new().await;
    let ids: Vec<_> = (0..500).map(|n| n.to_string()).collect();
    let claimed = shop.deliver(&ids.iter().map(String::as_str).collect::<Vec<_>>(), MINUTE).await;
    let (running, mut runs) = tokio::sync::mpsc::unbounded_channel();
    let handler = shop.store.transactional(move |message: Message, tx| {
        running.send(()).ok();
        std::thread::sleep(Duration::from_millis(40));
        effect(tx, &message.id)
    });
    let worker = tokio::spawn(async move {
        for one in claimed.chunks(1) {
            attempt(&handler, one).await.unwrap();
        }
    });
    runs.recv().await.unwrap();

    for (n, store) in [shop.store.clone(), shop.other_store().await].iter().cycle().take(10).enumerate() {
        store.submit(&[message(&n.to_string())]).await.unwrap();
    }
    assert!(shop.effects().len() < 100, "ten writes waited for {} handlers", shop.effects().len());
    worker.abort();
}
