//! The engine beside the application's own transactions.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::postgres::{PostgresStore, Transaction};
use ackord::sqlite::SqliteStore;
use ackord::{Ackord, Fixed, IntoHandler, Message, State};
use ackord_testkit::Server;

trials! {
    [Setup(Wire::Amqprs, Db::Sqlite)] => only_what_sqlite_commits_is_sent;
    [Setup(Wire::Lapin, Db::Postgres)] => only_what_postgres_commits_is_sent_and_only_then;
    SQL_STORES => a_handler_that_swallows_the_end_of_its_transaction_is_not_done, an_old_snapshot_and_tomorrows_messages_hold_nothing_up;
    POSTGRES => a_transactional_handler_works_through_pgbouncer, work_goes_on_when_the_listening_session_is_killed;
}

/// Waits until all that has been committed is handled, and returns the ids of that.
async fn handled_so_far(ackord: &Ackord, lab: &Lab, seen: &Seen, last: &str) -> Vec<String> {
    lab.until_state(&lab.inbox, last, State::Confirmed).await;
    ackord.idle(MOMENT * 4).await.unwrap();
    sorted(seen.ids())
}

async fn only_what_sqlite_commits_is_sent(lab: Lab) {
    let (store, seen) = (SqliteStore::connect(&lab.store_url).await.unwrap(), Seen::default());
    let ackord = lab.start(lab.queue(), seen.handler()).await;
    let mut db = store.connection().unwrap();

    let tx = db.transaction().unwrap();
    store.enqueue(&tx, lab.message("rolled back")).unwrap();
    tx.rollback().unwrap();
    store.enqueue(&db.transaction().unwrap(), lab.message("dropped")).unwrap();
    let mut tx = db.transaction().unwrap();
    store.enqueue(&tx.savepoint().unwrap(), lab.message("in a savepoint")).unwrap();
    store.enqueue(&tx, lab.message("committed")).unwrap();
    tokio::time::sleep(MOMENT * 10).await;
    assert!(seen.calls().is_empty());
    tx.commit().unwrap();

    assert_eq!(handled_so_far(&ackord, &lab, &seen, "committed").await, ["committed"]);
}

async fn only_what_postgres_commits_is_sent_and_only_then(lab: Lab) {
    let (store, seen) = (PostgresStore::connect(&lab.store_url).await.unwrap(), Seen::default());
    let ackord = lab.start(lab.queue(), seen.handler()).await;
    let mut db = lab.postgres().await;

    let tx = db.transaction().await.unwrap();
    store.enqueue(&tx, lab.message("rolled back")).await.unwrap();
    tx.rollback().await.unwrap();
    store.enqueue(&db.transaction().await.unwrap(), lab.message("dropped")).await.unwrap();
    let mut tx = db.transaction().await.unwrap();
    store.enqueue(&tx.savepoint("attempt").await.unwrap(), lab.message("in a savepoint")).await.unwrap();
    store.enqueue(&tx, lab.message("committed")).await.unwrap();
    ackord.send(lab.message("overtaking")).await.unwrap();
    assert_eq!(handled_so_far(&ackord, &lab, &seen, "overtaking").await, ["overtaking"]);
    tx.commit().await.unwrap();

    assert_eq!(handled_so_far(&ackord, &lab, &seen, "committed").await, ["committed", "overtaking"]);
}

