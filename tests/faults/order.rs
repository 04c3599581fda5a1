//! Twenty keys of 200 messages, through three relays and three consumers.

use crate::pair::Pair;
use crate::stage::*;
use ackord_tests::{Cue, Event, Mishap::*, Moment::*, Player, Role, Style, Trap};

const KEYS: i64 = 20;
const ORDERS: i64 = 200 * KEYS;

/// The first consumer is the active one.
async fn three_of_each(stage: &Stage, consumer: Role) -> ([Player; 3], [Player; 3]) {
    let consumers = [start(consumer.clone()).await, spawn(consumer.clone()), spawn(consumer)];
    (std::array::from_fn(|_| spawn(stage.relay())), consumers)
}

pub async fn a_held_key_keeps_no_other_waiting(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    (stage.customers, stage.role.lease) = (KEYS, None);
    let consumer = Role { traps: vec![Trap(1, Before, Hold)], ..stage.consumer_with(Style::Batch) };
    let (_relays, mut consumers) = three_of_each(&stage, consumer).await;
    stage.submit(1..=1).await;
    until("order 1 is held", async || consumers.iter().any(|consumer| consumer.count(&Event::Holding(1)) > 0)).await;

    stage.submit(2..=ORDERS).await;
    stage.dispatched(ORDERS / 2).await;
    assert!(stage.books.dispatches().await.unwrap().iter().all(|number| number % KEYS != 1));
    consumers.iter_mut().for_each(|consumer| consumer.cue(Cue::Release));
    stage.expect_once(1..=ORDERS).await;
}

pub async fn keys_keep_their_order_through_kills(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    stage.customers = KEYS;
    let (mut relays, mut consumers) = three_of_each(&stage, stage.consumer_with(Style::Shared)).await;
    // How many relays and consumers each round kills. Killing all three is sure to hit the one at work.
    for (round, (relay_count, consumer_count)) in (0..).zip([(0, 1), (3, 0), (0, 3), (2, 2)]) {
        let done = round * ORDERS / 4;
        stage.submit(done + 1..=done + ORDERS / 4).await;
        stage.dispatched(done + KEYS).await;
        relays[..relay_count].iter_mut().chain(&mut consumers[..consumer_count]).for_each(Player::restart);
    }
    let tally = stage.tally(1..=ORDERS).await;
    assert!(stage.forgive_repeats(tally).is_right(), "{tally}");
}
