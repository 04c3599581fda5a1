//! Order by key where only PostgreSQL can put it at risk: between transactions that overlap.

use crate::lab::*;
use ackord_core::broker::Limit;
use ackord_core::store::{Admin, MailboxStore};
use futures::future::{join, join_all};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::timeout;

#[tokio::test]
async fn an_enqueue_that_commits_after_its_predecessor_settled_is_not_stranded() {
    let lab = Lab::new().await;
    lab.store.submit(&[message("first").key("k")]).await.unwrap();
    let first = lab.claim(OUTBOX).await;
    let mut application = client(&lab.url).await;
    let tx = application.transaction().await.unwrap();
    lab.store.enqueue(&tx, message("second").key("k")).await.unwrap();
    lab.finish(OUTBOX, &first).await;
    tx.commit().await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["second"]);
}

#[tokio::test]
async fn an_enqueue_that_commits_while_its_predecessor_settles_is_not_stranded() {
    let lab = Lab::new().await;
    lab.store.submit(&[message("first").key("k")]).await.unwrap();
    let token = lab.claim(OUTBOX).await[0].token;
    lab.sql(&format!("BEGIN; SELECT ackord.finish('outbox', false, '{{{}}}', {})", token.seq, token.version)).await;
    lab.store.submit(&[message("second").key("k"), message("other").key("l")]).await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["other"]);
    lab.sql("COMMIT").await;
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["second"]);
}

#[tokio::test]
async fn a_settle_that_meets_a_claim_passes_the_key_to_what_that_claim_admitted() {
    let lab = Lab::new().await;
    lab.store.submit(&[message("first").key("k")]).await.unwrap();
    let first = lab.claim(OUTBOX).await;
    lab.store.submit(&[message("second").key("k")]).await.unwrap();
    let claimer = client(&lab.url).await;
    claimer.batch_execute("BEGIN; SELECT ackord.claim('outbox', 1, 1, 1, NULL)").await.unwrap();
    join(lab.finish(OUTBOX, &first), async {
        lab.sessions(1, "wait_event_type = 'Lock'").await;
        claimer.batch_execute("COMMIT").await.unwrap();
    })
    .await;
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["second"]);
}

#[tokio::test]
async fn a_key_is_passed_on_while_a_claim_adds_to_the_end_of_its_line() {
    let lab = Lab::new().await;
    lab.store.submit(&["first", "second", "third"].map(|id| message(id).key("k"))).await.unwrap();
    let mut claimed = lab.claim(OUTBOX).await;
    lab.store.submit(&[message("fourth").key("k")]).await.unwrap();
    lab.sql("BEGIN; SELECT ackord.claim('outbox', 1, 1, 1, NULL)").await;
    for next in ["second", "third", "fourth"] {
        lab.finish(OUTBOX, &claimed).await;
        claimed = lab.claim(OUTBOX).await;
        assert_eq!(ids(&claimed), [next]);
        if next == "second" {
            lab.sql("COMMIT").await;
        }
    }
}

#[tokio::test]
async fn a_key_whose_heir_leaves_while_it_is_passed_on_goes_to_one_admitted_meanwhile() {
    let lab = Lab::new().await;
    lab.store.submit(&["first", "leaver"].map(|id| message(id).key("k"))).await.unwrap();
    let first = lab.claim(OUTBOX).await;
    let leaver = lab.store.peek(OUTBOX, &["leaver"]).await.unwrap()[0].as_ref().unwrap().token;
    lab.store.submit(&[message("last").key("k")]).await.unwrap();
    let other = client(&lab.url).await;
    other.batch_execute("BEGIN; SELECT ackord.claim('outbox', 1, 1, 1, NULL)").await.unwrap();
    join(lab.finish(OUTBOX, &first), async {
        lab.sessions(1, "wait_event_type = 'Lock'").await;
        let leave = format!("SELECT ackord.finish('outbox', false, '{{{}}}', {}); COMMIT", leaver.seq, leaver.version);
        other.batch_execute(&leave).await.unwrap();
    })
    .await;
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["last"]);
}

