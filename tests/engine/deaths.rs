//! What is kept of a message that dies, who hears of it, and its replay.

use crate::{lab::*, outsider::Amqp, seen::Seen, setup::*};
use ackord::admin::{Action, Operation, Skip};
use ackord::core::Cause;
use ackord::{Builder, DeadMessage, Failure, Fixed, Headers, Message, Overflow, Queue, State, Value};
use futures::StreamExt;
use lapin::options::BasicRejectOptions;
use tokio::sync::mpsc;

trials! {
    STORES =>
        a_huge_error_with_nul_is_cut_on_a_character,
        two_replays_at_once_are_one,
        a_death_is_announced_with_its_history_though_the_process_vanishes;
    BACKENDS => every_kind_of_header_survives_death_and_replay;
    SERVERS => what_outlives_its_own_or_the_queues_time_to_live_arrives_dead;
    AMQP_CLIENTS => what_the_broker_rejects_or_pushes_out_arrives_dead;
    PAUSED => a_callback_that_fails_is_called_again_and_delays_no_message;
}

async fn a_huge_error_with_nul_is_cut_on_a_character(lab: Lab) {
    let handler = async |_: Message| Err(Failure::retryable("€\0𝄞".repeat(1 << 17)));
    let _ackord = lab.start(lab.queue().retry(Fixed::new(2, MOMENT)), handler).await;
    lab.publish([lab.message("order")]).await;

    let dead = lab.until_state(&lab.inbox, "order", State::Dead).await;
    assert!((Failure::MAX_REASON - 3..=Failure::MAX_REASON).contains(&error(&dead).len()));
    assert!("€\u{FFFD}𝄞".repeat(1000).starts_with(error(&dead)));
    assert_eq!(dead.history[0].progress.error, dead.progress.error);
}

async fn every_kind_of_header_survives_death_and_replay(lab: Lab) {
    let bytes = || Value::Bytes(vec![0, 159, 146, 150, 255]);
    let inner = Headers::from([("$bytes".into(), "not a tag".into())]);
    let sent = (lab.message("order").key("K").correlation_id("talk").reply_to("desk").kind("order").priority(3))
        .header("binary", bytes())
        .header("nested", Headers::from([("binary".into(), bytes()), ("inner".into(), inner.into())]))
        .header("array", vec![Value::Null, true.into(), i64::MIN.into(), 0.1.into(), vec![bytes()].into()])
        .header("text", " é\0\r\n")
        .header("decimal", Value::Decimal { scale: 2, unscaled: 1999 })
        .header("time", Value::Timestamp(1_900_000_000));
    let seen = Seen::default();
    let (handler, fault) = seen.failing_on("order");
    let ackord = lab.start(lab.queue().retry(Fixed::new(1, MOMENT)), handler).await;
    ackord.send(sent.clone()).await.unwrap();

    assert_eq!(lab.until_state(&lab.inbox, "order", State::Dead).await.message, sent);
    fault.mend();
    lab.act(Action::Replay, &lab.inbox, "order").await;
    seen.until(1).await;
    assert_eq!(seen.calls().into_iter().map(|call| call.message).collect::<Vec<_>>(), [sent.clone(), sent]);
}

async fn two_replays_at_once_are_one(lab: Lab) {
    let (seen, queue) = (Seen::default(), lab.queue().retry(Fixed::new(2, MOMENT)));
    let ackord = lab.start(queue.clone(), seen.failing_on("order").0).await;
    lab.publish([lab.message("order")]).await;
    lab.until_state(&lab.inbox, "order", State::Dead).await;
    stop(ackord).await;

    let terminals = [lab.reopen().await, lab.reopen().await];
    let replays = terminals.each_ref().map(|store| Operation::new(&**store, lab.inbox.clone(), Action::Replay));
    let (one, other) = futures::try_join!(replays[0].on_ids(&["order"]), replays[1].on_ids(&["order"])).unwrap();
    assert_eq!([one.done, other.done].concat(), ["order"]);
    assert_eq!([one.skipped, other.skipped].concat(), [("order".into(), Skip::NotDead)]);

    let second_try = seen.judging(|_, attempt| if attempt == 2 { Ok(()) } else { Err("not yet".into()) });
    let _ackord = lab.start(queue, second_try).await;
    let handled = lab.until_state(&lab.inbox, "order", State::Confirmed).await;
    let (first, second) = ([(State::Returned, 1), (State::Dead, 2)], [(State::Returned, 1), (State::Confirmed, 2)]);
    assert_eq!(story(&handled), [&first[..], &[(State::Retried, 0)], &second].concat());
    assert_eq!((seen.calls().len(), seen.ids()), (4, vec!["order".to_owned()]));
}

/// Has each call of `on_dead` sent to the receiver, and then end as `outcome` does.
fn listening<Fut>(builder: Builder, outcome: fn() -> Fut) -> (Builder, mpsc::UnboundedReceiver<DeadMessage>)
where
    Fut: Future<Output = Result<(), Failure>> + Send + 'static,
{
    let (tell, told) = mpsc::unbounded_channel();
    let callback = async move |dead| {
        tell.send(dead)?;
        outcome().await
    };
    (builder.on_dead(callback), told)
}

