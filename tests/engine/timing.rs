//! When things happen.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::{Exponential, Failure, Fixed, Message, State};
use std::time::Duration;
use tokio::time::Instant;

trials! {
    STORES => a_delay_holds_a_message_and_its_key;
    PAUSED =>
        each_kind_of_failure_has_its_own_next_attempt,
        a_missed_deadline_and_a_panic_are_failed_attempts;
}

async fn a_delay_holds_a_message_and_its_key(lab: Lab) {
    let seen = Seen::default();
    let _ackord = lab.start(lab.queue(), seen.handler()).await;
    let sent = Instant::now();
    let keyed = [lab.message("delayed").key("K").delay(SECOND), lab.message("follower").key("K")];
    lab.submit([lab.message("tomorrow").delay(DAY)].into_iter().chain(keyed)).await;

    seen.until(2).await;
    assert_eq!(seen.ids(), ["delayed", "follower"]);
    let waited = seen.calls()[0].at - sent;
    // A store's clock may count in milliseconds.
    assert!(waited + Duration::from_millis(1) >= SECOND && (lab.db != Db::Memory || waited == SECOND), "{waited:?}");
    assert_eq!(lab.record(OUTBOX, "tomorrow").await.unwrap().progress.state, State::Pending);
}

async fn each_kind_of_failure_has_its_own_next_attempt(lab: Lab) {
    let (seen, started) = (Seen::default(), Instant::now());
    let handler = seen.judging(move |message, _| match &*message.id {
        "retryable" => Err(Failure::retryable("no rider is free")),
        "retry after" => Err(Failure::retry_after(7 * SECOND, "too many requests")),
        "permanent" => Err(Failure::permanent("no such street")),
        _ if started.elapsed() < 100 * SECOND => Err(Failure::unavailable("the map service is down")),
        _ => Ok(()),
    });
    let _ackord = lab.start(lab.queue().retry(Exponential::new(3, 2 * SECOND).factor(1.5)), handler).await;
    lab.publish(["retryable", "retry after", "permanent", "unavailable"].map(|id| lab.message(id))).await;

    lab.until_counts(&lab.inbox, &[(State::Dead, 3), (State::Confirmed, 1)]).await;
    for (id, seconds) in [("retryable", &[0, 2, 5][..]), ("retry after", &[0, 7, 14]), ("permanent", &[0])] {
        let calls = seen.calls().into_iter().filter(|call| call.message.id == id);
        let expected: Vec<_> = seconds.iter().map(|seconds| SECOND * *seconds).collect();
        assert_eq!(calls.map(|call| call.at - started).collect::<Vec<_>>(), expected, "{id}");
    }
    assert_eq!(lab.record(&lab.inbox, "unavailable").await.unwrap().progress.attempts, 1);
}

async fn a_missed_deadline_and_a_panic_are_failed_attempts(lab: Lab) {
    let handler = async |message: Message| match &*message.id {
        "hangs" => std::future::pending().await,
        "panics" => std::panic::resume_unwind(Box::new("out of riders")),
        _ => Ok(()),
    };
    let _ackord = lab.start(lab.queue().deadline(60 * SECOND).retry(Fixed::new(2, SECOND)), handler).await;
    lab.publish(["hangs", "panics", "good"].map(|id| lab.message(id))).await;

    lab.until_counts(&lab.inbox, &[(State::Dead, 2), (State::Confirmed, 1)]).await;
    for (id, reason, seconds) in [("hangs", "deadline", 121), ("panics", "out of riders", 1)] {
        let dead = lab.record(&lab.inbox, id).await.unwrap();
        assert_eq!(story(&dead), [(State::Returned, 1), (State::Dead, 2)]);
        assert!(error(&dead).contains(reason), "{dead:?}");
        assert_eq!(dead.history[1].at.duration_since(dead.created).as_secs(), seconds);
    }
}
