//! RabbitMQ for ackord, through [amqprs](https://docs.rs/amqprs).

mod callbacks;
mod channel;
mod connection;
mod login;
mod wire;
mod worker;

pub use connection::AmqprsConnection;

/// RabbitMQ, through amqprs.
///
/// ```
/// let broker = ackord_backend_amqprs::AmqprsBroker::new("amqp://app:secret@rabbit-1,rabbit-2/orders")?;
/// # Ok::<(), ackord_core::Error>(())
/// ```
pub type AmqprsBroker = ackord_amqp::AmqpBroker<AmqprsConnection>;
