//! Bad days of the server. Each must look like an outage, and end unaided.

use crate::lab::*;
use ackord_core::handler::Handled;
use ackord_core::store::{DedupStore, MailboxStore};
use ackord_core::{FailureKind, Message};
use ackord_store_postgres::Transaction;
use ackord_testkit::{Proxy, Server, eventually, postgres_url};
use std::time::Duration;

async fn assert_recovers(lab: &Lab) {
    eventually("the store works again", PATIENCE, async || lab.store.submit(&[message("after")]).await.is_ok()).await;
}

#[tokio::test]
async fn a_read_only_database_is_an_outage() {
    let lab = Lab::new().await;
    let claimed = lab.receive(&["a"]).await;
    let handler = lab.store.transactional(async |_: Message, _: &Transaction<'_>| Ok(()));
    let alter = format!("ALTER DATABASE {} SET default_transaction_read_only", lab.url.rsplit('/').next().unwrap());
    lab.sql(&format!("{alter} = on")).await;
    lab.end_sessions("true").await;
    for _ in 0..2 {
        assert!(lab.store.store(&inbox(), &[message("b").into()], None).await.unwrap_err().is_outage());
        assert!(lab.store.submit(&[message("b")]).await.unwrap_err().is_outage());
        assert!(lab.store.claim(&inbox(), ALL, LEASE).await.unwrap_err().is_outage());
        assert_eq!(attempt(&handler, &claimed).await.unwrap_err().kind(), FailureKind::Unavailable);
    }
    // Sessions that began before this stay read-only, as a demoted primary does.
    lab.sql(&format!("{alter} = off")).await;
    assert_recovers(&lab).await;
    assert_eq!(attempt(&handler, &claimed).await.unwrap(), Handled::Committed);
}

#[tokio::test]
async fn a_full_disk_is_an_outage_and_leaves_nothing_half_written() {
    let lab = Lab::new().await;
    lab.sql(
        "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER full_disk AFTER INSERT ON ackord.work EXECUTE FUNCTION full_disk()",
    )
    .await;
    assert!(lab.store.store(&inbox(), &[message("a").into()], None).await.unwrap_err().is_outage());
    lab.sql("DROP TRIGGER full_disk ON ackord.work").await;
    assert_eq!(ids(&lab.receive(&["a"]).await), ["a"]);
}

#[tokio::test]
async fn a_crash_of_the_server_keeps_messages_leases_and_tokens() {
    let server = Server::postgres();
    let lab = Lab::at(server.url()).await;
    lab.store.submit(&[message("before")]).await.unwrap();
    let claimed = lab.claim(OUTBOX).await;
    server.kill();
    assert!(lab.store.settle(OUTBOX, &done(&claimed)).await.unwrap_err().is_outage());
    server.start();
    assert_recovers(&lab).await;
    lab.store.wait(OUTBOX).await.unwrap();
    client(&lab.url).await.batch_execute("SELECT ackord.enqueue('orders', 'body', id => 'sql')").await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["after", "sql"]);
    lab.finish(OUTBOX, &claimed).await;
}

#[tokio::test]
async fn a_silent_server_meets_a_deadline() {
    let proxy = Proxy::to(&postgres_url().await);
    let lab = Lab::at(proxy.url()).await;
    proxy.swallow(true);
    tokio::time::pause();
    // The first has a connection from before, and the second must make one.
    for _ in 0..2 {
        let claim = tokio::time::timeout(Duration::from_secs(60), lab.store.claim(OUTBOX, ALL, LEASE));
        assert!(claim.await.unwrap().unwrap_err().is_outage());
    }
    tokio::time::resume();
    proxy.swallow(false);
    assert_recovers(&lab).await;
}

#[tokio::test]
async fn a_dead_connection_is_replaced_even_if_the_caller_gives_up_first() {
    let proxy = Proxy::to(&postgres_url().await);
    let lab = Lab::at(proxy.url()).await;
    proxy.swallow(true);
    tokio::time::timeout(Duration::from_millis(1500), lab.store.claim(OUTBOX, ALL, LEASE)).await.unwrap_err();
    proxy.swallow(false);
    lab.store.submit(&[message("a")]).await.unwrap();
}
