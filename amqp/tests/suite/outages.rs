use crate::support::*;
use ackord_amqp::Connection;
use ackord_core::Message;
use ackord_core::broker::{Broker, Link, Outcome, Publisher, Subscriber};
use ackord_testkit::{Proxy, amqp_url};
use futures::future::join;

on_both_clients!(a_cut_connection_is_noticed);
on_both_clients_at_once!(a_silent_broker_is_noticed);

/// A publisher and a subscriber that have both worked, on a classic queue of their own.
pub struct Pair {
    pub publisher: Box<dyn Publisher>,
    pub subscriber: Box<dyn Subscriber>,
    pub messages: Vec<Message>,
}

impl Pair {
    pub async fn open(broker: &dyn Broker, queue: String) -> Self {
        let (publisher, messages) = (broker.publisher().await.unwrap(), numbered(&queue, 100));
        let mut subscriber = broker.subscriber(&existing(&queue)).await.unwrap();
        confirm(&*publisher, &messages).await;
        take(&mut *subscriber, messages.len()).await;
        Self { publisher, subscriber, messages }
    }

    pub async fn expect_unknown(publisher: &dyn Publisher, messages: &[Message]) {
        let outcomes = publish(publisher, messages).await;
        assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Unknown(_))), "{outcomes:?}");
    }

    pub async fn expect_closed(mut self) {
        let ((), next) = join(Self::expect_unknown(&*self.publisher, &self.messages), self.subscriber.next(ANY)).await;
        assert!(matches!(self.publisher.link(), Link::Closed(_)), "{:?}", self.publisher.link());
        assert_outage(next, "stopped consuming");
        assert_outage(self.subscriber.ack().await, "stopped consuming");
        self.subscriber.close().await;
    }
}

async fn through_a_proxy<C: Connection>() -> (Proxy, Pair) {
    let proxy = Proxy::to(amqp_url());
    let pair = Pair::open(&broker::<C>(&format!("{}?heartbeat=2", proxy.url())), classic_queue().await).await;
    (proxy, pair)
}

async fn a_cut_connection_is_noticed<C: Connection>() {
    let (proxy, pair) = through_a_proxy::<C>().await;
    proxy.cut();
    pair.expect_closed().await;
}

async fn a_silent_broker_is_noticed<C: Connection>() {
    let (proxy, pair) = through_a_proxy::<C>().await;
    proxy.swallow(true);
    pair.expect_closed().await;
}