async fn a_handler_that_swallows_the_end_of_its_transaction_is_not_done(lab: Lab) {
    lab.create_effects().await;
    lab.sql("CREATE TABLE riders (name text NOT NULL)").await;
    let handler = if lab.db == Db::Sqlite {
        let store = SqliteStore::connect(&lab.store_url).await.unwrap();
        let handler = store.transactional(|_: Message, tx| {
            tx.execute("INSERT INTO effects (id) VALUES ('order')", [])?;
            assert!(tx.execute("INSERT OR ROLLBACK INTO riders VALUES (NULL)", []).is_err());
            Ok(())
        });
        handler.into_handler()
    } else {
        let store = PostgresStore::connect(&lab.store_url).await.unwrap();
        let handler = store.transactional(async |_: Message, tx: &Transaction<'_>| {
            tx.execute("INSERT INTO effects (id) VALUES ('order')", &[]).await?;
            assert!(tx.execute("INSERT INTO riders VALUES (NULL)", &[]).await.is_err());
            Ok(())
        });
        handler.into_handler()
    };
    let ackord = lab.start(lab.queue().retry(Fixed::new(2, MOMENT)), handler).await;
    ackord.send(lab.message("order")).await.unwrap();

    let dead = lab.until_state(&lab.inbox, "order", State::Dead).await;
    assert_eq!(dead.progress.attempts, 2);
    assert!(error(&dead).contains("transaction"), "{dead:?}");
    assert_eq!(lab.effects().await, [""; 0]);
}

/// What each claim costs meanwhile is counted in the stores' own tests.
async fn an_old_snapshot_and_tomorrows_messages_hold_nothing_up(lab: Lab) {
    let (count, seen) = (crowd(2000, 200_000), Seen::default());
    let _backup: Box<dyn std::any::Any> = if lab.db == Db::Sqlite {
        let db = lab.sqlite();
        db.execute_batch("BEGIN").unwrap();
        db.query_row("SELECT count(*) FROM ackord_open", [], |_| Ok(())).unwrap();
        Box::new(db)
    } else {
        let db = lab.postgres().await;
        db.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM ackord.work").await.unwrap();
        Box::new(db)
    };
    lab.submit((0..count).map(|n| lab.message(format!("tomorrow {n}")).delay(DAY))).await;
    let _ackord = lab.start(lab.queue(), seen.handler()).await;
    lab.submit((0..count).map(|n| lab.message(n))).await;

    seen.until(count).await;
    lab.until_counts(OUTBOX, &[(State::Pending, count), (State::Confirmed, count)]).await;
    assert_eq!(sorted(seen.ids()), numbers(count));
}

async fn a_transactional_handler_works_through_pgbouncer(lab: Lab) {
    lab.create_effects().await;
    let pooler = Server::pgbouncer(&lab.store_url);
    let store = PostgresStore::connect(&pooler.url()).await.unwrap();
    let handler = store.transactional(async |message: Message, tx: &Transaction<'_>| {
        Ok(tx.batch_execute(&format!("INSERT INTO effects (id) VALUES ('{}')", message.id)).await?)
    });
    let queue = lab.queue().concurrency(4);
    let ackord = Ackord::builder(store, lab.broker.clone()).consume(queue, handler).start().await.unwrap();

    // From another process, to workers that are asleep and get no notification.
    for round in 0..2 {
        ackord.idle(MOMENT).await.unwrap();
        lab.submit((round * 25..(round + 1) * 25).map(|n| lab.message(n).key(n % 5))).await;
        lab.until_counts(&lab.inbox, &[(State::Confirmed, (round + 1) * 25)]).await;
    }
    let effects = lab.effects().await;
    assert_order_by_key(&effects, 5);
    assert_eq!(sorted(effects), numbers(50));
    stop(ackord).await;
}

async fn work_goes_on_when_the_listening_session_is_killed(lab: Lab) {
    const KILL: &str = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity \
        WHERE datname = current_database() AND query = 'LISTEN ackord'";
    let (db, seen) = (lab.postgres().await, Seen::default());
    let ackord = lab.start(lab.queue(), seen.handler()).await;
    for round in 1..=2 {
        until("a listening session", async || db.execute(KILL, &[]).await.unwrap(), |killed| *killed > 0).await;
        db.execute("SELECT ackord.enqueue($1, 'body')", &[&lab.name]).await.unwrap();
        assert_eq!(seen.until(round).await.len(), round);
    }
    assert!(ackord.health().is_ready(), "{:?}", ackord.health());
}
