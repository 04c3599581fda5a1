//! Declaring what is missing of a queue, and leaving alone what exists.

use crate::{Channel, Connection, Fault, Request, limits};
use ackord_core::broker::{Overflow, Place, Topology};
use ackord_core::message::{Headers, InvalidMessage, Value, check_name};

/// RabbitMQ 4 drops a message after 20 deliveries by default, and each lost connection counts as one. Version 3 does
/// not take -1 for "no limit".
const DELIVERY_LIMIT: i32 = i32::MAX;

/// Checks every name that will be sent. An empty queue name would have the broker make one up.
pub(crate) fn check(queue: &Topology) -> Result<(), InvalidMessage> {
    check_name("queue name", &queue.name)?;
    if !queue.declare {
        return Ok(());
    }
    check_name("dead-letter queue name", &queue.dead_letter_queue)?;
    queue
        .bindings
        .iter()
        .try_for_each(|to| check_name("exchange", &to.exchange).and(limits::short("binding pattern", &to.pattern)))
}

pub(crate) async fn declare<C: Connection>(connection: &C, queue: &Topology) -> Result<(), Fault> {
    let mut declarer = Declarer { connection, channel: None };
    let make = |name: &str, arguments| Request::Queue { name: name.into(), passive: false, arguments };
    if declarer.is_missing(look_for(&queue.name)).await? {
        // This one first, so that a crash in between never leaves a queue with nowhere to dead-letter to.
        if declarer.is_missing(look_for(&queue.dead_letter_queue)).await? {
            declarer.make(make(&queue.dead_letter_queue, quorum_arguments())).await?;
        }
        declarer.make(make(&queue.name, queue_arguments(queue))).await?;
    }
    for binding in &queue.bindings {
        let exchange = |passive| Request::Exchange { name: binding.exchange.clone(), passive };
        if declarer.is_missing(exchange(true)).await? {
            declarer.make(exchange(false)).await?;
        }
        declarer.send(Request::Bind(queue.name.clone(), binding.clone())).await?;
    }
    Ok(())
}

pub(crate) async fn exists<C: Connection>(connection: &C, place: &Place) -> Result<Option<bool>, Fault> {
    let passive = match place {
        Place::Queue(name) => look_for(name),
        Place::Exchange(name) => Request::Exchange { name: name.clone(), passive: true },
    };
    Declarer { connection, channel: None }.exists(passive).await
}

fn look_for(queue: &str) -> Request {
    Request::Queue { name: queue.into(), passive: true, arguments: Headers::new() }
}

/// Sends requests, on a new channel after each that the broker refuses.
struct Declarer<'a, C: Connection> {
    connection: &'a C,
    channel: Option<C::Channel>,
}

impl<C: Connection> Declarer<'_, C> {
    async fn send(&mut self, request: Request) -> Result<(), Fault> {
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.connection.channel().await?,
        };
        channel.request(request).await?;
        self.channel = Some(channel);
        Ok(())
    }

    async fn exists(&mut self, passive: Request) -> Result<Option<bool>, Fault> {
        match self.send(passive).await {
            Err(fault) if fault.is_missing() => Ok(Some(false)),
            Err(fault) if fault.is_forbidden() => Ok(None),
            other => other.map(|()| Some(true)),
        }
    }

    /// A user who may not look could not declare either, but may be able to use what is there.
    async fn is_missing(&mut self, passive: Request) -> Result<bool, Fault> {
        Ok(self.exists(passive).await? == Some(false))
    }

    async fn make(&mut self, declaration: Request) -> Result<(), Fault> {
        match self.send(declaration).await {
            // Someone else has made it since the look.
            Err(fault) if fault.is_inequivalent() => Ok(()),
            other => other,
        }
    }
}

fn quorum_arguments() -> Headers {
    [("x-queue-type".into(), "quorum".into()), ("x-delivery-limit".into(), DELIVERY_LIMIT.into())].into()
}

fn queue_arguments(queue: &Topology) -> Headers {
    let mut arguments = quorum_arguments();
    let mut set = |name: &str, value: Value| arguments.insert(name.into(), value);
    set("x-single-active-consumer", true.into());
    set("x-dead-letter-exchange", "".into());
    set("x-dead-letter-routing-key", queue.dead_letter_queue.as_str().into());
    if let Some(ttl) = queue.ttl {
        set("x-message-ttl", i64::try_from(ttl.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX).into());
    }
    if let Some((length, _)) = queue.max_length {
        set("x-max-length", i64::try_from(length).unwrap_or(i64::MAX).into());
    }
    if let Some((_, Overflow::DropOldest)) = queue.max_length {
        set("x-overflow", "drop-head".into());
    } else {
        // RabbitMQ honours this strategy only together with this overflow.
        set("x-overflow", "reject-publish".into());
        set("x-dead-letter-strategy", "at-least-once".into());
    }
    arguments
}
