//! `enqueue` and `first_time`, in the application's own transaction.

use crate::fixture::{MINUTE, Shop, done, effect, inbox, message};
use ackord_core::store::{Admin, DedupStore, MailboxStore, Prune, Stored};
use ackord_core::{Error, Mailbox, Message, State};
use ackord_store_sqlite::rusqlite::Connection;
use std::time::Duration;

#[tokio::test]
async fn only_a_committed_enqueue_is_sent_and_only_after_its_commit() {
    let shop = Shop::new().await;
    let mut db = Connection::open(&shop.path).unwrap();

    let tx = db.transaction().unwrap();
    shop.store.enqueue(&tx, message("rolled back")).unwrap();
    tx.rollback().unwrap();
    shop.store.enqueue(&db.transaction().unwrap(), message("dropped")).unwrap();
    let mut tx = db.transaction().unwrap();
    shop.store.enqueue(&tx.savepoint().unwrap(), message("in a savepoint")).unwrap();
    assert_eq!(shop.store.enqueue(&tx, message("committed")).unwrap(), "committed");
    assert_eq!(shop.sendable().await, [""; 0]);
    tx.commit().unwrap();

    assert_eq!(shop.sendable().await, ["committed"]);
}

#[tokio::test]
async fn a_repeat_does_nothing_and_a_different_message_conflicts() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    let tx = db.transaction().unwrap();
    effect(&tx, "order").unwrap();
    shop.store.enqueue(&tx, message("a")).unwrap();
    shop.store.enqueue(&tx, message("a")).unwrap();
    let error = shop.store.enqueue(&tx, message("a").key("other")).unwrap_err();
    assert!(matches!(error, Error::Conflict { id } if id == "a"));
    tx.commit().unwrap();

    assert_eq!(shop.effects(), ["order"]);
    assert_eq!(shop.sendable().await, ["a"]);
}

#[tokio::test]
async fn an_enqueue_that_fails_halfway_leaves_nothing_even_if_the_caller_commits() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    db.execute_batch("CREATE TEMP TRIGGER halfway BEFORE INSERT ON ackord_open BEGIN SELECT raise(FAIL, 'no'); END")
        .unwrap();
    let tx = db.transaction().unwrap();
    effect(&tx, "order").unwrap();
    shop.store.enqueue(&tx, message("a")).unwrap_err();
    tx.commit().unwrap();

    assert_eq!(shop.effects(), ["order"]);
    shop.store.submit(&[message("a")]).await.unwrap();
    assert_eq!(shop.sendable().await, ["a"]);
}

#[tokio::test]
async fn a_message_over_a_limit_is_refused_with_the_limit() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    let tx = db.transaction().unwrap();
    let long = "x".repeat(256);
    for (message, limit) in [
        (message("a").header("big", "x".repeat(200 * 1024)), "65536"),
        (Message::new(&long, ""), "255"),
        (message(&long), "255"),
        (message("a").header(&long, 1), "255"),
    ] {
        let error = shop.store.enqueue(&tx, message).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)) && error.to_string().contains(limit), "{error}");
    }
    tx.commit().unwrap();
    assert!(shop.store.stats().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_transaction_on_another_file_is_refused() {
    let (shop, other) = (Shop::new().await, Shop::new().await);
    for mut db in [other.db(), Connection::open_in_memory().unwrap()] {
        let error = shop.store.enqueue(&db.transaction().unwrap(), message("a")).unwrap_err();
        assert!(matches!(error, Error::Config { .. }) && error.to_string().contains("another database"), "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_transaction_that_reaches_the_file_through_a_link_is_accepted() {
    let shop = Shop::new().await;
    let link = shop.path.with_file_name("link.db");
    std::os::unix::fs::symlink(&shop.path, &link).unwrap();
    let mut db = Connection::open(link).unwrap();
    let tx = db.transaction().unwrap();
    shop.store.enqueue(&tx, message("a")).unwrap();
    tx.commit().unwrap();
    assert_eq!(shop.sendable().await, ["a"]);
}

#[tokio::test]
async fn an_enqueue_after_sqlite_rolled_the_transaction_back_is_refused() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    let tx = db.transaction().unwrap();
    tx.execute("INSERT OR ROLLBACK INTO effects VALUES (NULL)", []).unwrap_err();
    let error = shop.store.enqueue(&tx, message("a")).unwrap_err();
    assert!(error.to_string().contains("no transaction is open"), "{error}");
    assert_eq!(shop.sendable().await, [""; 0]);
}

#[tokio::test]
async fn first_time_is_true_until_a_transaction_that_asked_commits() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    assert!(shop.store.first_time(&db.transaction().unwrap(), "dispatch", "a").unwrap());

    let tx = db.transaction().unwrap();
    assert!(shop.store.first_time(&tx, "dispatch", "a").unwrap());
    assert!(!shop.store.first_time(&tx, "dispatch", "a").unwrap());
    tx.commit().unwrap();

    let tx = db.transaction().unwrap();
    assert!(!shop.store.first_time(&tx, "dispatch", "a").unwrap());
    assert!(shop.store.first_time(&tx, "billing", "a").unwrap());
    assert!(matches!(shop.store.first_time(&tx, "dispatch", ""), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn first_time_leaves_a_finished_message_until_clean_up() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    let tx = db.transaction().unwrap();
    shop.store.first_time(&tx, "dispatch", "a").unwrap();
    tx.commit().unwrap();

    assert_eq!(shop.store.store(&inbox(), &[message("a").into()], None).await.unwrap(), [Stored::Finished]);
    assert_eq!(shop.store.stats().await.unwrap()[&inbox()].count(State::Confirmed), 1);
    assert_eq!(shop.store.prune(&inbox(), Prune::Messages, Duration::ZERO, 10).await.unwrap(), 1);
    assert!(shop.store.first_time(&db.transaction().unwrap(), "dispatch", "a").unwrap());
}

#[tokio::test]
async fn a_number_is_not_used_again_after_the_last_message_is_pruned() {
    let shop = Shop::new().await;
    let mut numbers = Vec::new();
    for _ in 0..2 {
        shop.store.submit(&[message("a")]).await.unwrap();
        let claimed = shop.claim(&Mailbox::Outbox, MINUTE).await;
        numbers.push(claimed[0].token.seq);
        shop.store.settle(&Mailbox::Outbox, &done(&claimed)).await.unwrap();
        shop.store.prune(&Mailbox::Outbox, Prune::Messages, Duration::ZERO, 10).await.unwrap();
    }
    assert!(numbers[0] < numbers[1]);
}
