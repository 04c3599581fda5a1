use crate::{lab::*, seen::Seen, setup::*};
use ackord::{Failure, Fixed, Queue, State};
use std::time::Duration;

trials! {
    STORES => three_processes_under_traffic_clean_up_only_what_is_finished, bodies_can_go_before_ids;
}

async fn three_processes_under_traffic_clean_up_only_what_is_finished(lab: Lab) {
    const TRAFFIC: usize = 20;
    let (seen, finished) = (Seen::default(), crowd(2500, 200_000));
    let handler = seen.judging(|message, _| match &*message.id {
        "dead" => Err(Failure::permanent("no such street")),
        "returned" => Err(Failure::retryable("no rider is free")),
        "retried" => Err(Failure::unavailable("the map service is down")),
        _ => Ok(()),
    });
    let queue = lab.queue().retry(Fixed::new(2, DAY));
    let start = async |queue: &Queue, retention: Duration, attempts| {
        let builder = lab.other_process().await.retention(retention).resends(3, DAY);
        builder.relay_retry(Fixed::new(attempts, DAY)).consume(queue.clone(), handler.clone()).start().await.unwrap()
    };
    let first = start(&queue, DAY, 1).await;
    lab.submit([lab.event("unroutable", "unbound"), lab.message("delayed").delay(DAY)]).await;
    lab.submit([lab.message("awaited").expect("absent"), lab.message("dead").key("K")]).await;
    lab.submit([lab.message("blocked").key("K"), lab.message("returned"), lab.message("retried")]).await;
    lab.submit((0..finished).map(|n| lab.message(n))).await;
    lab.until_counts(OUTBOX, &[(State::Pending, 1), (State::Dead, 1), (State::Confirmed, finished + 5)]).await;
    seen.until(finished + 1).await;
    stop(first).await;

    let mut cleaners = Vec::new();
    for _ in 0..3 {
        cleaners.push(start(&queue, MOMENT * 10, 2).await);
    }
    lab.submit([lab.event("backing off", "unbound")]).await;
    for n in finished..finished + TRAFFIC {
        lab.submit([lab.message(n)]).await;
        tokio::time::sleep(MOMENT).await;
    }
    seen.until(finished + 1 + TRAFFIC).await;

    let one_of = |states: [State; 4]| states.map(|state| (state, 1));
    lab.until_counts(OUTBOX, &one_of([State::Pending, State::Confirmed, State::Returned, State::Dead])).await;
    lab.until_counts(&lab.inbox, &one_of([State::Pending, State::Retried, State::Returned, State::Dead])).await;
    for (mailbox, kept) in [
        (OUTBOX, ["awaited", "backing off", "delayed", "unroutable"]),
        (&lab.inbox, ["blocked", "dead", "retried", "returned"]),
    ] {
        for id in kept {
            assert_eq!(lab.record(mailbox, id).await.unwrap().message.body, "body", "{id}");
        }
    }
    assert_eq!(sorted(seen.ids()), [numbers(finished + TRAFFIC), vec!["awaited".into()]].concat());
}

async fn bodies_can_go_before_ids(lab: Lab) {
    let seen = Seen::default();
    let (queue, handler) = (lab.queue().retry(Fixed::new(1, DAY)), seen.failing_on("dead").0);
    let ackord = lab.builder().body_retention(MOMENT * 2).consume(queue, handler).start().await.unwrap();
    lab.submit([lab.message("dead"), lab.message("handled")]).await;
    for (mailbox, id) in [(OUTBOX, "dead"), (OUTBOX, "handled"), (&lab.inbox, "handled")] {
        lab.until_record(mailbox, id, |record| record.message.body.is_empty()).await;
    }

    ackord.send(lab.message("handled")).await.unwrap();
    lab.publish([lab.message("handled")]).await;
    ackord.idle(MOMENT).await.unwrap();
    assert_eq!(seen.ids(), ["handled"]);
    assert_eq!(lab.until_state(&lab.inbox, "dead", State::Dead).await.message.body, "body");
}
