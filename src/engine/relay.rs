//! The outbox's work: publishing, and judging messages whose time for receipts is up.

use super::connection::Connection;
use super::receipts::Listener;
use super::stalls::Dispatcher;
use super::worker::{Pace, Verdict, Work};
use crate::{State, async_trait, sender};
use ackord_core::receipt::ReceiptRequest;
use ackord_core::store::Claimed;
use std::sync::Arc;

pub(super) struct Relay {
    connection: Arc<Connection>,
    dispatcher: Dispatcher,
    listener: Arc<Listener>,
}

impl Relay {
    pub fn new(connection: Arc<Connection>, listener: Arc<Listener>) -> Self {
        Self { dispatcher: Dispatcher::new(connection.clone()), connection, listener }
    }
}

#[async_trait]
impl Work for Relay {
    fn pace(&self) -> Pace {
        // RabbitMQ lets each channel have only a few commands under way to a quorum queue, and a call has one channel.
        Pace::fixed(125, 24)
    }

    async fn ready(&self) {
        self.connection.ready().await;
    }

    async fn attempt(&self, batch: &mut [Claimed]) -> Vec<Verdict> {
        let is_sent = |claimed: &Claimed| claimed.progress.state == State::Confirmed;
        if batch.iter().any(|claimed| !claimed.message.expect.is_empty())
            && let Err(error) = self.listener.need().await
        {
            return Verdict::for_all(batch, error);
        }
        for Claimed { message, at, .. } in batch.iter_mut() {
            sender::to_wire(message);
            if !message.expect.is_empty() {
                ReceiptRequest::write(&mut message.headers, &self.listener.route, *at, &message.expect);
            }
        }
        let (sent, unsent): (Vec<&Claimed>, Vec<_>) = batch.iter().partition(|claimed| is_sent(claimed));
        let mut published = self.dispatcher.publish(&unsent).await.into_iter();
        let mut reviewed = self.listener.review(&sent, self.connection.resumptions()).await.into_iter();
        let verdict = |claimed| if is_sent(claimed) { reviewed.next() } else { published.next() };
        batch.iter().map(verdict).map(|verdict| verdict.unwrap_or(Verdict::StillAwaited)).collect()
    }
}
