//! Clients that know nothing of ackord.

use crate::lab::{Lab, until};
use crate::setup::Wire;
use ackord_testkit::{amqp_url, nats_url};
use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;

pub struct Amqp(pub lapin::Channel);

impl Amqp {
    pub async fn connect() -> Self {
        let connection = lapin::Connection::connect(&amqp_url(), Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self(channel)
    }

    pub async fn declare_classic(&self, queue: &str) {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.0.queue_declare(queue.into(), durable, FieldTable::default()).await.unwrap();
    }

    pub async fn publish(&self, queue: &str, properties: BasicProperties, body: &str) {
        let sent = self.0.basic_publish("".into(), queue.into(), Default::default(), body.as_bytes(), properties);
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }

    /// Waits for a message, and does not ack it.
    pub async fn get(&self, queue: &str) -> lapin::message::Delivery {
        let get = async || self.0.basic_get(queue.into(), Default::default()).await.unwrap();
        until("a message", get, Option::is_some).await.unwrap().delivery
    }
}

async fn jetstream() -> async_nats::jetstream::Context {
    let address: async_nats::ServerAddr = nats_url().parse().unwrap();
    let (user, password) = (address.username().unwrap().into(), address.password().unwrap().into());
    let client = async_nats::ConnectOptions::with_user_and_password(user, password).connect(address).await.unwrap();
    async_nats::jetstream::ContextBuilder::new().timeout(crate::lab::PATIENCE).build(client)
}

impl Lab {
    /// Sends a body with an id, or with no properties at all.
    pub async fn send_plainly(&self, id: Option<&str>, body: &'static str) {
        if self.wire == Wire::Nats {
            let mut headers = async_nats::HeaderMap::new();
            id.into_iter().for_each(|id| headers.insert("Message-Id", id));
            let jetstream = jetstream().await;
            let sent = jetstream.publish_with_headers(self.name.clone(), headers, body.into()).await;
            sent.unwrap().await.unwrap();
        } else {
            let bare = BasicProperties::default;
            let properties = id.map_or_else(bare, |id| bare().with_message_id(id.into()));
            Amqp::connect().await.publish(&self.name, properties, body).await;
        }
    }

    /// Empties the queue, and returns how many messages it held.
    pub async fn purge(&self) -> usize {
        if self.wire == Wire::Nats {
            jetstream().await.get_stream(&self.name).await.unwrap().purge().await.unwrap().purged as usize
        } else {
            Amqp::connect().await.0.queue_purge(self.name.as_str().into(), Default::default()).await.unwrap() as usize
        }
    }
}