async fn a_death_is_announced_with_its_history_though_the_process_vanishes(lab: Lab) {
    let (queue, handler) = (lab.queue().retry(Fixed::new(3, MOMENT)), Seen::default().failing_on("order").0);
    let (builder, _never_answered) = listening(lab.builder().lease(3 * SECOND), std::future::pending);
    let ackord = builder.consume(queue, handler).start().await.unwrap();
    let sent = lab.message("order").key("K").header("tenant", "acme").correlation_id("talk");
    ackord.send(sent.clone()).await.unwrap();
    lab.until_state(&lab.inbox, "order", State::Dead).await;
    drop(ackord);

    let (builder, mut told) = listening(lab.other_process().await, || async { Ok(()) });
    let _successor = builder.start().await.unwrap();
    let dead = told.recv().await.unwrap();
    assert_eq!((dead.mailbox, dead.message, &*dead.error), (lab.inbox, sent, "no rider at attempt 3"));
    let errors: Vec<_> = dead.history.into_iter().filter_map(|moment| moment.progress.error).collect();
    assert_eq!(errors, [1, 2, 3].map(|attempt| format!("no rider at attempt {attempt}")));
}

async fn a_callback_that_fails_is_called_again_and_delays_no_message(lab: Lab) {
    let seen = Seen::default();
    let (builder, mut told) = listening(lab.builder(), || async { Err(Failure::permanent("the pager is off")) });
    let ackord = builder.relay_retry(Fixed::new(1, MOMENT)).consume(lab.queue(), seen.handler()).start().await.unwrap();
    ackord.send(lab.event("order", "unbound")).await.unwrap();
    for _ in 0..50 {
        let dead = told.recv().await.unwrap();
        assert_eq!((&dead.mailbox, &*dead.message.id), (OUTBOX, "order"));
    }
    let sent = tokio::time::Instant::now();
    ackord.send(lab.message("next")).await.unwrap();
    seen.until(1).await;
    assert_eq!(seen.calls()[0].at, sent);
}

/// Starts the consumer, and expects these ids to arrive dead for these reasons, be announced, and replay.
async fn assert_arrive_dead(lab: &Lab, queue: Queue, deaths: &[(&str, &str)]) {
    let seen = Seen::default();
    let (builder, mut told) = listening(lab.builder(), || async { Ok(()) });
    let _ackord = builder.consume(queue, seen.handler()).start().await.unwrap();
    let mut announced = std::collections::BTreeSet::new();
    while announced.len() < deaths.len() {
        announced.insert(told.recv().await.unwrap().message.id);
    }
    for (id, reason) in deaths {
        let dead = lab.until_state(&lab.inbox, id, State::Dead).await;
        assert!(error(&dead).contains(reason) && dead.progress.detail.cause == Some(Cause::Broker), "{dead:?}");
        assert!(announced.contains(*id) && !seen.ids().contains(&id.to_string()));
        lab.act(Action::Replay, &lab.inbox, id).await;
        let handled = lab.until_state(&lab.inbox, id, State::Confirmed).await;
        assert_eq!((handled.message.topic, handled.message.body), (lab.name.clone(), "body".into()));
    }
}

async fn what_outlives_its_own_or_the_queues_time_to_live_arrives_dead(lab: Lab) {
    let other = lab.with_another_queue();
    lab.declare(lab.queue()).await;
    other.declare(other.queue().ttl(MOMENT)).await;
    let relay = lab.builder().start().await.unwrap();
    lab.submit([lab.message("its own").ttl(MOMENT), other.message("the queue's")]).await;
    lab.until_counts(OUTBOX, &[(State::Confirmed, 2)]).await;
    stop(relay).await;
    tokio::time::sleep(MOMENT * 4).await;

    assert_arrive_dead(&lab, lab.queue(), &[("its own", "expired")]).await;
    assert_arrive_dead(&other, other.queue().ttl(MOMENT), &[("the queue's", "expired")]).await;
}

async fn what_the_broker_rejects_or_pushes_out_arrives_dead(lab: Lab) {
    lab.declare(lab.queue().max_length(1, Overflow::DropOldest)).await;
    lab.publish([lab.message("pushed out"), lab.message("rejected")]).await;
    let (outsider, name) = (Amqp::connect().await, lab.name.as_str().into());
    let mut deliveries =
        outsider.0.basic_consume(name, "".into(), Default::default(), Default::default()).await.unwrap();
    deliveries.next().await.unwrap().unwrap().reject(BasicRejectOptions { requeue: false }).await.unwrap();
    outsider.0.close(200, "".into()).await.unwrap();

    assert_arrive_dead(&lab, lab.queue(), &[("pushed out", "maxlen"), ("rejected", "rejected")]).await;
}
