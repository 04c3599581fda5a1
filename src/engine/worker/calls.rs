//! The calls that a worker has under way. Each is a task of its own, and ends in a [`Reply`].

use super::{Desk, Verdict, Work};
use crate::engine::unless;
use crate::health::Part;
use crate::{Error, Failure};
use ackord_core::Timestamp;
use ackord_core::broker::Limit;
use ackord_core::lifecycle::Event;
use ackord_core::store::{Change, Claimed, Token};
use std::{sync::Arc, time::Duration};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

/// A store's answer is `None` if it failed. That has been reported and waited out, so the call can be made again.
pub(super) enum Reply {
    Claimed { found: Option<Vec<Claimed>>, limit: Limit, asked: Instant },
    Attempted { batch: Vec<Claimed>, verdicts: Vec<Verdict>, alone: Option<OwnedMutexGuard<()>> },
    Settled { changes: Vec<Change>, sequels: Vec<Sequel>, applied: Option<Vec<bool>> },
    Renewed { tokens: Vec<Token>, stale: Option<Vec<Token>>, asked: Instant },
}

/// What a worker needs once a change has been applied.
pub(super) struct Sequel {
    pub was: crate::State,
    /// Whether applying it can make something claimable, or change when something will be.
    pub stirs: bool,
    /// The message, if the change keeps its lease.
    pub kept: Option<Box<Claimed>>,
}

impl Desk {
    async fn heed<T>(&self, call: impl Future<Output = Result<T, Error>>, failures: u32) -> Option<T> {
        let result = self.engine.ask(call).await;
        match &result {
            Ok(_) => self.engine.monitor.clear(&self.mailbox, Part::Store),
            Err(error) => {
                self.engine.monitor.report(&self.mailbox, Part::Store, error);
                self.engine.back_off(failures.saturating_add(1)).await;
            }
        }
        result.ok()
    }

    pub(super) async fn claim(self: Arc<Self>, work: Arc<dyn Work>, limit: Limit, failures: u32) -> Reply {
        let engine = &self.engine;
        let ready = engine.unless_stopped(self.ready(&*work)).await;
        let asked = Instant::now();
        let found = match ready {
            Some(()) => self.heed(engine.store.claim(&self.mailbox, limit, engine.settings.lease), failures).await,
            None => Some(Vec::new()),
        };
        Reply::Claimed { found, limit, asked }
    }

    /// Waits until attempts are worth making. No claim shows meanwhile that the store is back, so it asks.
    async fn ready(&self, work: &dyn Work) {
        let mut ready = work.ready();
        while tokio::time::timeout(Duration::from_secs(1), &mut ready).await.is_err() {
            if self.engine.monitor.has(&self.mailbox, Part::Store) {
                self.heed(self.engine.store.now(), 0).await;
            }
        }
    }

    /// Waits for work.
    pub(super) async fn wait(self: Arc<Self>) {
        if let Err(error) = self.engine.store.wait(&self.mailbox).await {
            self.heed::<()>(std::future::ready(Err(error)), 2).await;
        }
    }

    pub(super) async fn settle(self: Arc<Self>, changes: Vec<Change>, sequels: Vec<Sequel>, failures: u32) -> Reply {
        let applied = self.heed(self.engine.store.settle(&self.mailbox, &changes), failures).await;
        Reply::Settled { changes, sequels, applied }
    }

    pub(super) async fn renew(self: Arc<Self>, tokens: Vec<Token>) -> Reply {
        let asked = Instant::now();
        let stale = self.heed(self.engine.store.renew(&self.mailbox, &tokens, self.engine.settings.lease), 0).await;
        Reply::Renewed { tokens, stale, asked }
    }

    pub(super) async fn attempt(self: Arc<Self>, work: Arc<dyn Work>, mut batch: Vec<Claimed>) -> Reply {
        let verdicts = self.judge(&*work, &mut batch).await;
        Reply::Attempted { batch, verdicts, alone: None }
    }

    /// Attempts a message that was there at several crashes. The store hears first, so that another crash is charged to it.
    pub(super) async fn attempt_alone(self: Arc<Self>, work: Arc<dyn Work>, mut claimed: Claimed) -> Reply {
        let alone = self.engine.unless_stopped(self.engine.isolation.clone().lock_owned()).await;
        let mut is_marked = false;
        if alone.is_some()
            && let Some(change) = self.change(&claimed, Event::Isolated)
        {
            let applied = self.engine.store.settle(&self.mailbox, std::slice::from_ref(&change));
            is_marked = self.heed(applied, 0).await.is_some_and(|applied| applied == [true]);
            claimed.progress = change.step.progress;
        }
        let mut batch = vec![claimed];
        let verdicts = if is_marked { self.judge(&*work, &mut batch).await } else { vec![Verdict::Released] };
        Reply::Attempted { batch, verdicts, alone }
    }

    async fn judge(&self, work: &dyn Work, batch: &mut [Claimed]) -> Vec<Verdict> {
        let started = Instant::now();
        let mut verdicts = unless(&self.engine.interrupt, work.attempt(batch)).await.unwrap_or_default();
        verdicts.resize_with(batch.len(), || {
            Verdict::failed(Failure::unavailable("the attempt was cut short by a shutdown"))
        });
        self.meters.attempted(started.elapsed());

        // What came straight from the intake has no time on it, and an alert needs one.
        let lacks_time = |claimed: &Claimed| claimed.at == Timestamp::UNIX_EPOCH;
        let may_die = |verdict: &Verdict| matches!(verdict, Verdict::Failed(_)) && verdict.outage().is_none();
        if batch.iter().zip(&verdicts).any(|(claimed, verdict)| lacks_time(claimed) && may_die(verdict)) {
            let who = (&self.mailbox, Part::Store);
            let now =
                self.engine.insist(who, &self.engine.interrupt, || self.engine.store.now()).await.unwrap_or_default();
            batch.iter_mut().filter(|claimed| lacks_time(claimed)).for_each(|claimed| claimed.at = now);
        }
        verdicts
    }
}
