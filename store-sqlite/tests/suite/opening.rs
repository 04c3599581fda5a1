//! URLs, files and migrations.

use crate::fixture::{Shop, message};
use ackord_core::Error;
use ackord_core::store::{Coordinator, MailboxStore};
use ackord_store_sqlite::SqliteStore;
use ackord_store_sqlite::rusqlite::Connection;
use std::collections::BTreeSet;

#[track_caller]
fn assert_refused(opened: Result<SqliteStore, Error>, cause: &str) {
    let error = opened.unwrap_err();
    assert!(matches!(error, Error::Config { .. }) && error.to_string().contains(cause), "{error}");
}

#[track_caller]
fn assert_not_set_up(opened: Result<SqliteStore, Error>, cause: &str) {
    let error = opened.unwrap_err();
    assert!(matches!(error, Error::NotSetUp { .. }) && error.to_string().contains(cause), "{error}");
}

#[tokio::test]
async fn a_bad_url_or_file_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "These are notes, and must stay so.\n".repeat(50)).unwrap();
    let base = format!("sqlite://{}", folder.path().display());
    for (url, cause) in [
        (format!("{base}/notes.txt"), "not a database"),
        (format!("{base}/missing/shop.db"), "the folder"),
        (base.clone(), "it is a folder"),
        (format!("{base}/shop.db?mode=rwc"), "\"mode\" is not an option"),
        (format!("{base}/shop.db?migrate=perhaps"), "true or false"),
        ("sqlite://".into(), "path of a file"),
        ("sqlite://:memory:".into(), "path of a file"),
        ("shop.db".into(), "sqlite://PATH"),
    ] {
        assert_refused(SqliteStore::connect(url).await, cause);
    }
    assert_not_set_up(SqliteStore::connect(format!("{base}/shop.db?migrate=false")).await, "does not exist");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn without_migration_the_printed_schema_is_needed_and_enough() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db");
    let url = format!("sqlite://{}?migrate=false", path.display());
    let db = Connection::open(&path).unwrap();
    assert_not_set_up(SqliteStore::connect(&url).await, "ackord migrate");

    db.execute_batch(&SqliteStore::schema()).unwrap();
    SqliteStore::connect(&url).await.unwrap().submit(&[message("a")]).await.unwrap();
}

#[tokio::test]
async fn many_first_opens_at_once_make_one_store() {
    for _ in 0..5 {
        let folder = tempfile::tempdir().unwrap();
        let opens: Vec<_> = (0..8).map(|_| tokio::spawn(SqliteStore::open(folder.path().join("shop.db")))).collect();
        let mut identities = BTreeSet::new();
        for open in opens {
            identities.insert(open.await.unwrap().unwrap().identity().to_owned());
        }
        assert_eq!(identities.len(), 1);
    }
}

#[tokio::test]
async fn a_newer_schema_works_unless_it_is_marked_incompatible() {
    let shop = Shop::new().await;
    let newer = "ALTER TABLE ackord_messages ADD COLUMN extra TEXT; INSERT INTO ackord_migrations VALUES (2, 1)";
    shop.db().execute_batch(newer).unwrap();
    shop.other_store().await.submit(&[message("a")]).await.unwrap();
    assert_eq!(shop.sendable().await, ["a"]);

    shop.db().execute_batch("INSERT INTO ackord_migrations VALUES (3, 3)").unwrap();
    assert_refused(SqliteStore::open(&shop.path).await, "upgrade ackord");
}

#[tokio::test]
async fn a_current_file_opens_while_another_connection_holds_the_write_lock() {
    let shop = Shop::new().await;
    let mut db = shop.db();
    let _held = db.transaction().unwrap();
    assert_eq!(shop.other_store().await.identity(), shop.store.identity());
}

#[tokio::test]
async fn a_migration_that_fails_halfway_leaves_nothing_and_the_next_start_finishes_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db");
    let db = Connection::open(&path).unwrap();
    db.execute_batch("CREATE TABLE ackord_marks (in_the_way)").unwrap();
    assert_refused(SqliteStore::open(&path).await, "ackord_marks already exists");
    assert!(!db.table_exists(None, "ackord_messages").unwrap());

    db.execute_batch("DROP TABLE ackord_marks").unwrap();
    SqliteStore::open(&path).await.unwrap().submit(&[message("a")]).await.unwrap();
}

#[tokio::test]
async fn a_migration_that_was_killed_is_finished_by_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let [live, left] = ["live.db", "left.db"].map(|name| folder.path().join(name));
    let db = Connection::open(&live).unwrap();
    db.execute_batch(SqliteStore::schema().split("CREATE TABLE ackord_closed").next().unwrap()).unwrap();
    db.cache_flush().unwrap();
    // The copies are what a kill at this moment leaves on the disk.
    assert!(std::fs::copy(live.with_extension("db-wal"), left.with_extension("db-wal")).unwrap() > 0);
    std::fs::copy(&live, &left).unwrap();

    SqliteStore::open(&left).await.unwrap().submit(&[message("a")]).await.unwrap();
}

#[tokio::test]
async fn the_applications_connection_is_durable_and_keeps_its_own_version() {
    let db = Shop::new().await;
    let pragmas = "SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_user_version";
    let found: (String, u8, u8) = db.db().query_row(pragmas, [], |row| row.try_into()).unwrap();
    assert_eq!(found, ("wal".into(), 2, 0));
}
