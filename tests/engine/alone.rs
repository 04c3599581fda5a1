//! The parts that work with no store.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::{Exponential, Failure, Fixed, Message, SendError, Sender, retry};
use std::future::ready;
use tokio::time::Instant;

trials! {
    BROKERS => a_send_succeeds_only_if_its_own_message_was_routed, a_refused_send_is_retried_until_the_queue_exists;
    PAUSED => a_retry_keeps_to_its_policy_and_returns_the_last_failure;
}

async fn a_send_succeeds_only_if_its_own_message_was_routed(lab: Lab) {
    let (sender, seen) = (Sender::new(lab.broker.clone()), Seen::default());
    lab.declare(lab.queue().bind(&lab.name, "routed")).await;
    let message = |n: usize| match n {
        ..50 => lab.event(n, "routed").key(n),
        50..60 => lab.event(n, "unbound"),
        60..62 => lab.event(n, "routed").exchange(format!("{}_missing", lab.name)),
        _ => Message::new(format!("{}_missing", lab.name), ""),
    };
    let mut order: Vec<_> = (0..64).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    for (n, sent) in futures::future::join_all(order.iter().map(async |n| (*n, sender.send(message(*n)).await))).await {
        assert!(if n < 50 { sent.is_ok() } else { matches!(sent, Err(SendError::Refused(_))) }, "{n}: {sent:?}");
    }
    for needs_an_outbox in [lab.message("delayed").delay(SECOND), lab.message("awaited").expect("dispatch")] {
        assert!(matches!(sender.send(needs_an_outbox).await, Err(SendError::NotSent(_))));
    }
    sender.send(lab.event("to nobody", "unbound").broadcast()).await.unwrap();

    let _consumer = lab.start(lab.queue(), seen.handler()).await;
    assert!(seen.until(50).await.iter().all(|got| got.key.as_ref() == Some(&got.id)));
    assert_eq!(sorted(seen.ids()), numbers(50));
}

async fn a_refused_send_is_retried_until_the_queue_exists(lab: Lab) {
    let (sender, policy, refused) =
        (Sender::new(lab.broker.clone()), Fixed::new(u32::MAX, MOMENT), tokio::sync::Notify::new());
    let send = retry(&policy, async || sender.send(lab.message("order")).await.inspect_err(|_| refused.notify_one()));
    let seen = Seen::default();
    let (sent, _consumer) = futures::join!(send, async {
        refused.notified().await;
        lab.start(lab.queue(), seen.handler()).await
    });
    sent.unwrap();
    assert_eq!(seen.until(1).await[0].id, "order");
}

async fn a_retry_keeps_to_its_policy_and_returns_the_last_failure(_: Lab) {
    let policy = Exponential::new(3, 2 * SECOND).factor(1.5);
    let fail = async |failure: fn(usize) -> Failure| {
        let (started, mut calls) = (Instant::now(), Vec::new());
        let last = retry(&policy, || {
            calls.push(started.elapsed());
            ready(Err::<(), _>(failure(calls.len())))
        });
        (last.await.unwrap_err().reason(), calls)
    };
    assert_eq!(fail(|n| format!("call {n}").into()).await, ("call 3".into(), [0, 2, 5].map(|n| SECOND * n).into()));
    assert_eq!(fail(|_| Failure::retry_after(7 * SECOND, "busy")).await.1, [0, 7, 14].map(|n| SECOND * n));
    assert_eq!(fail(|_| Failure::permanent("no")).await.1.len(), 1);
    assert_eq!(fail(|n| if n <= 50 { Failure::unavailable("down") } else { "no".into() }).await.1.len(), 53);
}
