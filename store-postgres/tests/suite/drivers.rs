//! Enqueueing and handlers. Every case runs on each driver.

/// The calling module provides `Tx`, `handlers`, `run`, `connect` and `begin`, and the macros `tx!`, which lends a
/// handler's transaction, and `own!`, which lends the application's.
macro_rules! cases {
    () => {
        use crate::lab::*;
        use ackord_core::handler::{Handled, Handler, Job, Json};
        use ackord_core::store::{Admin, MailboxStore, Prune};
        use ackord_core::{Error, Failure, FailureKind, Mailbox, Message, State};
        use futures::future::{join, join_all};
        use std::sync::Arc;
        use std::time::Duration;
        use tokio::sync::Semaphore;

        async fn record(message: Message, tx: Tx<'_, '_>) -> Result<(), Failure> {
            Ok(run(tx, &format!("INSERT INTO effects VALUES ('{}')", message.id)).await?)
        }

        /// A handler that records its message, and then runs `sql`.
        fn running(lab: &Lab, sql: &'static str) -> ackord_store_postgres::PostgresHandler {
            handlers(lab).transactional(async move |message: Message, tx: Tx<'_, '_>| {
                record(message, tx!(tx)).await?;
                run(tx, sql).await.map_err(Failure::permanent)
            })
        }

        async fn assert_untouched(lab: &Lab, id: &str) {
            assert_eq!(lab.effects().await, 0);
            assert!(lab.store.peek(&inbox(), &[id]).await.unwrap()[0].is_some());
        }

        #[tokio::test]
        async fn only_a_committed_enqueue_is_sent() {
            let lab = Lab::new().await;
            let mut application = connect(&lab).await;
            let mut tx = begin(&mut application).await;
            lab.store.enqueue(own!(tx), message("rolled back")).await.unwrap();
            tx.rollback().await.unwrap();
            let mut tx = begin(&mut application).await;
            lab.store.enqueue(own!(tx), message("dropped")).await.unwrap();
            drop(tx);

            let mut tx = begin(&mut application).await;
            run(own!(tx), "SAVEPOINT inner_part").await.unwrap();
            lab.store.enqueue(own!(tx), message("in a savepoint")).await.unwrap();
            run(own!(tx), "ROLLBACK TO inner_part").await.unwrap();
            let sent = message("sent").exchange("shop").key("k").header("raw", vec![0, 255]).header("nul", "\0");
            assert_eq!(lab.store.enqueue(own!(tx), sent.clone()).await.unwrap(), "sent");
            assert!(lab.claim(OUTBOX).await.is_empty());
            tx.commit().await.unwrap();
            let claimed: Vec<_> = lab.claim(OUTBOX).await.into_iter().map(|claimed| claimed.message).collect();
            assert_eq!(claimed, [sent]);
        }

        #[tokio::test]
        async fn a_repeat_does_nothing_and_a_refusal_leaves_the_transaction_usable() {
            let lab = Lab::new().await;
            let mut application = connect(&lab).await;
            let mut tx = begin(&mut application).await;
            lab.store.enqueue(own!(tx), message("a")).await.unwrap();
            lab.store.enqueue(own!(tx), message("a").header("traceparent", "later")).await.unwrap();
            assert!(matches!(lab.store.enqueue(own!(tx), message("a").key("k")).await, Err(Error::Conflict { .. })));
            assert!(matches!(lab.store.enqueue(own!(tx), message("x".repeat(256))).await, Err(Error::Invalid(_))));
            lab.store.enqueue(own!(tx), message("later").delay(LEASE)).await.unwrap();
            tx.commit().await.unwrap();
            let claimed = lab.claim(OUTBOX).await;
            assert_eq!(ids(&claimed), ["a"]);

            lab.finish(OUTBOX, &claimed).await;
            assert_eq!(lab.store.prune(OUTBOX, Prune::Bodies, Duration::ZERO, 10).await.unwrap(), 1);
            let mut tx = begin(&mut application).await;
            lab.store.enqueue(own!(tx), message("a")).await.unwrap();
        }

        #[tokio::test]
        async fn first_time_commits_with_the_callers_writes() {
            let lab = Lab::new().await;
            let mut application = connect(&lab).await;
            for (consumer, commit, first) in [
                ("dispatch", false, true),
                ("dispatch", true, true),
                ("dispatch", true, false),
                ("billing", true, true),
            ] {
                let mut tx = begin(&mut application).await;
                assert_eq!(lab.store.first_time(own!(tx), consumer, "a").await.unwrap(), first);
                if commit { tx.commit().await } else { tx.rollback().await }.unwrap();
            }
            assert_eq!(lab.store.stats().await.unwrap()[&inbox()].count(State::Confirmed), 1);
            assert_eq!(lab.store.prune(&inbox(), Prune::Messages, Duration::ZERO, 10).await.unwrap(), 1);
        }

        #[tokio::test]
        async fn each_kind_of_handler_commits_its_writes_with_done_also_through_pgbouncer() {
            let pooler = ackord_testkit::Server::pgbouncer(&ackord_testkit::postgres_url().await);
            for lab in [Lab::new().await, Lab::at(pooler.url()).await] {
                let claimed = lab.receive(&["a", "b", "c", "d", "e"]).await;
                let batch = handlers(&lab).batch(async |messages: Vec<Message>, tx: Tx<'_, '_>| {
                    Ok(run(tx, &format!("INSERT INTO effects SELECT generate_series(1, {})", messages.len())).await?)
                });
                let (each, shared) = (handlers(&lab).transactional(record), handlers(&lab).shared(record));
                let outcomes = tokio::join!(
                    attempt(&each, &claimed[..1]),
                    attempt(&shared, &claimed[1..3]),
                    attempt(&batch, &claimed[3..])
                );
                assert_eq!(<[_; 3]>::from(outcomes).map(Result::unwrap), [Handled::Committed; 3]);
                assert_eq!(lab.effects().await, 5);
                assert_eq!(lab.store.stats().await.unwrap()[&inbox()].count(State::Confirmed), 5);
            }
        }

        #[tokio::test]
        async fn an_attempt_leaves_nothing_on_its_connection_however_it_ends() {
            let lab = Lab::new().await;
            let claimed = lab.receive(&["a", "b", "c", "d"]).await;
            let handler = handlers(&lab).transactional(async |message: Message, tx: Tx<'_, '_>| {
                let sql = match &*message.id {
                    "a" => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
                    "b" => "SET TRANSACTION READ ONLY",
                    "c" => "INSERT INTO effects VALUES ('lost'); SELECT 1 / 0",
                    _ => "INSERT INTO effects VALUES (current_setting('transaction_isolation'))",
                };
                Ok(run(tx, sql).await?)
            });
            for (one, commits) in claimed.chunks(1).zip([true, false, false, true]) {
                assert_eq!(matches!(attempt(&handler, one).await, Ok(Handled::Committed)), commits);
                lab.sessions(0, "state LIKE 'idle in transaction%'").await;
            }
            assert_eq!(lab.number("SELECT count(*) FROM effects WHERE id = 'read committed'").await, 1);
            assert_eq!(lab.effects().await, 1);
        }

        #[tokio::test]
        async fn follow_ups_commit_with_the_handler() {
            let lab = Lab::new().await;
            let messages = &lab.receive(&["a"]).await;
            let mut done = done(messages);
            done[0].follow_ups.push((Mailbox::ReceiptsOut, message("receipt")));
            let job = Job { mailbox: &inbox(), messages, done: &done, deadline: Duration::MAX };
            assert_eq!(handlers(&lab).transactional(record).handle(job).await.unwrap(), Handled::Committed);
            assert_eq!(ids(&lab.claim(&Mailbox::ReceiptsOut).await), ["receipt"]);
        }

        #[tokio::test]
        async fn one_failure_rolls_back_a_shared_transaction() {
            let lab = Lab::new().await;
            let claimed = lab.receive(&["a", "b"]).await;
            let handler = handlers(&lab).shared(async |message: Message, tx: Tx<'_, '_>| {
                if message.id == "b" { Err(Failure::retryable("no rider")) } else { record(message, tx).await }
            });
            assert_eq!(attempt(&handler, &claimed).await.unwrap_err().kind(), FailureKind::Retryable);
            assert_untouched(&lab, "a").await;
            let typed = handlers(&lab).transactional(async |_: Json<u8>, _: Tx<'_, '_>| Ok(()));
            assert_eq!(attempt(&typed, &claimed[..1]).await.unwrap_err().kind(), FailureKind::Permanent);
        }

        #[tokio::test]
        async fn a_swallowed_error_or_a_handlers_own_rollback_is_not_done() {
            let lab = Lab::new().await;
            let claimed = lab.receive(&["a"]).await;
            for (sql, reason) in [("SELECT 1 / 0", "ignored an SQL error"), ("ROLLBACK", "ended its own transaction")] {
                let handler = handlers(&lab).transactional(async move |message: Message, tx: Tx<'_, '_>| {
                    record(message, tx!(tx)).await?;
                    _ = run(tx, sql).await;
                    Ok(())
                });
                let failure = attempt(&handler, &claimed).await.unwrap_err();
                assert_eq!(failure.kind(), FailureKind::Retryable);
                assert!(failure.reason().contains(reason), "{failure}");
                assert_untouched(&lab, "a").await;
            }
        }

        #[tokio::test]
        async fn a_commit_that_a_deferred_constraint_refuses_costs_an_attempt() {
            let lab = Lab::new().await;
            lab.sql("ALTER TABLE effects ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED").await;
            let claimed = lab.receive(&["a"]).await;
            let failure = attempt(&running(&lab, "INSERT INTO effects VALUES ('a')"), &claimed).await.unwrap_err();
            assert_eq!(failure.kind(), FailureKind::Retryable);
            assert_untouched(&lab, "a").await;
        }

        #[tokio::test]
        async fn a_worker_that_paused_past_its_lease_is_fenced() {
            let lab = Lab::new().await;
            lab.arrive([message("a")]).await;
            let first = lab.store.claim(&inbox(), ALL, Duration::ZERO).await.unwrap();
            lab.sql("SELECT pg_advisory_lock(1)").await;
            let paused = running(&lab, "SELECT pg_advisory_xact_lock(1)");
            let (late, ()) = join(attempt(&paused, &first), async {
                lab.sessions(1, "wait_event = 'advisory'").await;
                let second = lab.claim(&inbox()).await;
                assert_eq!(attempt(&running(&lab, "SELECT"), &second).await.unwrap(), Handled::Committed);
                lab.sql("SELECT pg_advisory_unlock(1)").await;
            })
            .await;
            assert_eq!(late.unwrap(), Handled::Fenced);
            assert_eq!(attempt(&paused, &lab.receive(&["b"]).await).await.unwrap(), Handled::Committed);
            assert_eq!(lab.effects().await, 2);
        }

        #[tokio::test]
        async fn dropping_an_attempt_stops_its_query_and_rolls_it_back() {
            let lab = Lab::new().await;
            let claimed = lab.receive(&["hangs", "next"]).await;
            let handler = handlers(&lab).transactional(async |message: Message, tx: Tx<'_, '_>| {
                let seconds = if message.id == "hangs" { 600 } else { 0 };
                record(message, tx!(tx)).await?;
                Ok(run(tx, &format!("SELECT pg_sleep({seconds})")).await?)
            });
            tokio::select! {
                outcome = attempt(&handler, &claimed[..1]) => panic!("{outcome:?}"),
                () = lab.sessions(1, "wait_event = 'PgSleep'") => {}
            }
            lab.sessions(0, "xact_start IS NOT NULL").await;
            assert_untouched(&lab, "hangs").await;
            assert_eq!(attempt(&handler, &claimed[1..]).await.unwrap(), Handled::Committed);
            assert_eq!(lab.effects().await, 1);
        }

        #[tokio::test]
        async fn an_outage_inside_the_handlers_own_error_costs_no_attempt() {
            let lab = Lab::new().await;
            let claimed = lab.receive(&["a"]).await;
            for (sql, kind) in [
                ("SELECT pg_terminate_backend(pg_backend_pid())", FailureKind::Unavailable),
                ("SET TRANSACTION READ ONLY; DELETE FROM effects", FailureKind::Unavailable),
                ("SET TRANSACTION READ ONLY", FailureKind::Unavailable),
                ("DO $$ BEGIN RAISE disk_full; END $$", FailureKind::Unavailable),
                ("DO $$ BEGIN RAISE query_canceled; END $$", FailureKind::Permanent),
                ("SELECT 1 / 0", FailureKind::Permanent),
            ] {
                assert_eq!(attempt(&running(&lab, sql), &claimed).await.unwrap_err().kind(), kind, "{sql}");
                assert_untouched(&lab, "a").await;
            }
        }

        #[tokio::test]
        async fn more_handlers_than_connections_neither_deadlock_nor_starve_renewals() {
            let lab = Lab::at(format!("{}?connections=1&handler_connections=2", ackord_testkit::postgres_url().await));
            let lab = lab.await;
            let claimed = lab.receive(&["a", "b", "c", "d", "e", "f"]).await;
            let gate = Arc::new(Semaphore::new(0));
            let (store, handlers_gate) = (lab.store.clone(), gate.clone());
            let handler = handlers(&lab).transactional(async move |message: Message, tx: Tx<'_, '_>| {
                store.enqueue(tx, message).await?;
                drop(handlers_gate.acquire().await?);
                Ok(())
            });
            let (outcomes, ()) = join(join_all(claimed.chunks(1).map(|one| attempt(&handler, one))), async {
                lab.sessions(2, "state = 'idle in transaction' AND backend_xid IS NOT NULL").await;
                let tokens: Vec<_> = claimed.iter().map(|claimed| claimed.token).collect();
                assert_eq!(lab.store.renew(&inbox(), &tokens, LEASE).await.unwrap(), []);
                let messages = &claimed[5..];
                let hurried = Job { mailbox: &inbox(), messages, done: &[], deadline: Duration::from_millis(50) };
                assert_eq!(handler.handle(hurried).await.unwrap_err().kind(), FailureKind::Unavailable);
                gate.add_permits(6);
            })
            .await;
            assert!(outcomes.into_iter().all(|outcome| outcome.unwrap() == Handled::Committed));
            assert_eq!(lab.claim(OUTBOX).await.len(), 6);
        }

        #[tokio::test]
        async fn a_handler_with_an_old_snapshot_does_not_strand_its_key() {
            let lab = Lab::new().await;
            lab.arrive([message("first").key("k")]).await;
            let claimed = lab.claim(&inbox()).await;
            let handler = handlers(&lab).transactional(async |_: Message, tx: Tx<'_, '_>| {
                Ok(run(tx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT pg_advisory_xact_lock(1)").await?)
            });
            let attempt_beside = async |follower| {
                lab.sql("SELECT pg_advisory_lock(1)").await;
                let follow = async {
                    lab.sessions(1, "wait_event = 'advisory'").await;
                    lab.arrive([message(follower).key("k")]).await;
                    assert!(lab.claim(&inbox()).await.is_empty());
                    lab.sql("SELECT pg_advisory_unlock(1)").await;
                };
                join(attempt(&handler, &claimed), follow).await.0
            };
            assert_eq!(attempt_beside("second").await.unwrap_err().kind(), FailureKind::Retryable);
            assert_eq!(attempt_beside("third").await.unwrap(), Handled::Committed);
            assert_eq!(ids(&lab.claim(&inbox()).await), ["second"]);
        }
    };
}

#[allow(unused_mut, reason = "sqlx needs it")]
mod on_tokio_postgres {
    use ackord_store_postgres::deadpool_postgres::ClientWrapper;
    use ackord_store_postgres::{PostgresStore, Transaction};

    type Tx<'a, 't> = &'a Transaction<'t>;

    macro_rules! tx {
        ($tx:ident) => {
            $tx
        };
    }
    macro_rules! own {
        ($tx:ident) => {
            &$tx
        };
    }

    fn handlers(lab: &Lab) -> &PostgresStore {
        &lab.store
    }

    async fn run(tx: Tx<'_, '_>, sql: &str) -> Result<(), tokio_postgres::Error> {
        tx.batch_execute(sql).await
    }

    async fn connect(lab: &Lab) -> ClientWrapper {
        ClientWrapper::new(client(&lab.url).await, tokio::spawn(async {}))
    }

    async fn begin(application: &mut ClientWrapper) -> Transaction<'_> {
        application.transaction().await.unwrap()
    }

    cases!();

    #[tokio::test]
    async fn a_transaction_in_which_done_cannot_be_prepared_is_rolled_back() {
        let lab = Lab::at(format!("{}?handler_connections=1", ackord_testkit::postgres_url().await)).await;
        let handler = lab.store.transactional(async |message: Message, tx: Tx<'_, '_>| {
            tx.prepare_cached("SELECT 1").await?;
            _ = run(tx, &format!("SELECT 1 / {}", message.id)).await;
            Ok(())
        });
        let claimed = lab.receive(&["0", "1"]).await;
        assert_eq!(attempt(&handler, &claimed[..1]).await.unwrap_err().kind(), FailureKind::Retryable);
        assert_eq!(attempt(&handler, &claimed[1..]).await.unwrap(), Handled::Committed);
    }

    #[tokio::test]
    async fn statements_are_named_only_on_a_connection_where_the_application_names_its_own() {
        let lab = Lab::at(format!("{}?handler_connections=1", ackord_testkit::postgres_url().await)).await;
        let store = lab.store.clone();
        let handler = lab.store.transactional(async move |message: Message, tx: Tx<'_, '_>| {
            if message.id == "b" {
                tx.prepare_cached("SELECT 1").await?;
            }
            store.enqueue(tx, message).await?;
            Ok(run(tx, "INSERT INTO effects SELECT count(*) FROM pg_prepared_statements").await?)
        });
        for one in lab.receive(&["a", "b", "c"]).await.chunks(1) {
            assert_eq!(attempt(&handler, one).await.unwrap(), Handled::Committed);
        }
        let counts = lab.db.query_one("SELECT string_agg(id, ' ' ORDER BY id) FROM effects", &[]).await.unwrap();
        assert_eq!(counts.get::<_, &str>(0), "0 2 3");
        assert_eq!(ids(&lab.claim(OUTBOX).await), ["a", "b", "c"]);
    }
}

#[cfg(feature = "sqlx")]
mod on_sqlx {
    use ackord_store_postgres::SqlxHandlers;
    use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
    use sqlx::{AssertSqlSafe, Connection, PgConnection, PgTransaction};

    type Tx<'a, 't> = &'a mut PgConnection;

    macro_rules! tx {
        ($tx:ident) => {
            &mut *$tx
        };
    }
    use tx as own;

    fn options(lab: &Lab) -> PgConnectOptions {
        lab.url.split('?').next().unwrap().parse::<PgConnectOptions>().unwrap().ssl_mode(PgSslMode::Disable)
    }

    fn handlers(lab: &Lab) -> SqlxHandlers {
        let pool = PgPoolOptions::new().max_connections(2).connect_lazy_with(options(lab).statement_cache_capacity(0));
        lab.store.sqlx(pool)
    }

    async fn run(tx: Tx<'_, '_>, sql: &str) -> Result<(), sqlx::Error> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(tx).await.map(drop)
    }

    async fn connect(lab: &Lab) -> PgConnection {
        PgConnection::connect_with(&options(lab)).await.unwrap()
    }

    async fn begin(application: &mut PgConnection) -> PgTransaction<'_> {
        application.begin().await.unwrap()
    }

    cases!();
}
