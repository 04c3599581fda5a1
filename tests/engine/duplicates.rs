use crate::{lab::*, seen::Seen, setup::*};
use ackord::admin::Action;
use ackord::{Fixed, Mailbox, Queue, State};

trials! {
    BACKENDS => two_consumers_on_one_store_each_handle_a_repeated_id_once;
    SERVERS => a_batch_with_repeats_and_a_known_id_is_stored_once_and_acked_whole;
    STORES => a_copy_of_a_dead_or_discarded_message_is_not_handled;
}

async fn two_consumers_on_one_store_each_handle_a_repeated_id_once(lab: Lab) {
    let consumers = ["dispatch", "billing"].map(|name| (format!("{}_{name}", lab.name), Seen::default()));
    let builder = consumers.iter().fold(lab.builder(), |builder, (name, seen)| {
        builder.consume(Queue::new(name).bind(&lab.name, "#"), seen.handler())
    });
    let ackord = builder.start().await.unwrap();
    ackord.idle(MOMENT).await.unwrap();

    lab.publish(["order", "order", "next"].map(|id| lab.event(id, "order.placed"))).await;
    for (name, seen) in &consumers {
        lab.until_counts(&Mailbox::inbox(name), &[(State::Confirmed, 2)]).await;
        assert_eq!(sorted(seen.ids()), ["next", "order"]);
    }
}

async fn a_batch_with_repeats_and_a_known_id_is_stored_once_and_acked_whole(lab: Lab) {
    let seen = Seen::default();
    lab.declare(lab.queue()).await;
    lab.arrive([lab.message("B")]).await;
    lab.publish(["A", "B", "A", "C"].map(|id| lab.message(id))).await;

    let ackord = lab.start(lab.queue(), seen.handler()).await;
    lab.until_counts(&lab.inbox, &[(State::Confirmed, 3)]).await;
    stop(ackord).await;
    assert_eq!(sorted(seen.ids()), ["A", "B", "C"]);
    lab.assert_all_acked(&lab.name).await;
}

async fn a_copy_of_a_dead_or_discarded_message_is_not_handled(lab: Lab) {
    let seen = Seen::default();
    let (handler, fault) = seen.failing_on("order");
    let ackord = lab.start(lab.queue().retry(Fixed::new(1, MOMENT)), handler).await;
    lab.publish([lab.message("order")]).await;
    let dead = lab.until_state(&lab.inbox, "order", State::Dead).await;
    fault.mend();

    lab.publish([lab.message("order")]).await;
    ackord.idle(MOMENT).await.unwrap();
    assert_eq!(lab.record(&lab.inbox, "order").await, Some(dead));
    lab.act(Action::Discard, &lab.inbox, "order").await;
    lab.publish([lab.message("order")]).await;
    ackord.idle(MOMENT).await.unwrap();
    assert_eq!(seen.calls().len(), 1);
}
