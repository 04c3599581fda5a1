//! Deliveries that come again.

use crate::outage::ReadOnly;
use crate::pair::Pair;
use crate::stage::*;
use ackord::{Sender, State};
use ackord_tests::{Cue, Event, Mishap::*, Moment::*, Player, Role, Trap, order};
use futures::future::{join_all, try_join_all};
use std::time::Duration;

pub async fn copies_in_four_processes_run_once(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    stage.role.consumer = Some("dispatch".into());
    // A queue has one active reader, so each process gets its own queue, all for one inbox.
    let queues: Vec<_> = (0..4).map(|number| format!("{}_{number}", stage.role.queue)).collect();
    join_all(queues.iter().map(|queue| stage.declare(queue))).await;
    let role = Role {
        traps: vec![Trap(1, Before, Hold), Trap(2, Before, Fail)],
        retry: ONE_ATTEMPT,
        lease: None,
        ..stage.consumer()
    };
    let mut players = join_all(queues.iter().map(|queue| start(Role { queue: queue.clone(), ..role.clone() }))).await;
    let runs =
        |players: &[Player], number| players.iter().map(|player| player.count(&Event::Run(number))).sum::<usize>();
    let (sender, mut last) = (Sender::new(stage.broker.clone()), 2);
    // Sends 16 copies, and waits until an order behind them has been stored from each queue.
    let mut copies = async |number: i64| {
        let all = queues.iter().cycle().take(16).map(|queue| sender.send(order(queue, number).id(number)));
        try_join_all(all).await.unwrap();
        for queue in &queues {
            last += 1;
            sender.send(order(queue, last).id(last)).await.unwrap();
            until("the copies are taken in", async || stage.received(last).await.is_some()).await;
        }
    };

    copies(1).await;
    until("it runs", async || runs(&players, 1) > 0).await;
    copies(1).await;
    players.iter_mut().for_each(|player| player.cue(Cue::Release));
    stage.reaches(1, State::Confirmed).await;
    copies(1).await;
    copies(2).await;
    stage.reaches(2, State::Dead).await;
    copies(2).await;

    let tally = stage.tally(1..=last).await;
    assert_eq!((tally.lost, tally.doubled), (1, 0));
    join_all(players.iter_mut().map(stop)).await;
    assert_eq!((runs(&players, 1), runs(&players, 2)), (1, 1));
    join_all(queues.iter().map(|queue| stage.expect_empty(queue))).await;
}

pub async fn a_lost_ack_outlasts_the_retention(pair: Pair) {
    const RETENTION: Duration = Duration::from_secs(3);
    let (stage, proxy) = Stage::with_proxy(pair).await;
    let mut first = start(stage.consumer()).await;
    stage.publish(1..=1).await;
    stage.expect_once(1..=1).await;

    // The delivery waits in the process until its ack can no longer get through.
    let outage = ReadOnly::begin(&stage, &first).await;
    stage.publish(2..=2).await;
    complains(&first, "Intake").await;
    proxy.swallow(true);
    outage.end(&mut first).await;
    stage.expect_once(1..=2).await;
    first.process.kill();
    proxy.refuse(true);
    proxy.cut();
    proxy.swallow(false);
    tokio::time::sleep(RETENTION).await;

    // Clean-up has its turn before the broker can be reached.
    let next = start(Role { retention: Some(RETENTION), ..stage.consumer() }).await;
    complains(&next, "Intake").await;
    assert!(stage.received(2).await.is_some());
    proxy.refuse(false);
    stage.publish(3..=3).await;
    until("clean-up has run", async || stage.received(1).await.is_none()).await;
    stage.expect_once(1..=3).await;
}
