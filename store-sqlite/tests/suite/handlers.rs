//! Transactional handlers, driven as the engine drives them.

use crate::fixture::{MINUTE, Shop, attempt, done, effect, inbox, message};
use ackord_core::broker::Limit;
use ackord_core::handler::{Handled, Handler, Json};
use ackord_core::store::{Admin, Claimed, Coordinator, MailboxStore};
use ackord_core::{Failure, FailureKind, Mailbox, Message};
use ackord_store_sqlite::Transaction;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use tokio::sync::Notify;

type Body = fn(&Transaction) -> Result<(), Failure>;

/// Runs a handler that writes and then does `body`, checks that it left nothing and that the next one works, and
/// returns its failure.
async fn failure_of(body: Body) -> Failure {
    let shop = Shop::new().await;
    let claimed = shop.deliver(&["a"], MINUTE).await;
    let store = shop.store.clone();
    let handler = shop.store.transactional(move |_: Message, tx| {
        effect(tx, "lost")?;
        store.enqueue(tx, message("lost"))?;
        body(tx)
    });
    let failure = attempt(&handler, &claimed).await.unwrap_err();
    assert_eq!(shop.sendable().await, [""; 0]);
    assert_next_attempt_commits(&shop, &claimed).await;
    failure
}

async fn assert_next_attempt_commits(shop: &Shop, claimed: &[Claimed]) {
    let handler = shop.store.transactional(|message: Message, tx| effect(tx, &message.id));
    assert_eq!(attempt(&handler, claimed).await.unwrap(), Handled::Committed);
    assert_eq!(shop.effects(), ["a"]);
}

/// Drops the attempt, as the engine does at the deadline, once the handler says that it has begun.
async fn cut_off(handler: &impl Handler, claimed: &[Claimed], begun: &Notify) {
    tokio::select! {
        ended = attempt(handler, claimed) => panic!("the handler ended by itself: {ended:?}"),
        () = begun.notified() => {}
    }
}

#[tokio::test]
async fn writes_enqueues_and_done_commit_together() {
    let shop = Shop::new().await;
    let store = shop.store.clone();
    let shared = shop.store.shared(move |received: Message, tx| {
        store.enqueue(tx, message(&format!("after {}", received.id)))?;
        effect(tx, &received.id)
    });
    let batch = shop.store.batch(|all: Vec<Message>, tx| effect(tx, &all.len().to_string()));

    assert_eq!(attempt(&shared, &shop.deliver(&["a", "b"], MINUTE).await).await.unwrap(), Handled::Committed);
    assert_eq!(attempt(&batch, &shop.deliver(&["c", "d"], MINUTE).await).await.unwrap(), Handled::Committed);
    assert_eq!(shop.effects(), ["a", "b", "2"]);
    assert_eq!(shop.sendable().await, ["after a", "after b"]);
    assert!(!shop.store.busy(&inbox()).await.unwrap());
}

#[tokio::test]
async fn a_failure_or_a_panic_rolls_back() {
    assert_eq!(failure_of(|_| Err(Failure::permanent("no"))).await.kind(), FailureKind::Permanent);
    let panicked = failure_of(|_| panic!("no rider")).await;
    assert_eq!((panicked.kind(), &*panicked.reason()), (FailureKind::Retryable, "panicked: no rider"));
}

#[tokio::test]
async fn a_handler_that_ends_its_transaction_and_returns_success_is_not_done_and_leaves_no_writes() {
    let bodies: [Body; 4] = [
        |tx| {
            tx.execute("INSERT OR ROLLBACK INTO effects VALUES (NULL)", []).unwrap_err();
            effect(tx, "on its own").unwrap_err();
            Ok(())
        },
        |tx| tx.execute_batch("COMMIT").or(Ok(())),
        |tx| Ok(tx.execute_batch("ROLLBACK")?),
        |tx| Ok(tx.execute_batch("ROLLBACK; BEGIN; INSERT INTO effects VALUES ('in another')")?),
    ];
    for body in bodies {
        let failure = failure_of(body).await;
        assert_eq!(failure.kind(), FailureKind::Retryable);
        assert!(failure.reason().contains("its transaction was rolled back"), "{failure}");
    }
}

