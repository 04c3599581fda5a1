//! Processes that are killed, or frozen past their leases.

use crate::outage::Barrier;
use crate::pair::{Pair, Store};
use crate::stage::*;
use ackord::State;
use ackord_tests::{Cue, Event, Mishap::*, Moment::*, Player, Role, Sending, Style, Tally, Trap};
use std::process::Command;

pub async fn the_main_job_survives_kills_of_all_three(Pair(broker, _): Pair) {
    let client = format!("--client={broker:?}").to_lowercase();
    let job = Command::new(env!("CARGO_BIN_EXE_soak")).args(["job", "--orders=1000", "--kills=1", &client]).output();
    let job = job.unwrap();
    let report = String::from_utf8_lossy(&job.stdout);
    assert!(job.status.success(), "{report}{}", String::from_utf8_lossy(&job.stderr));
    assert!(report.contains("1000 committed orders, 1000 dispatches: 0 lost, 0 doubled"), "{report}");
    assert_eq!(report.matches("SIGKILL").count(), 3, "{report}");
}

pub async fn a_killed_sender_sends_just_what_it_committed(pair: Pair) {
    let stage = Stage::new(pair).await;
    let sending = Some(Sending { per_transaction: 4, customers: 20, roll_back_every: Some(11) });
    let (_consumer, mut sender) = (spawn(stage.consumer_with(Style::Shared)), spawn(Role { sending, ..stage.relay() }));
    for round in 0..3 {
        sender.cue(Cue::PlaceUpTo(110 * (round + 1)));
        until("it is placing orders", async || stage.books.last_order().await.unwrap() > 110 * round).await;
        sender.restart();
    }
    assert_eq!(stage.tally(1..=300).await.dispatches, 300);
    let right = Tally { orders: 300, dispatches: 300, ..Tally::default() };
    assert_eq!(Tally::read(&stage.books, &stage.books).await.unwrap(), right);
}

pub async fn a_kill_before_the_commit_leaves_one_row(pair: Pair) {
    assert_eq!(kill_at(pair, Trap(1, Inside, Hold)).await, (0, 1));
}

pub async fn a_kill_after_the_commit_leaves_one_row(pair: Pair) {
    assert_eq!(kill_at(pair, Trap(1, After, Hold)).await, (1, 0));
}

/// Returns how many rows the kill left, and how often the next process ran the handler.
async fn kill_at(pair: Pair, trap: Trap) -> (usize, usize) {
    let stage = Stage::new(pair).await;
    let mut first = holding(&stage, Role { traps: vec![trap], ..stage.consumer() }).await;
    first.process.kill();
    let rows = stage.books.dispatches().await.unwrap().len();

    let next = start(stage.consumer()).await;
    stage.publish(1..=2).await;
    stage.expect_once(1..=2).await;
    says(&next, Event::Run(2)).await;
    (rows, next.count(&Event::Run(1)))
}

pub async fn a_paused_transaction_is_fenced_off(pair: Pair) {
    let stage = Stage::new(pair).await;
    // Paused in a transaction, it would keep SQLite's only write lock, and nobody could take over.
    let moment = if pair.1 == Store::Sqlite { Before } else { Inside };
    let (stage, first) = overtake(stage, Style::Transactional, vec![Trap(1, moment, Hold)]).await;
    says(&first, Event::Fenced(1)).await;
    stage.expect_once(1..=1).await;
}

pub async fn a_paused_workers_verdict_is_refused(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    stage.role.retry = ONE_ATTEMPT;
    let (stage, mut first) = overtake(stage, Style::Plain, vec![Trap(1, Before, Hold), Trap(1, Before, Fail)]).await;
    stop(&mut first).await;
    let record = stage.received(1).await.unwrap();
    assert_eq!((record.progress.state, record.progress.error), (State::Confirmed, None));
    stage.expect_once(1..=1).await;
}

/// Freezes a worker in its attempt at order 1, has another finish that, and lets the first go on.
async fn overtake(mut stage: Stage, style: Style, traps: Vec<Trap>) -> (Stage, Player) {
    let mut first = holding(&stage, Role { traps, ..stage.consumer_with(style) }).await;
    if stage.pair.1 == Store::Sqlite {
        // Not in the middle of a renewal, either.
        let lock = Barrier::new(&mut stage);
        lock.close().await;
        first.process.pause();
        lock.open().await;
    } else {
        first.process.pause();
    }
    let _second = start(stage.consumer_with(style)).await;
    stage.reaches(1, State::Confirmed).await;
    first.process.resume();
    first.cue(Cue::Release);
    (stage, first)
}

async fn holding(stage: &Stage, role: Role) -> Player {
    let player = start(role).await;
    stage.publish(1..=1).await;
    says(&player, Event::Holding(1)).await;
    player
}
