//! Who sends NOTIFY, and that a relay wakes without it.

use crate::lab::*;
use ackord_core::store::MailboxStore;
use ackord_testkit::{Server, eventually, postgres_url};
use futures::StreamExt;
use futures::future::join;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, NoTls};

const ENQUEUE: &str = "SELECT ackord.enqueue('orders', 'body')";
const LISTENER: &str = "query = 'LISTEN ackord'";

async fn is_asleep(lab: &Lab) -> bool {
    lab.number("SELECT last_value FROM ackord.asleep").await > 0
}

/// Runs `act` while a relay waits, which must then wake and find one message.
async fn assert_wakes(lab: &Lab, act: impl Future<Output = ()>) {
    let relay = async {
        loop {
            // The test's own doings may cut the store's connections.
            if lab.store.wait(OUTBOX).await.is_ok() && !lab.claim(OUTBOX).await.is_empty() {
                break;
            }
        }
    };
    timeout(PATIENCE, join(relay, act)).await.unwrap();
}

#[tokio::test]
async fn the_application_notifies_only_a_relay_that_sleeps() {
    let lab = Lab::new().await;
    let (ear, mut connection) = tokio_postgres::connect(&lab.url, NoTls).await.unwrap();
    let (sender, mut heard) = mpsc::channel(100);
    tokio::spawn(async move {
        let mut messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
        while let Some(Ok(AsyncMessage::Notification(notification))) = messages.next().await {
            if !notification.payload().is_empty() {
                sender.try_send(notification.payload().to_owned()).unwrap();
            }
        }
    });
    ear.batch_execute("LISTEN ackord").await.unwrap();
    let mut assert_heard = async |expected: &[&str]| {
        lab.sql("NOTIFY ackord, 'end'").await;
        for payload in expected.iter().chain(&["end"]) {
            assert_eq!(heard.recv().await.unwrap(), *payload);
        }
    };

    lab.sql(ENQUEUE).await;
    assert_heard(&[]).await;
    lab.claim(OUTBOX).await;
    assert_wakes(&lab, async {
        eventually("the relay sleeps", PATIENCE, async || is_asleep(&lab).await).await;
        lab.sql(ENQUEUE).await;
    })
    .await;
    assert_heard(&["outbox"]).await;
    lab.sql(ENQUEUE).await;
    assert_heard(&[]).await;
}

#[tokio::test]
async fn a_relay_that_falls_asleep_knows_of_a_transaction_that_will_not_notify() {
    let lab = Lab::new().await;
    let covered = async || lab.number("SELECT covered::integer::bigint FROM ackord.watch('outbox', true, NULL)").await;
    let application = client(&lab.url).await;
    application.batch_execute(&format!("BEGIN; {ENQUEUE}")).await.unwrap();
    assert_eq!(covered().await, 0);
    assert_wakes(&lab, async {
        lab.sessions(1, LISTENER).await;
        application.batch_execute("COMMIT").await.unwrap();
    })
    .await;
    assert_eq!(covered().await, 1);
}

#[tokio::test]
async fn a_relay_wakes_when_its_listening_session_is_killed_and_listens_again_until_it_is_dropped() {
    let lab = Lab::new().await;
    assert_wakes(&lab, async {
        lab.sessions(1, LISTENER).await;
        lab.end_sessions(LISTENER).await;
        lab.sql(ENQUEUE).await;
    })
    .await;
    lab.sessions(1, LISTENER).await;
    let other = ackord_store_postgres::PostgresStore::connect(&format!("{}?application_name=other", lab.url)).await;
    let lab = Lab { store: other.unwrap(), ..{ lab } };
    lab.sessions(0, "application_name = 'ackord'").await;
}

#[tokio::test]
async fn a_relay_that_cannot_listen_polls_and_asks_for_no_notifications() {
    let pooler = Server::pgbouncer(&postgres_url().await);
    for url in [pooler.url(), format!("{}?listen=false", postgres_url().await)] {
        let lab = Lab::at(url).await;
        assert!(timeout(std::time::Duration::from_millis(300), lab.store.wait(OUTBOX)).await.is_err());
        assert!(!is_asleep(&lab).await);
        assert_wakes(&lab, lab.sql(ENQUEUE)).await;
    }
}