#[tokio::test]
async fn a_full_or_read_only_database_is_an_outage_but_a_broken_constraint_is_not() {
    fn under(tx: &Transaction, on: &str, off: &str) -> Result<(), Failure> {
        tx.execute_batch(on).unwrap();
        let written = effect(tx, &"x".repeat(1 << 20));
        tx.execute_batch(off).unwrap();
        written
    }
    let full = failure_of(|tx| under(tx, "PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000")).await;
    assert_eq!(full.kind(), FailureKind::Unavailable, "{full}");
    let read_only = failure_of(|tx| under(tx, "PRAGMA query_only = ON", "PRAGMA query_only = OFF")).await;
    assert_eq!(read_only.kind(), FailureKind::Unavailable, "{read_only}");

    let at_commit = failure_of(|tx| {
        Ok(tx.execute_batch(
            "CREATE TABLE riders (id PRIMARY KEY, boss REFERENCES riders DEFERRABLE INITIALLY DEFERRED);
             INSERT INTO riders VALUES (1, 2)",
        )?)
    })
    .await;
    assert_eq!(at_commit.kind(), FailureKind::Retryable, "{at_commit}");
}

#[tokio::test]
async fn a_body_that_does_not_decode_is_permanent() {
    let shop = Shop::new().await;
    let handler = shop.store.transactional(|_: Json<u32>, _| Ok(()));
    let failure = attempt(&handler, &shop.deliver(&["a"], MINUTE).await).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Permanent);
}

#[tokio::test]
async fn one_stale_token_rolls_back_the_whole_batch() {
    let shop = Shop::new().await;
    let paused = shop.deliver(&["a", "b"], Duration::ZERO).await;
    let other = shop.other_store().await;
    let taken = other.claim(&inbox(), Limit { messages: 1, bytes: 1 }, MINUTE).await.unwrap();
    assert_eq!(other.settle(&inbox(), &done(&taken)).await.unwrap(), [true]);

    let handler = shop.store.shared(|message: Message, tx| effect(tx, &message.id));
    assert_eq!(attempt(&handler, &paused).await.unwrap(), Handled::Fenced);
    assert_eq!(shop.effects(), [""; 0]);
    assert_eq!(attempt(&handler, &paused[1..]).await.unwrap(), Handled::Committed);
    assert_eq!(shop.effects(), ["b"]);
}

#[tokio::test]
async fn a_handler_that_hangs_in_a_query_is_cut_off() {
    let shop = Shop::new().await;
    let claimed = shop.deliver(&["a"], MINUTE).await;
    let begun = Arc::new(Notify::new());
    let signal = begun.clone();
    let handler = shop.store.transactional(move |_: Message, tx| {
        effect(tx, "lost")?;
        signal.notify_one();
        Ok(tx.execute_batch("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n")?)
    });
    cut_off(&handler, &claimed, &begun).await;
    assert_next_attempt_commits(&shop, &claimed).await;
}

#[tokio::test]
async fn a_handler_that_hangs_in_its_own_code_loses_the_lock_and_can_write_no_more() {
    let shop = Shop::new().await;
    let claimed = shop.deliver(&["a"], MINUTE).await;
    let (begun, gate) = (Arc::new(Notify::new()), Arc::new(Barrier::new(2)));
    let (signal, hang, (report, late_write)) = (begun.clone(), gate.clone(), std::sync::mpsc::channel());
    let handler = shop.store.transactional(move |_: Message, tx| {
        effect(tx, "lost")?;
        signal.notify_one();
        hang.wait();
        report.send(effect(tx, "late")).unwrap();
        Ok(())
    });
    cut_off(&handler, &claimed, &begun).await;
    assert_next_attempt_commits(&shop, &claimed).await;
    gate.wait();
    assert!(late_write.recv().unwrap().unwrap_err().reason().contains("cut off"));
    assert_eq!(shop.effects(), ["a"]);
}

#[tokio::test]
async fn leases_that_were_live_outlast_a_long_handler_however_it_ends() {
    const LEASE: Duration = Duration::from_millis(1500);
    async fn check(ending: Body) {
        let shop = Shop::new().await;
        let other = shop.other_store().await;
        shop.store.submit(&[message("in flight")]).await.unwrap();
        shop.claim(&Mailbox::Outbox, LEASE).await;
        shop.store.submit(&[message("abandoned")]).await.unwrap();
        shop.claim(&Mailbox::Outbox, Duration::ZERO).await;
        let claimed = shop.deliver(&["running", "waiting"], LEASE).await;
        assert!(other.lead("intake", "first", LEASE).await.unwrap());

        let handler = shop.store.transactional(move |_: Message, tx| {
            std::thread::sleep(LEASE);
            ending(tx)
        });
        attempt(&handler, &claimed[..1]).await.ok();
        assert!(!other.lead("intake", "second", LEASE).await.unwrap());
        assert_eq!(shop.claim(&inbox(), MINUTE).await, []);
        assert_eq!(shop.sendable().await, ["abandoned"]);
    }
    tokio::join!(check(|_| Ok(())), check(|_| Err("no".into())), check(|tx| Ok(tx.execute_batch("ROLLBACK")?)));
}
