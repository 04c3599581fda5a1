//! Publishes so that a destination which has stopped confirming does not hold up the others.

use super::connection::Connection;
use super::worker::Verdict;
use crate::{Failure, Message};
use ackord_core::store::Claimed;
use std::collections::BTreeMap;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// A destination has stalled if a publish to it takes this long, and then ends in an outage.
const STALL: Duration = Duration::from_secs(2);
/// The most stalled destinations that are remembered.
const MOST_STALLED: usize = 4096;

/// An exchange and a topic.
type Destination = (Option<String>, String);

fn destination(message: &Message) -> Destination {
    (message.exchange.clone(), message.topic.clone())
}

pub(super) struct Dispatcher {
    connection: Arc<Connection>,
    /// Each has a lock that allows one publish at a time, so that it cannot hold up every batch.
    stalled: parking_lot::Mutex<BTreeMap<Destination, Arc<tokio::sync::Mutex<()>>>>,
}

impl Dispatcher {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, stalled: Default::default() }
    }

    /// Publishes in one call, but gives each destination that may be in trouble a call of its own.
    pub async fn publish(&self, batch: &[&Claimed]) -> Vec<Verdict> {
        let mut calls = BTreeMap::<Option<Destination>, (Vec<usize>, Vec<&Message>)>::new();
        {
            let stalled = self.stalled.lock();
            for (index, Claimed { message, progress, .. }) in batch.iter().enumerate() {
                let has_stalled = !stalled.is_empty() && stalled.contains_key(&destination(message));
                let own = (has_stalled || progress.detail.outages > 0).then(|| destination(message));
                let (indices, messages) = calls.entry(own).or_default();
                indices.push(index);
                messages.push(message);
            }
        }
        let mut answers = Vec::with_capacity(calls.len());
        for (own, (_, messages)) in &calls {
            answers.push(self.call(own.as_ref(), messages));
        }
        let answers = futures::future::join_all(answers).await.into_iter().flatten();
        let mut verdicts: Vec<_> = calls.into_values().flat_map(|(indices, _)| indices).zip(answers).collect();
        verdicts.sort_by_key(|(index, _)| *index);
        verdicts.into_iter().map(|(_, verdict)| verdict).collect()
    }

    /// Makes one call, which may be a destination's `own`, and learns from it which destinations have stalled.
    async fn call(&self, own: Option<&Destination>, messages: &[&Message]) -> Vec<Verdict> {
        let turn = own.and_then(|own| self.stalled.lock().get(own).cloned());
        let Ok(_turn) = turn.map(tokio::sync::Mutex::try_lock_owned).transpose() else {
            let outage = Failure::unavailable("the broker has stopped confirming messages of this exchange and topic");
            return vec![Verdict::failed(outage); messages.len()];
        };
        let started = Instant::now();
        let verdicts = self.connection.publish(messages).await;
        let mut stalled = self.stalled.lock();
        if started.elapsed() >= STALL && verdicts.iter().any(|verdict| verdict.outage().is_some()) {
            if stalled.len() >= MOST_STALLED {
                stalled.clear();
            }
            for (message, _) in messages.iter().zip(&verdicts).filter(|(_, verdict)| verdict.outage().is_some()) {
                stalled.entry(destination(message)).or_default();
            }
        } else if let Some(own) = own {
            stalled.remove(own);
        }
        verdicts
    }
}
