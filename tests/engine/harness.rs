//! The helper for users' own tests.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::sqlite::SqliteStore;
use ackord::testing::Harness;
use ackord::{Failure, Fixed, Json, Message, State};

trials! {
    STORES => a_delivery_returns_when_its_attempt_is_over;
    SQLITE => only_what_a_handler_commits_shows_as_enqueued;
    PAUSED => advancing_runs_what_falls_due_and_nothing_else;
}

async fn a_delivery_returns_when_its_attempt_is_over(lab: Lab) {
    let slow = async |message: Message| {
        tokio::time::sleep(MOMENT * 2).await;
        if message.id == "bad" { Err(Failure::retryable("no rider is free")) } else { Ok(()) }
    };
    let harness = Harness::start(lab.store.clone(), lab.queue().retry(Fixed::new(2, DAY)), slow).await.unwrap();
    for (id, state) in [("good", State::Confirmed), ("bad", State::Returned), ("behind", State::Pending)] {
        harness.deliver(lab.message(id).key("K").delay(DAY).expect("someone")).await.unwrap();
        assert_eq!(harness.state(id).await.unwrap(), state);
    }
    let refusal = harness.deliver(lab.event("astray", "unbound")).await.unwrap_err().to_string();
    assert!(refusal.contains("no queue"), "{refusal}");
    assert!(harness.state("astray").await.unwrap_err().to_string().contains("astray"));
}

async fn only_what_a_handler_commits_shows_as_enqueued(lab: Lab) {
    let store = SqliteStore::connect(&lab.store_url).await.unwrap();
    let outbox = store.clone();
    let handler = store.transactional(move |Json(count): Json<usize>, tx| {
        for n in 0..count {
            outbox.enqueue(tx, Message::json("rider.assigned", &n)?)?;
        }
        if count == 1 { Err(Failure::permanent("no such street")) } else { Ok(()) }
    });
    let harness = Harness::start(store, lab.queue().bind("orders", "order.*"), handler).await.unwrap();
    for count in [1, 250] {
        harness.deliver_twice(Message::json("order.placed", &count).unwrap().exchange("orders")).await.unwrap();
    }
    let bodies: Vec<_> = harness.enqueued().await.unwrap().into_iter().map(|message| message.body).collect();
    assert_eq!(bodies, (0..250).map(|n| n.to_string()).collect::<Vec<_>>());
}

async fn advancing_runs_what_falls_due_and_nothing_else(lab: Lab) {
    let seen = Seen::default();
    let (handler, fault) = seen.failing_on("first");
    let harness =
        Harness::start(lab.store.clone(), lab.queue().retry(Fixed::new(9, 60 * SECOND)), handler).await.unwrap();
    for id in ["first", "second"] {
        harness.deliver(lab.message(id).key("K")).await.unwrap();
    }
    for (seconds, attempts) in [(59, 1), (1, 2), (120, 4)] {
        harness.advance(SECOND * seconds).await.unwrap();
        assert_eq!(harness.record("first").await.unwrap().progress.attempts, attempts);
    }
    fault.mend();
    harness.advance(60 * SECOND).await.unwrap();
    assert_eq!(seen.ids(), ["first", "second"]);
}
