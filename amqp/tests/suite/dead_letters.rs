use crate::support::*;
use ackord_amqp::Connection;
use ackord_core::Message;
use ackord_core::broker::{Binding, Broker, Delivery, Overflow, Topology};
use ackord_testkit::{amqp_url, unique};
use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;
use std::time::Duration;

on_both_clients!(rejected, expired_by_the_queue, expired_by_itself, pushed_out_of_a_full_queue, delivered_too_often);

struct Scene {
    broker: Box<dyn Broker>,
    queue: Topology,
    message: Message,
}

impl Scene {
    fn new<C: Connection>() -> Self {
        let (mut queue, exchange) = (Topology::new(unique("amqp")), unique("amqp"));
        let message = Message::new("order.placed", "body").exchange(&exchange).header("tenant", "acme");
        queue.bindings.push(Binding { exchange, pattern: "order.*".into() });
        Self { broker: Box::new(broker::<C>(&amqp_url())), queue, message }
    }

    /// Has someone else declare the queue, with these further arguments.
    async fn plain_queue(&self, arguments: &[(&str, AMQPValue)]) -> Plain {
        let plain = Plain::connect(&amqp_url()).await;
        let dead = &self.queue.dead_letter_queue;
        let route = [
            ("x-queue-type", text("quorum")),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(dead)),
        ];
        plain.declare(dead, &[]).await.unwrap();
        plain.declare(&self.queue.name, &[&route, arguments].concat()).await.unwrap();
        plain
    }

    /// Declares the queue, and leaves the message in it with no consumer.
    async fn send(&self) {
        self.broker.subscriber(&self.queue).await.unwrap().close().await;
        send(&*self.broker, std::slice::from_ref(&self.message)).await;
    }

    /// Expects the message, exactly as it was sent, with this reason.
    async fn expect_death(self, reason: &str) {
        let mut dead_letters = self.broker.dead_letters(&self.queue).await.unwrap().unwrap();
        assert_eq!(take(&mut *dead_letters, 1).await, [Delivery { message: self.message, dead: Some(reason.into()) }]);
    }
}

async fn rejected<C: Connection>() {
    let scene = Scene::new::<C>();
    let plain = scene.plain_queue(&[]).await;
    scene.send().await;
    plain.get(&scene.queue.name).await.reject(BasicRejectOptions { requeue: false }).await.unwrap();
    scene.expect_death("rejected").await;
}

async fn expired_by_the_queue<C: Connection>() {
    let mut scene = Scene::new::<C>();
    scene.queue.ttl = Some(Duration::from_millis(50));
    scene.send().await;
    scene.expect_death("expired").await;
}

async fn expired_by_itself<C: Connection>() {
    let mut scene = Scene::new::<C>();
    scene.message = scene.message.ttl(Duration::from_millis(50));
    scene.send().await;
    scene.expect_death("expired").await;
}

async fn pushed_out_of_a_full_queue<C: Connection>() {
    let mut scene = Scene::new::<C>();
    scene.queue.max_length = Some((1, Overflow::DropOldest));
    scene.send().await;
    send(&*scene.broker, &numbered(&scene.queue.name, 1)).await;
    scene.expect_death("maxlen").await;
}

async fn delivered_too_often<C: Connection>() {
    let scene = Scene::new::<C>();
    scene.plain_queue(&[("x-delivery-limit", AMQPValue::LongInt(1))]).await;
    scene.send().await;
    for _ in 0..2 {
        let mut subscriber = scene.broker.subscriber(&scene.queue).await.unwrap();
        assert_eq!(take(&mut *subscriber, 1).await[0].message, scene.message);
        subscriber.close().await;
    }
    scene.expect_death("delivery_limit").await;
}
