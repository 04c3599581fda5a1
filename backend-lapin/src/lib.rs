//! RabbitMQ for ackord, through [lapin](https://docs.rs/lapin).

mod channel;
mod connection;
mod fault;
mod gate;
mod wire;

pub use connection::LapinConnection;

/// RabbitMQ, through lapin.
///
/// ```
/// let broker = ackord_backend_lapin::LapinBroker::new("amqp://app:secret@rabbit-1,rabbit-2/orders")?;
/// # Ok::<(), ackord_core::Error>(())
/// ```
pub type LapinBroker = ackord_amqp::AmqpBroker<LapinConnection>;
