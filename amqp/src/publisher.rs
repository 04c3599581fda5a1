//! Publishing, with a channel to each call.
//!
//! RabbitMQ refuses a publish by closing its channel, without saying which one it was. With a channel to itself, a call
//! knows that the fault is among its own messages, and that every return is its own.

use crate::connect::part_in_background;
use crate::ledger::Ending;
use crate::vitals::Vitals;
use crate::{Channel, Connection, Fault, Ledger, Request, limits};
use ackord_core::broker::{Link, Outcome, Publisher};
use ackord_core::{Message, async_trait};
use parking_lot::Mutex;
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// The most calls that are on the wire at once. More wait their turn.
const MAX_CALLS: u16 = 64;

pub(crate) struct AmqpPublisher<C: Connection> {
    vitals: Vitals<C>,
    frame_max: u32,
    turns: Semaphore,
    /// Channels on which every publish has been answered.
    idle: Mutex<Vec<C::Channel>>,
}

impl<C: Connection> AmqpPublisher<C> {
    pub(crate) fn new(connection: C, heartbeat: Duration) -> Self {
        let tuning = connection.tuning();
        // Half, which leaves room for channels that are still closing.
        let calls = if tuning.channel_max == 0 { MAX_CALLS } else { (tuning.channel_max / 2).clamp(1, MAX_CALLS) };
        Self {
            vitals: Vitals::new(connection, heartbeat),
            frame_max: tuning.frame_max,
            turns: Semaphore::new(calls.into()),
            idle: Mutex::default(),
        }
    }

    /// Waits until a call may go on the wire, so that nothing piles up in the client while the broker is not reading.
    async fn turn(&self) -> Result<SemaphorePermit<'_>, String> {
        let wait = async {
            let turn = self.turns.acquire().await.map_err(|error| error.to_string())?;
            self.vitals.unblocked().await.map(|()| turn)
        };
        timeout(self.vitals.patience, wait).await.unwrap_or_else(|_| match self.link() {
            Link::Blocked(reason) | Link::Closed(reason) => Err(reason),
            Link::Open => Err("too many earlier publishes still await their confirms".into()),
        })
    }

    async fn channel(&self) -> Result<C::Channel, Fault> {
        let idle = self.idle.lock().pop();
        if let Some(channel) = idle.filter(Channel::is_open) {
            return Ok(channel);
        }
        let channel = self.vitals.connection.channel().await?;
        channel.request(Request::Confirms).await?;
        Ok(channel)
    }

    /// A failure or a cancellation drops the channel, so that its late confirms and returns reach no other call.
    async fn send(&self, messages: &[&Message], ledger: &Ledger) -> Result<(), Fault> {
        let mut channel = self.channel().await?;
        channel.publish(messages, ledger).await?;
        self.idle.lock().push(channel);
        Ok(())
    }

    async fn call(&self, messages: &[&Message], ledger: &Ledger) -> Ending {
        let _turn = match self.turn().await {
            Ok(turn) => turn,
            Err(reason) => return Ending::Abandoned(reason),
        };
        let bytes = messages.iter().map(|message| message.size()).sum();
        let sent = tokio::select! {
            biased;
            sent = self.send(messages, ledger) => sent,
            ending = self.vitals.watch(ledger, bytes) => return ending,
        };
        if let Err(fault) = &sent
            && !fault.is_refusal()
        {
            self.vitals.close(fault.to_string());
        }
        Ending::Reported(sent)
    }
}

#[async_trait]
impl<C: Connection> Publisher for AmqpPublisher<C> {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        let mut sendable = Vec::with_capacity(messages.len());
        let mut refused = Vec::new();
        for (position, message) in messages.iter().enumerate() {
            match limits::check(message, self.frame_max) {
                Ok(()) => sendable.push(*message),
                Err(error) => refused.push((position, Outcome::Refused(error.to_string()))),
            }
        }
        let mut outcomes = Vec::new();
        if !sendable.is_empty() {
            let ledger = Ledger::new(sendable.len());
            let ending = self.call(&sendable, &ledger).await;
            outcomes = ledger.outcomes(&sendable, ending);
        }
        for (position, outcome) in refused {
            outcomes.insert(position, outcome);
        }
        outcomes
    }

    fn link(&self) -> Link {
        self.vitals.link()
    }
}

impl<C: Connection> Drop for AmqpPublisher<C> {
    fn drop(&mut self) {
        let connection = self.vitals.connection.clone();
        if self.link() != Link::Open {
            return connection.abort();
        }
        // The channels are held so that their own goodbyes do not cross the connection's.
        let channels = std::mem::take(self.idle.get_mut());
        part_in_background(async move {
            connection.close().await;
            drop(channels);
        });
    }
}