#[tokio::test]
async fn keys_and_mailboxes_whose_hashes_collide_stay_apart() {
    let lab = Lab::new().await;
    let collide = "CREATE OR REPLACE FUNCTION ackord.line(box integer, key text) RETURNS bigint LANGUAGE sql IMMUTABLE
        RETURN length(key); REINDEX INDEX ackord.work_keys";
    lab.sql(collide).await;
    lab.arrive(["k0", "k9"].map(|id| message(id).key("k"))).await;
    assert_eq!(ids(&lab.claim(&inbox()).await), ["k0"]);
    lab.store.submit(&["j1", "j2"].map(|id| message(id).key("j"))).await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["j1"]);
    lab.store.submit(&["k1", "k2"].map(|id| message(id).key("k"))).await.unwrap();
    let claimed = lab.claim(OUTBOX).await;
    assert_eq!(ids(&claimed), ["k1"]);
    assert_eq!(lab.store.get(OUTBOX, "k2").await.unwrap().unwrap().blocker.as_deref(), Some("k1"));
    lab.finish(OUTBOX, &claimed).await;
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["k2"]);
}

#[tokio::test]
async fn a_lower_number_that_commits_late_is_found_and_does_not_take_a_held_key() {
    let lab = Lab::new().await;
    let mut application = client(&lab.url).await;
    let tx = application.transaction().await.unwrap();
    lab.store.enqueue(&tx, message("slow").key("k")).await.unwrap();
    lab.store.enqueue(&tx, message("slow, with no key")).await.unwrap();
    lab.store.submit(&[message("quick").key("k")]).await.unwrap();
    assert_eq!(ids(&lab.store.claim(OUTBOX, ALL, Duration::ZERO).await.unwrap()), ["quick"]);
    tx.commit().await.unwrap();

    assert_eq!(lab.store.get(OUTBOX, "slow").await.unwrap().unwrap().blocker.as_deref(), Some("quick"));
    let claimed = lab.claim(OUTBOX).await;
    assert_eq!(ids(&claimed), ["slow, with no key", "quick"]);
    lab.finish(OUTBOX, &claimed).await;
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["slow"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_keep_their_order_between_many_writers_and_workers_whatever_the_default_isolation() {
    const KEYS: usize = 6;
    const EACH: usize = 60;
    let url = ackord_testkit::postgres_url().await;
    let set =
        format!("ALTER DATABASE {} SET default_transaction_isolation = serializable", url.rsplit('/').next().unwrap());
    client(&url).await.batch_execute(&set).await.unwrap();
    let lab = &Lab::at(url).await;
    let write = async |key| {
        let mut application = client(&lab.url).await;
        for n in 0..EACH {
            let tx = application.transaction().await.unwrap();
            lab.store.enqueue(&tx, message(format!("{key}-{n}")).key(key)).await.unwrap();
            tx.commit().await.unwrap();
        }
    };
    let seen = Mutex::new(HashMap::<String, usize>::new());
    let work = async |_| {
        while seen.lock().values().sum::<usize>() < KEYS * EACH {
            let claimed = lab.store.claim(OUTBOX, Limit { messages: 2, ..ALL }, LEASE).await.unwrap();
            for message in claimed.iter().map(|claimed| &claimed.message) {
                let key = message.key.clone().unwrap();
                let mut seen = seen.lock();
                assert_eq!(message.id, format!("{key}-{}", seen.get(&key).unwrap_or(&0)));
                *seen.entry(key).or_default() += 1;
            }
            let tokens: Vec<_> = claimed.iter().rev().map(|claimed| claimed.token).collect();
            join(lab.store.renew(OUTBOX, &tokens, LEASE), lab.finish(OUTBOX, &claimed)).await.0.unwrap();
        }
    };
    timeout(PATIENCE * 2, join(join_all((0..KEYS).map(write)), join_all((0..4).map(work)))).await.unwrap();
    assert!(!lab.store.busy(OUTBOX).await.unwrap());
}
