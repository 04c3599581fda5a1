//! A fresh queue, and the bare clients.

use crate::cases::Load;
use crate::lab::BrokerKind;
use ackord::core::Bytes;
use anyhow::{Context, Result, ensure};
use async_nats::jetstream::{self, consumer::pull, stream::RetentionPolicy};
use futures::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, Consumer};
use std::time::Duration;

pub struct Wire {
    pub queue: String,
    client: Client,
}

enum Client {
    Amqp(Connection, Channel),
    Nats(jetstream::Context),
}

impl Wire {
    /// Declares a quorum queue, or a work-queue stream on disk.
    pub async fn open(broker: BrokerKind) -> Result<Self> {
        let queue = ackord_testkit::unique("bench");
        let client = if broker == BrokerKind::Nats {
            let address: async_nats::ServerAddr = broker.url().parse()?;
            let (user, password) = address.username().zip(address.password()).context("no login")?;
            let nats = async_nats::ConnectOptions::with_user_and_password(user.into(), password.into())
                .connect(&address)
                .await?;
            let nats = jetstream::new(nats);
            let subjects = vec![queue.clone()];
            let config = jetstream::stream::Config {
                name: queue.clone(),
                subjects,
                retention: RetentionPolicy::WorkQueue,
                ..Default::default()
            };
            nats.create_stream(config).await?;
            Client::Nats(nats)
        } else {
            let connection = Connection::connect(&ackord_testkit::amqp_url(), Default::default()).await?;
            let channel = connection.create_channel().await?;
            let mut arguments = FieldTable::default();
            arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
            channel.queue_declare(queue.as_str().into(), QueueDeclareOptions::durable(), arguments).await?;
            channel.confirm_select(Default::default()).await?;
            Client::Amqp(connection, channel)
        };
        Ok(Self { queue, client })
    }

    /// Publishes one persistent, mandatory message, and waits for its confirm.
    pub async fn publish(&self, id: String, body: &Bytes) -> Result<()> {
        match &self.client {
            Client::Amqp(_, channel) => {
                let options = BasicPublishOptions { mandatory: true, immediate: false };
                let properties = BasicProperties::default().with_message_id(id.into()).with_delivery_mode(2);
                let confirm =
                    channel.basic_publish("".into(), self.queue.as_str().into(), options, body, properties).await?;
                ensure!(confirm.await? == Confirmation::Ack(None), "a publish was refused");
            }
            Client::Nats(nats) => {
                let mut headers = async_nats::HeaderMap::new();
                headers.insert("Message-Id", id);
                nats.publish_with_headers(self.queue.clone(), headers, body.clone()).await?.await?;
            }
        }
        Ok(())
    }

    /// Publishes `load` with 2,000 messages or 32 MiB in flight, and returns how many that was.
    /// With `repeats`, every tenth message is followed by a copy of a recent one.
    pub async fn fill(&self, load: Load, repeats: bool) -> Result<usize> {
        let distinct: Vec<_> = (0..load.count).map(|_| uuid::Uuid::now_v7()).collect();
        let repeat = |n: usize| (repeats && n % 10 == 9).then(|| distinct[n.saturating_sub(n * 37 % 1000)]);
        let ids: Vec<_> = (0..load.count).flat_map(|n| [Some(distinct[n]), repeat(n)]).flatten().collect();
        let (body, in_flight) = (load.body(), ((32 << 20) / load.size).min(2000));
        stream::iter(&ids)
            .map(|id| self.publish(id.to_string(), &body))
            .buffered(in_flight)
            .try_collect::<()>()
            .await?;
        Ok(ids.len())
    }

    /// Subscribes on a channel of its own.
    pub async fn subscribe(&self, prefetch: u16) -> Result<(Channel, Consumer)> {
        let Client::Amqp(connection, _) = &self.client else { anyhow::bail!("this case needs RabbitMQ") };
        let channel = connection.create_channel().await?;
        channel.basic_qos(prefetch, Default::default()).await?;
        let consumer = channel
            .basic_consume(self.queue.as_str().into(), "".into(), Default::default(), Default::default())
            .await?;
        Ok((channel, consumer))
    }

    /// Takes and acks `count` messages, and keeps none.
    pub async fn consume(&self, count: usize) -> Result<()> {
        if let Client::Nats(nats) = &self.client {
            let config = pull::Config { durable_name: Some("bare".into()), ..Default::default() };
            let messages = nats.create_consumer_on_stream(config, &self.queue).await?.messages().await?;
            let mut messages = messages.take(count);
            while let Some(message) = messages.try_next().await? {
                message.ack().await.map_err(anyhow::Error::from_boxed)?;
            }
            return Ok(());
        }
        let (channel, consumer) = self.subscribe(1000).await?;
        let mut batches = consumer.take(count).ready_chunks(500);
        while let Some(last) = batches.next().await.and_then(|mut batch| batch.pop()) {
            last?.ack(BasicAckOptions { multiple: true }).await?;
        }
        Ok(channel.close(200, "done".into()).await?)
    }

    /// Checks that the queue holds `expected` messages, and deletes it.
    pub async fn close(self, expected: usize) -> Result<()> {
        let mut depth = self.depth().await?;
        for _ in 0..100 {
            if depth != expected {
                tokio::time::sleep(Duration::from_millis(100)).await;
                depth = self.depth().await?;
            }
        }
        match &self.client {
            Client::Amqp(_, channel) => {
                channel.queue_delete(self.queue.as_str().into(), Default::default()).await?;
            }
            Client::Nats(nats) => ensure!(nats.delete_stream(&self.queue).await?.success, "the stream was not deleted"),
        }
        ensure!(depth == expected, "the queue holds {depth} messages, not {expected}");
        Ok(())
    }

    async fn depth(&self) -> Result<usize> {
        Ok(match &self.client {
            Client::Amqp(_, channel) => {
                let look = QueueDeclareOptions { passive: true, ..Default::default() };
                channel.queue_declare(self.queue.as_str().into(), look, Default::default()).await?.message_count()
                    as usize
            }
            Client::Nats(nats) => nats.get_stream(&self.queue).await?.cached_info().state.messages as usize,
        })
    }
}
