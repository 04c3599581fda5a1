//! URLs, TLS and migrations.

use crate::lab::*;
use ackord_core::Error;
use ackord_core::store::{Admin, Coordinator, MailboxStore};
use ackord_store_postgres::PostgresStore;
use ackord_testkit::{Proxy, Server, postgres_url, unique};
use futures::future::join_all;

async fn assert_refused(url: &str, reason: &str) {
    let error = PostgresStore::connect(url).await.unwrap_err();
    assert!(matches!(error, Error::Config { .. }) && error.to_string().contains(reason), "{reason}: {error:?}");
    assert!(!format!("{error} {error:?}").contains("secret"));
}

#[tokio::test]
async fn a_wrong_url_is_refused_with_its_cause_and_without_its_password() {
    let url = postgres_url().await;
    let wrong_password = |url: &str| url.replace(":ackord@", ":secret@");
    assert_refused(&wrong_password(&url), "password authentication failed").await;
    assert_refused(&format!("{url}_absent"), "does not exist").await;
    assert_refused(&url.replace(":ackord@", "@"), "password").await;
    assert_refused(&url.replace(":ackord@", ":a@b?secret=@"), "%40").await;
    assert_refused("mysql://me:secret@localhost", "postgres://").await;
    for (query, reason) in [
        ("migrate=no", "true or false"),
        ("connections=0", "1 to 255"),
        ("sslmode=on", "verify-full"),
        ("typo=1", "typo"),
    ] {
        assert_refused(&format!("{}?{query}", wrong_password(&url)), reason).await;
    }
    let pooler = Server::pgbouncer(&url);
    assert_refused(&wrong_password(&pooler.url()), "authentication failed").await;
    PostgresStore::connect(&url.replace("postgres://", "postgresql://")).await.unwrap();
}

#[tokio::test]
async fn an_unreachable_server_is_an_outage() {
    let proxy = Proxy::to(&postgres_url().await);
    proxy.refuse(true);
    assert!(PostgresStore::connect(&proxy.url()).await.unwrap_err().is_outage());
}

#[tokio::test]
async fn a_database_that_cannot_hold_all_text_is_refused() {
    let url = postgres_url().await;
    let create =
        format!("CREATE DATABASE {}_latin ENCODING LATIN1 TEMPLATE template0", url.rsplit('/').next().unwrap());
    client(&url).await.batch_execute(&create).await.unwrap();
    assert_refused(&format!("{url}_latin"), "UTF8").await;
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn tls_is_verified_whenever_it_is_asked_for() {
    let (lab, tls) = (Lab::new().await, ackord_testkit::tls());
    let [ca, other_ca, cert, key] = [&tls.ca, &tls.other_ca, &tls.cert, &tls.key].map(|path| path.display());
    let _store =
        PostgresStore::connect(&format!("{}?sslrootcert={ca}&sslcert={cert}&sslkey={key}", lab.url)).await.unwrap();
    lab.sessions(1, "pid IN (SELECT pid FROM pg_stat_ssl WHERE ssl AND client_dn IS NOT NULL)").await;
    assert_refused(&format!("{}?sslmode=verify-full&sslrootcert={other_ca}", lab.url), "certificate").await;
    assert_refused(&format!("{}?sslmode=require", lab.url), "certificate").await;
    assert_refused(&format!("{}?sslrootcert={ca}.absent", lab.url), ".absent").await;
    let pooler = Server::pgbouncer(&lab.url);
    assert_refused(&format!("{}?sslmode=require&sslrootcert={ca}", pooler.url()), "does not support TLS").await;
}

#[cfg(not(feature = "tls"))]
#[tokio::test]
async fn tls_without_its_feature_is_refused() {
    assert_refused(&format!("{}?sslmode=require", postgres_url().await), "`tls`").await;
}

#[tokio::test]
async fn processes_that_start_together_migrate_once() {
    let url = postgres_url().await;
    let stores: Vec<_> =
        join_all((0..6).map(|_| PostgresStore::connect(&url))).await.into_iter().map(Result::unwrap).collect();
    assert!(stores.iter().all(|store| store.identity() == stores[0].identity()));
}

#[tokio::test]
async fn a_migration_that_was_cut_short_is_made_by_the_next_start() {
    let url = postgres_url().await;
    let watcher = client(&url).await;
    let die = "CREATE FUNCTION die() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); END';
        CREATE EVENT TRIGGER die ON ddl_command_end WHEN TAG IN ('ALTER FUNCTION') EXECUTE FUNCTION die()";
    watcher.batch_execute(die).await.unwrap();
    assert!(PostgresStore::connect(&url).await.unwrap_err().is_outage());
    watcher.batch_execute("DROP EVENT TRIGGER die").await.unwrap();
    Lab::at(url).await.store.submit(&[message("a")]).await.unwrap();
}

#[tokio::test]
async fn with_migration_off_the_printed_schema_must_be_applied_first() {
    let url = format!("{}?migrate=false", postgres_url().await);
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert!(matches!(error, Error::NotSetUp { .. }) && error.to_string().contains("ackord migrate"), "{error:?}");
    client(&url).await.batch_execute(&PostgresStore::schema()).await.unwrap();
    Lab::at(url).await.store.submit(&[message("a")]).await.unwrap();
}

#[tokio::test]
async fn a_newer_schema_works_unless_it_is_marked_incompatible() {
    let lab = Lab::new().await;
    lab.sql(
        "UPDATE ackord.store SET version = 99;
        ALTER TABLE ackord.work ADD later text; ALTER TABLE ackord.messages ADD later text",
    )
    .await;
    PostgresStore::connect(&lab.url).await.unwrap().submit(&[message("a"), message("b")]).await.unwrap();
    lab.store.submit(&[message("a")]).await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["a", "b"]);
    assert!(lab.store.get(OUTBOX, "a").await.unwrap().is_some());
    lab.sql("UPDATE ackord.store SET needs = 99").await;
    assert_refused(&lab.url, "upgrade ackord").await;
}

#[tokio::test]
async fn the_documented_grants_are_enough_even_during_a_backup_and_another_migration() {
    let (lab, role) = (Lab::new().await, unique("app"));
    let url = lab.url.replace("ackord:ackord@", &format!("{role}:secret@"));
    lab.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD 'secret'")).await;
    assert_refused(&url, "permission denied").await;
    lab.sql(&format!(
        "GRANT USAGE ON SCHEMA ackord TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ackord TO {role};
        GRANT USAGE, UPDATE ON ALL SEQUENCES IN SCHEMA ackord TO {role}"
    ))
    .await;
    lab.sql(
        "BEGIN; LOCK ackord.store, ackord.work, ackord.messages IN ACCESS SHARE MODE;
        SELECT pg_advisory_xact_lock(ackord.lock_class(0), 0)",
    )
    .await;
    let app = Lab { store: PostgresStore::connect(&url).await.unwrap(), db: client(&url).await, url };
    app.sql("SELECT ackord.enqueue('orders', 'body', key => 'k')").await;
    app.store.wait(OUTBOX).await.unwrap();
    app.finish(OUTBOX, &app.claim(OUTBOX).await).await;
    app.finish(&inbox(), &app.receive(&["a"]).await).await;
    assert_eq!(app.store.stats().await.unwrap().len(), 2);
}
