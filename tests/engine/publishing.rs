//! Messages that the broker does not take.

use crate::{lab::*, outsider::Amqp, seen::Seen, setup::*};
use ackord::admin::Action;
use ackord::{Error, Fixed, Message, SendError, Sender, State};
use ackord_testkit::{Server, unique};
use lapin::options::ExchangeDeclareOptions;

trials! {
    BROKERS => exactly_the_unroutable_of_ten_thousand_are_returned, a_missing_exchange_kills_only_its_own_message;
    [Setup(Wire::Lapin, Db::Sqlite), Setup(Wire::Nats, Db::Sqlite)] => a_body_over_the_brokers_limit_dies_alone;
    AMQP_CLIENTS => a_forbidden_exchange_kills_only_its_own_message;
    BACKENDS =>
        an_unroutable_message_is_returned_until_a_queue_is_bound,
        a_message_that_is_never_routed_dies_and_can_be_replayed;
    STORES => a_message_over_a_limit_is_refused_with_the_limit;
}

/// Makes the exchange exist, with no binding for orders, and returns what the broker will say of one.
async fn unbound_exchange(lab: &Lab) -> &'static str {
    if lab.wire != Wire::Local {
        lab.declare(lab.queue().bind(&lab.name, "refund.*")).await;
    }
    match lab.wire {
        Wire::Lapin | Wire::Amqprs => "NO_ROUTE",
        Wire::Nats => "no queue is bound",
        Wire::Local => "no queue",
    }
}

async fn an_unroutable_message_is_returned_until_a_queue_is_bound(lab: Lab) {
    let (reason, seen) = (unbound_exchange(&lab).await, Seen::default());
    let relay = lab.builder().relay_retry(Fixed::new(u32::MAX, MOMENT * 4)).start().await.unwrap();
    relay.send(lab.event("order", "order.placed")).await.unwrap();
    let returned = lab.until_state(OUTBOX, "order", State::Returned).await;
    assert!(error(&returned).contains(reason), "{returned:?}");

    let queue = lab.queue().bind(&lab.name, "order.*");
    let _consumer = lab.builder().relay(false).consume(queue, seen.handler()).start().await.unwrap();
    lab.until_state(OUTBOX, "order", State::Confirmed).await;
    lab.until_state(&lab.inbox, "order", State::Confirmed).await;
    assert_eq!(seen.ids(), ["order"]);
}

async fn a_message_that_is_never_routed_dies_and_can_be_replayed(lab: Lab) {
    let (reason, seen) = (unbound_exchange(&lab).await, Seen::default());
    let relay = lab.builder().relay_retry(Fixed::new(3, MOMENT)).start().await.unwrap();
    relay.send(lab.event("order", "order.placed")).await.unwrap();
    let dead = lab.until_state(OUTBOX, "order", State::Dead).await;
    assert_eq!(story(&dead), [(State::Returned, 1), (State::Returned, 2), (State::Dead, 3)]);
    assert!(error(&dead).contains(reason), "{dead:?}");
    assert_eq!(dead.message, lab.event("order", "order.placed"));

    let queue = lab.queue().bind(&lab.name, "order.*");
    let consumer = lab.builder().relay(false).consume(queue, seen.handler()).start().await.unwrap();
    consumer.idle(MOMENT).await.unwrap();
    lab.act(Action::Replay, OUTBOX, "order").await;
    assert_eq!(seen.until(1).await[0].id, "order");
}

async fn exactly_the_unroutable_of_ten_thousand_are_returned(lab: Lab) {
    const COUNT: usize = 10_000;
    lab.declare(lab.queue().bind(&lab.name, "routed")).await;
    let mut random = fastrand::Rng::with_seed(1);
    let messages: Vec<_> =
        (0..COUNT).map(|n| lab.event(n, if random.u8(..10) == 0 { "lost" } else { "routed" })).collect();
    let unroutable = sorted(messages.iter().filter(|message| message.topic == "lost").map(|lost| lost.id.clone()));
    lab.submit(messages).await;

    let _relay = lab.builder().relay_retry(Fixed::new(2, DAY)).start().await.unwrap();
    let routed = COUNT - unroutable.len();
    lab.until_counts(OUTBOX, &[(State::Confirmed, routed), (State::Returned, unroutable.len())]).await;
    let returned = lab.list(OUTBOX, Some(State::Returned)).await;
    assert_eq!(sorted(returned.into_iter().map(|returned| returned.id)), unroutable);
    assert!(lab.purge().await >= routed);
}

