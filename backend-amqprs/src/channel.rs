use crate::callbacks::{Brake, ChannelWatch, End, Event, lost};
use crate::wire;
use crate::worker::Bound;
use ackord_amqp::{Channel, Deliveries, Fault, Ledger, Request};
use ackord_core::{Message, async_trait};
use amqprs::channel::{
    BasicAckArguments, BasicConsumeArguments, BasicPublishArguments, BasicQosArguments, ConfirmSelectArguments,
    ConsumerMessage, ExchangeDeclareArguments, QueueBindArguments, QueueDeclareArguments,
};
use amqprs::error::Error;
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use std::sync::Arc;
use tokio::sync::{Mutex, MutexGuard};

pub struct AmqprsChannel {
    inner: Bound<amqprs::channel::Channel>,
    brake: Bound<Brake>,
    end: End,
    sending: Arc<Mutex<()>>,
    events: UnboundedReceiver<Event>,
    /// How many messages have been published. The broker numbers them from 1, and amqprs does not.
    published: u64,
}

impl AmqprsChannel {
    /// Call it on the connection's runtime.
    pub(crate) async fn open(brake: Brake, connection_end: End) -> Result<Self, Error> {
        let channel = brake.connection.open_channel(None).await?;
        let (end, sending) = (End::default(), Arc::<Mutex<()>>::default());
        let (sender, events) = mpsc::unbounded();
        let watch = ChannelWatch { end: end.clone(), connection_end, sending: sending.clone(), events: sender };
        channel.register_callback(watch).await?;
        Ok(Self { inner: Bound::here(channel), brake: Bound::here(brake), end, sending, events, published: 0 })
    }

    /// Permission to send frames that get no answer. amqprs itself reports success for them on a closed channel.
    async fn sending(&self) -> Result<MutexGuard<'_, ()>, Fault> {
        let permission = self.sending.lock().await;
        self.end.get().cloned().map_or(Ok(permission), Err)
    }

    /// amqprs's errors say only that its task is gone. The callbacks know why.
    async fn explain<T>(&self, result: Result<T, Error>) -> Result<T, Fault> {
        match result {
            Ok(value) => Ok(value),
            Err(_) => Err(self.end.wait().await.clone()),
        }
    }

    async fn send(&self, messages: &[&Message]) -> Result<(), Fault> {
        let channel = self.inner.get()?;
        let _sending = self.sending().await?;
        for message in messages.iter().take_while(|_| !self.end.initialized()) {
            let arguments = BasicPublishArguments {
                exchange: message.exchange.clone().unwrap_or_default(),
                routing_key: message.topic.clone(),
                mandatory: !message.broadcast,
                immediate: false,
            };
            let sent = channel.basic_publish(wire::properties(message), message.body.to_vec(), arguments);
            sent.await.map_err(|_| lost())?;
        }
        Ok(())
    }
}

#[async_trait]
impl Channel for AmqprsChannel {
    fn is_open(&self) -> bool {
        !self.end.initialized()
    }

    async fn request(&self, request: Request) -> Result<(), Fault> {
        let sending = if matches!(request, Request::Ack(_)) { Some(self.sending().await?) } else { None };
        let answer = self.inner.call(|channel| ask(channel, request)).await?;
        match sending {
            // While reading is stopped, no explanation comes.
            Some(_) => answer.map_err(|_| lost()),
            None => self.explain(answer).await,
        }
    }

    async fn consume(&self, queue: &str) -> Result<Deliveries, Fault> {
        let (arguments, end) = (BasicConsumeArguments::new(queue, ""), self.end.clone());
        let (sender, deliveries) = mpsc::unbounded();
        let brake = self.brake.get()?;
        let started = self.inner.call(|channel| {
            let brake = brake.clone();
            async move {
                let (_tag, received) = channel.basic_consume_rx(arguments).await?;
                tokio::spawn(translate(received, brake, end, sender));
                Ok(())
            }
        });
        let consume = async {
            self.explain(started.await?).await.map_err(while_consuming)?;
            Ok(deliveries.boxed())
        };
        brake.backlog.track(consume).await
    }

    async fn publish(&mut self, messages: &[&Message], ledger: &Ledger) -> Result<(), Fault> {
        let first = self.published + 1;
        self.published += messages.len() as u64;
        self.send(messages).await?;
        // The first position that no `multiple` confirm has covered.
        let mut open = 0;
        while ledger.unanswered() > 0 {
            match self.events.next().await {
                Some(Event::Confirm { tag, multiple, answer }) => {
                    let Some(position) = tag.checked_sub(first).map(|position| position as usize) else { continue };
                    let from = if multiple { std::mem::replace(&mut open, position + 1) } else { position };
                    ledger.answer(from..=position, answer);
                }
                Some(Event::Return { id, reply }) => {
                    ledger.returned(id.as_deref(), reply.reply_code(), reply.reply_text())
                }
                None => return Err(self.end.wait().await.clone()),
            }
        }
        Ok(())
    }
}

async fn ask(channel: amqprs::channel::Channel, request: Request) -> Result<(), Error> {
    match request {
        Request::Queue { name, passive, arguments } => {
            let mut declare = QueueDeclareArguments::durable_client_named(&name);
            channel.queue_declare(declare.passive(passive).arguments(wire::table(&arguments)).finish()).await.map(drop)
        }
        Request::Exchange { name, passive } => {
            let mut declare = ExchangeDeclareArguments::new(&name, "topic");
            channel.exchange_declare(declare.passive(passive).durable(true).finish()).await
        }
        Request::Bind(queue, to) => {
            channel.queue_bind(QueueBindArguments::new(&queue, &to.exchange, &to.pattern)).await
        }
        Request::Prefetch(count) => channel.basic_qos(BasicQosArguments::new(0, count, false)).await,
        Request::Confirms => channel.confirm_select(ConfirmSelectArguments::new(false)).await,
        Request::Ack(tag) => channel.basic_ack(BasicAckArguments::new(tag, true)).await,
        Request::Close => channel.close().await,
    }
}

/// Runs on the connection's runtime, whose stack is deep enough to drop any header.
async fn translate(
    mut received: tokio::sync::mpsc::UnboundedReceiver<ConsumerMessage>,
    brake: Brake,
    end: End,
    deliveries: UnboundedSender<Result<(u64, Message), Fault>>,
) {
    let fault = loop {
        tokio::select! {
            biased;
            Some(delivery) = received.recv() => {
                let Some((tag, message)) = wire::delivery(delivery) else { continue };
                let has_filled = brake.backlog.add(message.size());
                let _ = deliveries.unbounded_send(Ok((tag, message)));
                if has_filled {
                    // It fails only once there is no more reading.
                    let _ = brake.apply().await;
                }
            }
            fault = end.wait() => break fault.clone(),
        }
    };
    let _ = deliveries.unbounded_send(Err(while_consuming(fault)));
}

/// amqprs ends a connection in the same way for both causes.
fn while_consuming(fault: Fault) -> Fault {
    let unexplained = "the connection was lost, or amqprs cannot decode the next delivery: if this repeats, look for a \
        topic, id or header that is not UTF-8";
    if fault == lost() { Fault::Lost(unexplained.into()) } else { fault }
}
