//! The publisher's deadline, on paused time, against a broker that answers everything but is slow to confirm.

use crate::support::*;
use ackord_amqp::{Answer, Channel, Connection, Deliveries, Endpoint, Fault, Host, Ledger, Request, Tuning};
use ackord_core::broker::{Broker, Link, Outcome};
use ackord_core::{Message, async_trait};
use std::time::Duration;

/// Takes this many seconds over each confirm, and sends none for the queue `leaderless`.
struct Slow<const SECONDS: u64>;

#[async_trait]
impl<const SECONDS: u64> Connection for Slow<SECONDS> {
    type Channel = Self;

    const TLS: bool = false;

    async fn open(_: &Endpoint, _: &Host) -> Result<Self, Fault> {
        Ok(Self)
    }

    async fn channel(&self) -> Result<Self, Fault> {
        Ok(Self)
    }

    fn tuning(&self) -> Tuning {
        Tuning { frame_max: 0, channel_max: 0 }
    }

    fn link(&self) -> Link {
        Link::Open
    }

    async fn close(&self) {}

    fn abort(&self) {}
}

#[async_trait]
impl<const SECONDS: u64> Channel for Slow<SECONDS> {
    fn is_open(&self) -> bool {
        true
    }

    async fn request(&self, _: Request) -> Result<(), Fault> {
        Ok(())
    }

    async fn consume(&self, _: &str) -> Result<Deliveries, Fault> {
        Err(Fault::cancelled())
    }

    async fn publish(&mut self, messages: &[&Message], ledger: &Ledger) -> Result<(), Fault> {
        for (position, _) in messages.iter().enumerate().filter(|(_, message)| message.topic != "leaderless") {
            tokio::time::sleep(Duration::from_secs(SECONDS)).await;
            ledger.answer(position..=position, Answer::Ack);
        }
        if ledger.unanswered() > 0 {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

const URL: &str = "amqp://never-dialled.invalid";

#[tokio::test(start_paused = true)]
async fn a_batch_may_take_long_while_confirms_keep_coming() {
    send(&broker::<Slow<20>>(URL), &numbered("queue", 50)).await;
}

#[tokio::test(start_paused = true)]
async fn a_large_body_gets_more_time() {
    send(&broker::<Slow<60>>(URL), &[Message::new("queue", vec![0; 16 << 20])]).await;
}

#[tokio::test(start_paused = true)]
async fn an_overdue_confirm_is_unknown_and_closes_the_connection() {
    let publisher = broker::<Slow<60>>(URL).publisher().await.unwrap();
    let reason = "RabbitMQ sent no confirm for 30 s".to_owned();
    assert_eq!(publish(&*publisher, &numbered("queue", 1)).await, [Outcome::Unknown(reason.clone())]);
    assert_eq!(publisher.link(), Link::Closed(reason));
}

#[tokio::test(start_paused = true)]
async fn an_overdue_confirm_does_not_undo_the_others() {
    let publisher = broker::<Slow<0>>(URL).publisher().await.unwrap();
    let outcomes = publish(&*publisher, &["queue", "leaderless", "queue"].map(|topic| Message::new(topic, ""))).await;
    assert!(matches!(outcomes[..], [Outcome::Confirmed, Outcome::Unknown(_), Outcome::Confirmed]), "{outcomes:?}");
}

#[tokio::test(start_paused = true)]
async fn tls_without_its_feature_is_refused_and_never_sent_in_the_clear() {
    assert_config(ackord_amqp::AmqpBroker::<Slow<0>>::new("amqps://never-dialled.invalid"), "feature `tls`");
}
