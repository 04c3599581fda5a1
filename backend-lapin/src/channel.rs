use crate::fault::fault;
use crate::wire::{self, short};
use ackord_amqp::{Answer, Backlog, Channel, Deliveries, Fault, Ledger, Request};
use ackord_core::{Message, async_trait};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lapin::options::{BasicAckOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::FieldTable;
use lapin::{Confirmation, ExchangeKind};

pub struct LapinChannel {
    pub(crate) inner: lapin::Channel,
    pub(crate) backlog: Backlog,
}

impl LapinChannel {
    async fn confirmation(&self, message: &Message) -> lapin::Result<Confirmation> {
        let exchange = short(message.exchange.as_deref().unwrap_or_default());
        let options = BasicPublishOptions { mandatory: !message.broadcast, immediate: false };
        self.inner
            .basic_publish(exchange, short(&message.topic), options, &message.body, wire::properties(message))
            .await?
            .await
    }
}

#[async_trait]
impl Channel for LapinChannel {
    fn is_open(&self) -> bool {
        self.inner.status().connected()
    }

    async fn request(&self, request: Request) -> Result<(), Fault> {
        let channel = &self.inner;
        let none = FieldTable::default();
        let answer = match request {
            Request::Queue { name, passive, arguments } => {
                let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
                channel.queue_declare(short(&name), options, wire::table(&arguments)).await.map(drop)
            }
            Request::Exchange { name, passive } => {
                let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
                channel.exchange_declare(short(&name), ExchangeKind::Topic, options, none).await
            }
            Request::Bind(queue, to) => {
                channel
                    .queue_bind(short(&queue), short(&to.exchange), short(&to.pattern), Default::default(), none)
                    .await
            }
            Request::Prefetch(count) => channel.basic_qos(count, Default::default()).await,
            Request::Confirms => channel.confirm_select(Default::default()).await,
            // Not the delivery's `Acker`, which reorders acks and reports success on a dead channel.
            Request::Ack(tag) => channel.basic_ack(tag, BasicAckOptions { multiple: true }).await,
            Request::Close => channel.close(REPLY_SUCCESS, "OK".into()).await,
        };
        answer.map_err(fault)
    }

    async fn consume(&self, queue: &str) -> Result<Deliveries, Fault> {
        let consumer = self.inner.basic_consume(short(queue), "".into(), Default::default(), FieldTable::default());
        let translate = |delivery: lapin::message::Delivery| (delivery.delivery_tag, wire::message(delivery));
        let consume = async {
            Ok(consumer.await.map_err(fault)?.map(move |delivery| delivery.map(translate).map_err(fault)).boxed())
        };
        self.backlog.track(consume).await
    }

    async fn publish(&mut self, messages: &[&Message], ledger: &Ledger) -> Result<(), Fault> {
        // A publish resolves only once it is written, so awaiting each in turn would write them one at a time.
        // The first polls, which queue the frames, come in the order of the pushes.
        let mut confirms = FuturesUnordered::new();
        for (position, message) in messages.iter().enumerate() {
            let confirmation = self.confirmation(message);
            confirms.push(async move { (position, confirmation.await) });
        }
        let mut failure: Option<Fault> = None;
        while let Some((position, confirmation)) = confirms.next().await {
            match confirmation {
                Ok(confirmation) => {
                    let answer = if confirmation.is_ack() { Answer::Ack } else { Answer::Nack };
                    ledger.answer(position..=position, answer);
                    // This return may be any message's.
                    if let Some(returned) = confirmation.take_message() {
                        let id = returned.properties.message_id().as_ref().map(|id| id.as_str());
                        ledger.returned(id, returned.reply_code, returned.reply_text.as_str());
                    }
                }
                // A publish made after the close knows only that the channel is closed, and not the broker's reason.
                Err(error) if failure.is_none() || error.is_amqp_error() => failure = Some(fault(error)),
                Err(_) => {}
            }
        }
        failure.map_or(Ok(()), Err)
    }
}
