//! SIGKILL in the middle of a migration.

use crate::pair::Pair;
use crate::stage::*;
use ackord::postgres::deadpool_postgres::Pool;
use ackord::sqlite::rusqlite::Connection;
use ackord_testkit::postgres_url;
use ackord_tests::{Books, Cue, Role, Sending, Tally};
use std::time::{Duration, Instant};

pub async fn the_next_start_finishes_a_killed_migration(pair: Pair) {
    let (stage, folder) = (Stage::new(pair).await, tempfile::tempdir().unwrap());
    let sending = Some(Sending { per_transaction: 5, customers: 5, roll_back_every: None });
    // A kill that comes too late proves nothing, so SQLite may need several tries.
    for attempt in 0..50 {
        let url = match stage.books {
            Books::Sqlite(_) => format!("sqlite://{}/{attempt}.db", folder.path().display()),
            Books::Postgres(_) => postgres_url().await,
        };
        let (books, role) = (
            Books::create(&url).await.unwrap(),
            Role { store: url.clone(), books: url.clone(), sending, ..stage.both() },
        );
        match &books {
            Books::Sqlite(db) => kill_under_the_write_lock(&db.lock(), &role),
            Books::Postgres(pool) => kill_at_the_first_function(pool, &role).await,
        }
        let Err(refusal) = ackord::store(&format!("{url}?migrate=false")).await else { continue };
        assert!(refusal.to_string().contains("ackord migrate"), "{refusal}");

        let mut next = start(role).await;
        next.cue(Cue::PlaceUpTo(20));
        until("the orders are dispatched", async || books.dispatches().await.unwrap().len() >= 20).await;
        assert_eq!(
            Tally::read(&books, &books).await.unwrap(),
            Tally { orders: 20, dispatches: 20, ..Tally::default() }
        );
        return;
    }
    panic!("no kill fell inside the migration");
}

/// The first write that a player makes is the migration.
fn kill_under_the_write_lock(db: &Connection, role: &Role) {
    db.busy_timeout(Duration::ZERO).unwrap();
    let (mut player, began) = (spawn(role.clone()), Instant::now());
    while db.execute_batch("BEGIN IMMEDIATE; COMMIT").is_ok() {
        assert!(began.elapsed() < LIMIT, "the player never took the write lock");
        std::thread::sleep(Duration::from_micros(500));
    }
    player.process.kill();
    db.busy_timeout(LIMIT).unwrap();
}

/// By then the tables have been made.
async fn kill_at_the_first_function(pool: &Pool, role: &Role) {
    const STALL: &str = "SELECT pg_advisory_lock(1);
        CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
        CREATE EVENT TRIGGER stall ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION stall()";
    const STALLED: &str = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let session = pool.get().await.unwrap();
    session.batch_execute(STALL).await.unwrap();
    let mut player = spawn(role.clone());
    until("the migration is under way", async || !session.query(STALLED, &[]).await.unwrap().is_empty()).await;
    player.process.kill();
    session.batch_execute("SELECT pg_advisory_unlock(1)").await.unwrap();
}
