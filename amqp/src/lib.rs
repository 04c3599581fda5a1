//! ackord's RabbitMQ broker, for any AMQP 0-9-1 client.
//!
//! [`AmqpBroker`] holds every decision: URLs, failover, deadlines, topology, and what a confirm proves. A backend
//! implements [`Connection`] and [`Channel`] over its client, and only translates. Applications use a backend.

mod backlog;
mod broker;
mod client;
mod connect;
mod death;
mod endpoint;
mod fault;
mod ledger;
mod limits;
mod publisher;
mod subscriber;
mod topology;
mod vitals;

pub use backlog::Backlog;
pub use broker::AmqpBroker;
pub use client::{Channel, Connection, Deliveries, Request, Tuning};
pub use endpoint::{Endpoint, Host, Login};
pub use fault::Fault;
pub use ledger::{Answer, Ledger};
