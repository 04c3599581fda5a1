//! Faults against real servers and real processes.
//!
//! Each scenario runs on a few pairs of a broker and a store. With `ACKORD_TEST_ALL_PAIRS=1` it runs on every pair that
//! it applies to.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod broker_outages;
mod checker;
mod crashes;
mod migrations;
mod order;
mod outage;
mod pair;
mod poison;
mod repeats;
mod sharing;
mod stage;
mod stopping;
mod store_outages;

use libtest_mimic::{Arguments, Trial};
use pair::{Broker::*, Pair, Store::*};

/// Most of a scenario is waiting, so more run at once than there are cores.
const THREADS: usize = 6;

/// Each of these touches every backend, and together they are all the pairs.
const FIRST: &[Pair] = &[Pair(Lapin, Sqlite), Pair(Amqprs, Postgres), Pair(Nats, Redis)];
const SECOND: &[Pair] = &[Pair(Lapin, Postgres), Pair(Amqprs, Redis), Pair(Nats, Sqlite)];
const THIRD: &[Pair] = &[Pair(Lapin, Redis), Pair(Amqprs, Sqlite), Pair(Nats, Postgres)];

/// Makes the trials, from lines of: the scenario, the pairs that it applies to, and those that it usually runs on.
macro_rules! trials {
    ($($scenario:path: $applies:expr, $usual:expr;)*) => {
        [$(trials(stringify!($scenario), $scenario, $applies, $usual)),*].into_iter().flatten().collect()
    };
}

fn trials<F: Future<Output = ()> + 'static>(
    name: &str,
    scenario: fn(Pair) -> F,
    applies: impl Fn(Pair) -> bool,
    usual: &[Pair],
) -> Vec<Trial> {
    let is_all = std::env::var_os("ACKORD_TEST_ALL_PAIRS").is_some_and(|flag| flag == "1");
    let pairs = if is_all { [FIRST, SECOND, THIRD].concat() } else { usual.to_vec() };
    let trial = |pair| {
        Trial::test(format!("{name}::{pair}"), move || {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()?
                .block_on(scenario(pair));
            Ok(())
        })
    };
    pairs.into_iter().filter(|pair| applies(*pair)).map(trial).collect()
}

fn main() -> std::process::ExitCode {
    let any = |_| true;
    let amqp = |Pair(broker, _)| broker != Nats;
    let sql = |Pair(_, store)| store != Redis;
    let sqlite = |Pair(_, store)| store == Sqlite;
    let postgres = |Pair(_, store)| store == Postgres;
    // The slowest come first.
    let mut trials: Vec<_> = trials! {
        broker_outages::reconnecting_300_times_leaks_nothing: any, SECOND;
        broker_outages::cut_and_silent_connections_lose_nothing: any, THIRD;
        broker_outages::killing_the_broker_loses_and_doubles_nothing: any, &[Pair(Amqprs, Postgres), Pair(Nats, Sqlite)];
        crashes::the_main_job_survives_kills_of_all_three: |pair| amqp(pair) && sqlite(pair), &[Pair(Lapin, Sqlite)];
        broker_outages::a_long_outage_of_broker_and_store_costs_no_attempt: any, &[Pair(Nats, Postgres), Pair(Nats, Redis)];
        broker_outages::an_alarm_stops_only_publishing: amqp, &[Pair(Amqprs, Sqlite)];
        store_outages::a_consumer_timeout_ends_in_a_new_subscription: amqp, &[Pair(Lapin, Postgres)];
        order::keys_keep_their_order_through_kills: any, SECOND;
        order::a_held_key_keeps_no_other_waiting: any, FIRST;
        poison::a_message_that_aborts_the_process_dies_alone: any, THIRD;
        poison::a_message_that_hangs_dies_alone: any, FIRST;
        poison::a_message_that_panics_dies_alone: any, SECOND;
        store_outages::nothing_is_acked_while_writes_fail: any, FIRST;
        store_outages::a_store_that_refuses_writes_costs_no_attempt: any, SECOND;
        store_outages::a_low_delivery_limit_is_not_used_up: amqp, &[Pair(Lapin, Redis), Pair(Amqprs, Postgres)];
        repeats::a_lost_ack_outlasts_the_retention: any, THIRD;
        repeats::copies_in_four_processes_run_once: any, SECOND;
        sharing::a_long_write_lock_reaches_no_user: sqlite, &[Pair(Lapin, Sqlite)];
        sharing::handlers_that_fill_their_pool_keep_their_leases: sql, THIRD;
        sharing::handlers_that_fill_an_sqlx_pool_keep_their_leases: postgres, FIRST;
        crashes::a_killed_sender_sends_just_what_it_committed: any, THIRD;
        crashes::a_kill_before_the_commit_leaves_one_row: sql, FIRST;
        crashes::a_kill_after_the_commit_leaves_one_row: sql, THIRD;
        crashes::a_paused_transaction_is_fenced_off: sql, SECOND;
        crashes::a_paused_workers_verdict_is_refused: any, FIRST;
        stopping::a_back_off_does_not_delay_a_stop: any, THIRD;
        stopping::a_hung_handler_is_handed_back: any, SECOND;
        stopping::a_first_connect_does_not_delay_a_stop: any, FIRST;
        migrations::the_next_start_finishes_a_killed_migration: sql, FIRST;
    };
    trials.push(Trial::test("checker::counts_each_kind_of_wrong", checker::counts_each_kind_of_wrong));
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    libtest_mimic::run(&arguments, trials).exit_code()
}
