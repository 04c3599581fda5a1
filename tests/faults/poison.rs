//! One message among twenty that the handler cannot survive.

use crate::pair::Pair;
use crate::stage::*;
use ackord::State;
use ackord::core::lifecycle::CRASHES_BEFORE_ISOLATION;
use ackord_tests::{Event, Mishap, Role, Trap};
use std::time::Duration;

const POISON: i64 = 7;
const ATTEMPTS: u32 = 2;

pub async fn a_message_that_aborts_the_process_dies_alone(pair: Pair) {
    let crashes = dies_alone(pair, Mishap::Abort, "the process died").await;
    // A crash is not counted while the store is slow, as it may be on a busy machine.
    assert!(crashes >= u32::from(CRASHES_BEFORE_ISOLATION) + ATTEMPTS, "{crashes}");
}

pub async fn a_message_that_panics_dies_alone(pair: Pair) {
    assert_eq!(dies_alone(pair, Mishap::Panic, "the rider fell off").await, 0);
}

pub async fn a_message_that_hangs_dies_alone(pair: Pair) {
    assert_eq!(dies_alone(pair, Mishap::Hold, "deadline").await, 0);
}

/// Returns how often the process had to be started again.
async fn dies_alone(pair: Pair, mishap: Mishap, reason: &str) -> u32 {
    let stage = Stage::new(pair).await;
    stage.publish(1..=20).await;
    let mut consumer = spawn(Role {
        traps: vec![Trap(POISON, stage.last_safe_moment(), mishap)],
        retry: Some((ATTEMPTS, Duration::from_millis(100))),
        deadline: matches!(mishap, Mishap::Hold).then_some(Duration::from_secs(3)),
        ..stage.consumer()
    });
    let mut crashes = 0;
    until("the message is dead", async || {
        let is_dead = stage.received(POISON).await.is_some_and(|record| record.progress.state == State::Dead);
        if consumer.process.exited().is_some() {
            crashes += 1;
            consumer.restart();
        }
        is_dead
    })
    .await;
    stage.dispatched(19).await;

    let tally = stage.forgive_repeats(stage.tally(1..=20).await);
    assert_eq!((tally.lost, tally.doubled, stage.count(&stage.inbox(), State::Dead).await), (1, 0, Some(1)));
    let progress = stage.received(POISON).await.unwrap().progress;
    assert!(progress.attempts == ATTEMPTS && progress.error.as_ref().unwrap().contains(reason), "{progress:?}");
    assert_eq!(consumer.count(&Event::Run(POISON)) as u32, if crashes == 0 { ATTEMPTS } else { 0 });
    crashes
}