/// Relays 100 good messages, `bad` and 100 more, with one attempt each.
async fn assert_dies_alone(lab: &Lab, bad: Message, reason: &str) {
    let seen = Seen::default();
    let good = |numbers: std::ops::Range<usize>| numbers.map(|n| lab.message(n));
    lab.submit(good(0..100).chain([bad.id("bad")]).chain(good(100..200))).await;
    let consumer = lab.builder().relay(false).consume(lab.queue(), seen.handler()).start().await.unwrap();
    consumer.idle(MOMENT).await.unwrap();
    let relay = lab.builder().relay_retry(Fixed::new(1, MOMENT)).start().await.unwrap();

    lab.until_counts(OUTBOX, &[(State::Confirmed, 200), (State::Dead, 1)]).await;
    lab.until_counts(&lab.inbox, &[(State::Confirmed, 200)]).await;
    assert_eq!(sorted(seen.ids()), numbers(200));
    assert!(lab.list(OUTBOX, None).await.iter().all(|sent| sent.progress.attempts == 1));
    let dead = lab.until_state(OUTBOX, "bad", State::Dead).await;
    assert!(error(&dead).contains(reason), "{:?}", dead.progress);
    futures::join!(stop(relay), stop(consumer));
}

async fn a_missing_exchange_kills_only_its_own_message(lab: Lab) {
    let exchange = unique("missing");
    assert_dies_alone(&lab, Message::new("order.placed", "").exchange(&exchange), &exchange).await;
}

async fn a_forbidden_exchange_kills_only_its_own_message(lab: Lab) {
    let internal = ExchangeDeclareOptions { internal: true, ..Default::default() };
    let (outsider, name) = (Amqp::connect().await, lab.name.as_str().into());
    outsider.0.exchange_declare(name, lapin::ExchangeKind::Topic, internal, Default::default()).await.unwrap();
    assert_dies_alone(&lab, lab.event("bad", "order.placed"), "ACCESS_REFUSED").await;
}

async fn a_body_over_the_brokers_limit_dies_alone(lab: Lab) {
    let large = |lab: &Lab| Message::new(&lab.name, vec![b'x'; 2 << 20]);
    if lab.wire == Wire::Nats {
        return assert_dies_alone(&lab, large(&lab), "payload").await;
    }
    // One test for both clients, since a broker takes seconds to start.
    let server = Server::rabbitmq_with("max_message_size = 1048576");
    for setup in AMQP_CLIENTS {
        let folder = tempfile::tempdir().unwrap();
        let lab = Lab { broker: amqp(setup.0, &server.url()), ..Lab::new(setup, folder.path()).await };
        assert_dies_alone(&lab, large(&lab), "larger than").await;
    }
}

async fn a_message_over_a_limit_is_refused_with_the_limit(lab: Lab) {
    let (ackord, sender) = (lab.builder().start().await.unwrap(), Sender::new(lab.broker.clone()));
    let long = "é".repeat(128);
    for (message, field, limit) in [
        (lab.message(1).header("large", "x".repeat(200 << 10)), "headers", "65536"),
        (Message::new(&long, ""), "topic", "255"),
        (lab.message(&long), "id", "255"),
        (lab.message(1).header(&long, 1), "header name", "255"),
    ] {
        let refusal = ackord.send(message.clone()).await.unwrap_err();
        let text = refusal.to_string();
        assert!(matches!(refusal, Error::Invalid(_)) && text.contains(field) && text.contains(limit), "{refusal:?}");
        let refusal = sender.send(message).await.unwrap_err();
        assert!(matches!(refusal, SendError::NotSent(_)) && refusal.to_string() == text, "{refusal:?}");
    }
    assert_eq!(lab.list(OUTBOX, None).await, []);
}
