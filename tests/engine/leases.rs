//! Several workers on one inbox.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::core::Progress;
use ackord::{Ackord, Fixed, Handler, IntoHandler, Message, Queue, State};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

trials! {
    STORES =>
        running_and_waiting_claims_outlast_their_lease,
        six_workers_make_five_attempts_two_seconds_apart;
    PAUSED => what_a_vanished_process_held_is_taken_over_when_its_lease_ends;
}

const LEASE: Duration = Duration::from_secs(2);

async fn workers(lab: &Lab, count: usize, queue: Queue, handler: Arc<dyn Handler>) -> Vec<Ackord> {
    let mut workers = Vec::new();
    for _ in 0..count {
        let builder = lab.other_process().await.relay(false).lease(LEASE);
        workers.push(builder.consume(queue.clone(), handler.clone()).start().await.unwrap());
    }
    workers
}

/// A handler that takes as many seconds as a message's topic says, and the ids that it has begun.
fn sleeper() -> (Arc<dyn Handler>, Arc<Mutex<Vec<String>>>) {
    let begun = Arc::new(Mutex::new(Vec::new()));
    let noted = begun.clone();
    let handler = async move |message: Message| {
        noted.lock().push(message.id);
        tokio::time::sleep(SECOND * message.topic.parse()?).await;
        Ok(())
    };
    (handler.into_handler(), begun)
}

async fn running_and_waiting_claims_outlast_their_lease(lab: Lab) {
    const QUICK: usize = 200;
    let (handler, begun) = sleeper();
    let _workers = workers(&lab, 2, lab.queue().concurrency(2), handler).await;
    // After quick messages a worker claims many at once, so that most of the slow ones wait under their leases.
    let seconds = std::iter::repeat_n(0, QUICK).chain([7]).chain([1; 20]);
    lab.arrive(seconds.enumerate().map(|(n, seconds)| Message::with_id(n.to_string(), seconds.to_string(), ""))).await;

    lab.until_counts(&lab.inbox, &[(State::Confirmed, QUICK + 21)]).await;
    assert_eq!(sorted(begun.lock().clone()), numbers(QUICK + 21));
    for handled in lab.list(&lab.inbox, None).await {
        assert_eq!(handled.progress, Progress::first_try(), "{}", handled.id);
    }
}

async fn six_workers_make_five_attempts_two_seconds_apart(lab: Lab) {
    let (seen, delay) = (Seen::default(), 2 * SECOND);
    let _workers = workers(&lab, 6, lab.queue().retry(Fixed::new(5, delay)), seen.failing_on("order").0).await;
    lab.publish([lab.message("order")]).await;

    let dead = lab.until_state(&lab.inbox, "order", State::Dead).await;
    assert_eq!((dead.progress.attempts, error(&dead)), (5, "no rider at attempt 5"));
    let gaps: Vec<_> = seen.calls().windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    if lab.db == Db::Memory {
        assert_eq!(gaps, [delay; 4]);
    }
    // A store's clock may count in milliseconds.
    assert!(gaps.len() == 4 && gaps.iter().all(|gap| *gap + Duration::from_millis(1) >= delay), "{gaps:?}");
}

async fn what_a_vanished_process_held_is_taken_over_when_its_lease_ends(lab: Lab) {
    let ((handler, begun), seen) = (sleeper(), Seen::default());
    lab.arrive([Message::with_id("order", "100", "")]).await;
    let started = tokio::time::Instant::now();
    let first = workers(&lab, 1, lab.queue(), handler).await;
    until("the first attempt", async || begun.lock().len(), |begun| *begun == 1).await;
    let _second = workers(&lab, 1, lab.queue(), seen.handler()).await;
    drop(first);

    let handled = lab.until_state(&lab.inbox, "order", State::Confirmed).await;
    assert_eq!(seen.calls()[0].at - started, LEASE);
    assert_eq!(handled.progress.attempts, 1);
}
