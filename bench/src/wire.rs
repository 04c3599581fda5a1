//! A fresh queue, and the bare clients.

use crate::cases::Load;
use crate::lab::BrokerKind;
use ackord::core::{Bytes, message::KEY_HEADER};
use anyhow::{Context, Result, ensure};
use async_nats::jetstream::{self, consumer::pull, stream::RetentionPolicy};
use futures::{StreamExt, TryStreamExt, stream};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, Consumer};
use std::{collections::BTreeMap, time::Duration};

/// With several channels, each takes this many messages in turn, as the relay's do.
const RUN: usize = 125;

pub struct Wire {
    pub queue: String,
    client: Client,
}

enum Client {
    Amqp(Connection, Vec<Channel>),
    Nats(jetstream::Context),
}

impl Wire {
    pub async fn open(broker: BrokerKind) -> Result<Self> {
        Self::with_channels(broker, 1).await
    }

    /// Declares a quorum queue, or a work-queue stream on disk.
    pub async fn with_channels(broker: BrokerKind, count: usize) -> Result<Self> {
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
            let mut channels = Vec::new();
            for _ in 0..count {
                let channel = connection.create_channel().await?;
                channel.confirm_select(Default::default()).await?;
                channels.push(channel);
            }
            let mut arguments = FieldTable::default();
            arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
            channels[0].queue_declare(queue.as_str().into(), QueueDeclareOptions::durable(), arguments).await?;
            Client::Amqp(connection, channels)
        };
        Ok(Self { queue, client })
    }

    /// Publishes one persistent, mandatory message, and waits for its confirm.
    pub async fn publish(&self, id: String, body: &Bytes) -> Result<()> {
        self.publish_as(0, id, None, body).await
    }

    async fn publish_as(&self, number: usize, id: String, key: Option<String>, body: &Bytes) -> Result<()> {
        match &self.client {
            Client::Amqp(_, channels) => {
                let channel = &channels[number / RUN % channels.len()];
                let options = BasicPublishOptions { mandatory: true, immediate: false };
                let mut properties = BasicProperties::default().with_message_id(id.into()).with_delivery_mode(2);
                if let Some(key) = key {
                    let header = (KEY_HEADER.into(), AMQPValue::LongString(key.into()));
                    properties = properties.with_headers(BTreeMap::from([header]).into());
                }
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

    /// Publishes `load` and returns how many that was. Up to 32 MiB are in flight: 2,000 messages, or a run for each channel.
    /// With `repeats`, every tenth message is followed by a copy of a recent one.
    pub async fn fill(&self, load: Load, repeats: bool) -> Result<usize> {
        let distinct: Vec<_> = (0..load.count).map(|_| uuid::Uuid::now_v7()).collect();
        let repeat = |n: usize| (repeats && n % 10 == 9).then(|| n.saturating_sub(n * 37 % 1000));
        let numbers: Vec<_> = (0..load.count).flat_map(|n| [Some(n), repeat(n)]).flatten().collect();
        let channels = if let Client::Amqp(_, channels) = &self.client { channels.len() } else { 1 };
        let (body, in_flight) = (load.body(), ((32 << 20) / load.size).min(2000.max(RUN * channels)));
        stream::iter(&numbers)
            .map(|&n| self.publish_as(n, distinct[n].to_string(), load.key(n), &body))
            .buffered(in_flight)
            .try_collect::<()>()
            .await?;
        Ok(numbers.len())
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
        let (channel, consumer) = self.subscribe(2000).await?;
        let mut batches = consumer.take(count).ready_chunks(1000);
        while let Some(last) = batches.next().await.and_then(|mut batch| batch.pop()) {
            last?.ack(BasicAckOptions { multiple: true }).await?;
        }
        Ok(channel.close(200, "done".into()).await?)
    }

    /// Takes `count` messages, and checks that those of each key come in the order of their ids.
    pub async fn expect_order(&self, count: usize) -> Result<()> {
        let (channel, consumer) = self.subscribe(2000).await?;
        let (mut batches, mut latest) = (consumer.take(count).try_chunks(1000), BTreeMap::new());
        while let Some(batch) = batches.try_next().await? {
            for Delivery { properties, .. } in &batch {
                let key = properties.headers().as_ref().and_then(|headers| headers.inner().get(KEY_HEADER));
                let key = key.and_then(AMQPValue::as_long_string).context("no key")?.to_string();
                let id = properties.message_id().as_ref().context("no id")?.to_string();
                ensure!(latest.insert(key, id.clone()) < Some(id), "a key is out of order");
            }
            batch.last().context("no delivery")?.ack(BasicAckOptions { multiple: true }).await?;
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
            Client::Amqp(_, channels) => {
                channels[0].queue_delete(self.queue.as_str().into(), Default::default()).await?;
            }
            Client::Nats(nats) => ensure!(nats.delete_stream(&self.queue).await?.success, "the stream was not deleted"),
        }
        ensure!(depth == expected, "the queue holds {depth} messages, not {expected}");
        Ok(())
    }

    async fn depth(&self) -> Result<usize> {
        Ok(match &self.client {
            Client::Amqp(_, channels) => {
                let look = QueueDeclareOptions { passive: true, ..Default::default() };
                channels[0].queue_declare(self.queue.as_str().into(), look, Default::default()).await?.message_count()
                    as usize
            }
            Client::Nats(nats) => nats.get_stream(&self.queue).await?.cached_info().state.messages as usize,
        })
    }
}
