//! Many users of one file, or of one pool.

use crate::outage::Barrier;
use crate::pair::{Pair, Store};
use crate::stage::*;
use ackord::admin::{Action, Operation};
use ackord::{Mailbox, State};
use ackord_tests::{Cue, Event, Mishap::*, Moment::*, Role, Sending, Style, Trap};
use std::time::Duration;
use tokio::time::sleep;

pub async fn a_long_write_lock_reaches_no_user(pair: Pair) {
    let mut stage = Stage::new(pair).await;
    stage.role.retry = ONE_ATTEMPT;
    let mut failing = start(Role { traps: vec![Trap(201, Inside, Fail)], ..stage.consumer() }).await;
    stage.publish(201..=201).await;
    stage.reaches(201, State::Dead).await;
    stop(&mut failing).await;

    let sending = Some(Sending { per_transaction: 1, customers: 200, roll_back_every: None });
    let mut application = start(Role { sending, ..stage.role.clone() }).await;
    let (relay, _consumer) = (start(stage.relay()).await, start(stage.consumer()).await);
    application.cue(Cue::PlaceUpTo(100));
    stage.dispatched(10).await;

    let lock = Barrier::new(&mut stage);
    lock.close().await;
    application.cue(Cue::PlaceUpTo(200));
    // What the command line does: it opens the store, and then reads, sends or replays.
    let store = ackord::store(&stage.role.store).await.unwrap();
    assert_eq!(store.stats().await.unwrap()[&stage.inbox()].count(State::Dead), 1);
    let replay = Operation::new(&*store, stage.inbox(), Action::Replay);
    let hold = async {
        sleep(Duration::from_secs(8)).await;
        lock.open().await;
    };
    let (replayed, (), ()) = tokio::join!(replay.on_ids(&["201"]), stage.submit(202..=202), hold);
    assert_eq!(replayed.unwrap().done, ["201"]);

    stage.expect_once(1..=202).await;
    assert_eq!(application.latest(|event| matches!(event, Event::SendFailed(_)).then(|| event.clone())), None);
    until("health is clear", async || relay.problems().is_empty()).await;
}

pub async fn handlers_that_fill_their_pool_keep_their_leases(pair: Pair) {
    fill_the_pool(pair, Style::Transactional).await;
}

pub async fn handlers_that_fill_an_sqlx_pool_keep_their_leases(pair: Pair) {
    fill_the_pool(pair, Style::Sqlx).await;
}

async fn fill_the_pool(pair: Pair, style: Style) {
    const LEASE: Duration = Duration::from_secs(4);
    let mut stage = Stage::new(pair).await;
    if pair.1 == Store::Postgres {
        stage.role.store += "?connections=1&handler_connections=2";
    }
    stage.role = Role { lease: Some(LEASE), retry: ONE_ATTEMPT, follow_up: true, concurrency: Some(16), ..stage.role };
    let traps = (1..=40).map(|number| Trap(number, Inside, Hold)).collect();
    let mut full = start(Role { traps, ..stage.consumer_with(style) }).await;
    stage.publish(1..=40).await;
    until("a handler is held", async || {
        full.latest(|event| matches!(event, Event::Holding(_)).then_some(())).is_some()
    })
    .await;

    // It would take whatever the first failed to renew.
    let rival = start(stage.consumer_with(style)).await;
    sleep(2 * LEASE).await;
    full.cue(Cue::Release);
    stage.dispatched(40).await;
    assert_eq!(stage.books.dispatches().await.unwrap().len(), 40);
    assert_eq!(stage.count(&Mailbox::Outbox, State::Pending).await, Some(40));
    for run in (1..=40).map(Event::Run) {
        until("the run is heard of", async || full.count(&run) + rival.count(&run) > 0).await;
        assert_eq!(full.count(&run) + rival.count(&run), 1, "{run:?}");
    }
}
