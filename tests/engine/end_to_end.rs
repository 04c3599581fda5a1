use crate::{lab::*, seen::Seen, setup::*};
use ackord::{Fixed, ReceiptStatus, State};

trials! {
    all_pairs() => each_message_is_handled_once_in_the_order_of_its_key_and_the_sender_hears_of_it;
}

async fn each_message_is_handled_once_in_the_order_of_its_key_and_the_sender_hears_of_it(lab: Lab) {
    const COUNT: usize = 60;
    const KEYS: usize = 12;
    let seen = Seen::default();
    let handler = seen.judging(|message, attempt| match (&*message.id, attempt) {
        ("3", 1) => Err("no rider is free".into()),
        _ => Ok(()),
    });
    let queue = lab.queue().bind(&lab.name, "order.*").retry(Fixed::new(2, MOMENT));
    let consumer = lab.other_process().await.relay(false).consume(queue, handler).start().await.unwrap();
    consumer.idle(MOMENT).await.unwrap();
    let sender = lab.builder().start().await.unwrap();

    let order = |n: usize| lab.event(n, "order.placed").key(n % KEYS).header("tenant", "acme").expect(&lab.name);
    lab.submit((0..COUNT).map(order)).await;
    seen.until(COUNT).await;
    lab.publish([lab.event(0, "order.placed")]).await;
    for id in numbers(COUNT) {
        let sent = lab.until_record(OUTBOX, &id, |record| record.finished.is_some()).await;
        assert_eq!(sent.progress.detail.receipts[&lab.name], ReceiptStatus::Handled);
    }
    lab.submit([order(COUNT)]).await;
    lab.until_counts(&lab.inbox, &[(State::Confirmed, COUNT + 1)]).await;
    assert!(sender.health().is_ready() && consumer.health().is_ready(), "{:?}", [sender.health(), consumer.health()]);
    futures::join!(stop(sender), stop(consumer));

    assert_eq!(sorted(seen.ids()), numbers(COUNT + 1));
    assert_order_by_key(&seen.ids(), KEYS);
    for got in seen.messages() {
        let sent = order(got.id.parse().unwrap());
        assert_eq!((got.exchange, got.topic, got.key), (sent.exchange, sent.topic, sent.key));
        assert_eq!((got.headers, got.body), (sent.headers, sent.body));
    }
    lab.assert_all_acked(&lab.name).await;
}
