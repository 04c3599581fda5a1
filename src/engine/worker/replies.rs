//! What a worker does with each answer.

use super::calls::{Reply, Sequel};
use super::desk::Offer;
use super::{Isolation, Verdict, Worker};
use crate::health::Part;
use crate::{Failure, State};
use ackord_core::Progress;
use ackord_core::lifecycle::{CRASHES_BEFORE_ISOLATION, Event, Next};
use ackord_core::store::{Change, Claimed, Token};
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;

/// A backlog that fails is logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) fn offered(&mut self, offer: Offer) {
        self.may_have_work |= offer.has_more;
        offer.leased.into_iter().for_each(|claimed| self.admit(claimed, offer.asked));
    }

    pub(super) fn hear(&mut self, reply: Reply) {
        match reply {
            Reply::Claimed { found, limit, asked } => {
                (self.claiming, self.last_claim) = (None, Instant::now());
                let Some(found) = self.count_failures(found) else { return self.may_have_work = true };
                let bytes: usize = found.iter().map(|claimed| claimed.message.body.len()).sum();
                self.may_have_work |= found.len() >= limit.messages || bytes >= limit.bytes;
                self.empty_claims = if found.is_empty() { self.empty_claims.saturating_add(1) } else { 0 };
                found.into_iter().for_each(|claimed| self.admit(claimed, asked));
            }
            Reply::Attempted { batch, verdicts, alone } => {
                self.attempts -= 1;
                if matches!(self.isolation, Isolation::Attempting) {
                    self.isolation = alone.map_or(Isolation::Off, |guard| Isolation::Settling { _engine_wide: guard });
                }
                self.attempted(batch, &verdicts);
            }
            Reply::Settled { changes, sequels, applied } => {
                self.is_settling = false;
                let sent = changes.into_iter().zip(sequels);
                match self.count_failures(applied) {
                    Some(applied) => {
                        sent.zip(applied).for_each(|((change, sequel), applied)| self.settled(change, sequel, applied))
                    }
                    None => self.unsettled.extend(sent),
                }
            }
            Reply::Renewed { tokens, stale, asked } => {
                self.is_renewing = false;
                match stale {
                    Some(stale) => self.renewed(&tokens, &stale.into_iter().collect(), asked),
                    // If nothing is left to renew, only a claim will show that the store is back.
                    None => (self.next_renewal, self.may_have_work) = (Instant::now(), true),
                }
            }
        }
    }

    fn count_failures<T>(&mut self, answer: Option<T>) -> Option<T> {
        self.store_failures = if answer.is_some() { 0 } else { self.store_failures.saturating_add(1) };
        answer
    }

    fn admit(&mut self, claimed: Claimed, asked: Instant) {
        let Some(mut claimed) = self.leases.take(claimed, asked) else { return };
        if let Some(damage) = claimed.damage.take().filter(|_| claimed.progress.state.is_waiting()) {
            return self.conclude(claimed, &Verdict::failed(Failure::permanent(damage)));
        }
        if claimed.abandoned && self.desk.engine.store_has_faltered() {
            let outage = Failure::unavailable("its lease ran out during an outage of the store");
            return self.conclude(claimed, &Verdict::failed(outage));
        }
        match self.desk.change(&claimed, Event::Claimed { abandoned: claimed.abandoned }) {
            Some(change) => self.record(claimed, change),
            None => self.line_up(claimed),
        }
    }

    fn line_up(&mut self, claimed: Claimed) {
        let is_suspect = self.work.can_crash() && claimed.progress.detail.crashes >= CRASHES_BEFORE_ISOLATION;
        if is_suspect { &mut self.suspects } else { &mut self.waiting }.push_back(claimed);
    }

    fn attempted(&mut self, batch: Vec<Claimed>, verdicts: &[Verdict]) {
        let held_for = batch.first().map(|claimed| self.leases.held_for(claimed.token.seq)).unwrap_or_default();
        self.pace.observe(batch.len(), held_for, self.leases.len());
        let (monitor, mailbox) = (&self.desk.engine.monitor, &self.desk.mailbox);
        match verdicts
            .first()
            .and_then(Verdict::outage)
            .filter(|_| verdicts.iter().all(|verdict| verdict.outage().is_some()))
        {
            Some(outage) => {
                monitor.report(mailbox, Part::Attempts, outage);
                // Each message backs off by itself, but a long backlog would still keep up a flood of attempts.
                self.outages = if self.may_have_work { self.outages.saturating_add(1) } else { 0 };
                if let Some(excess) = (self.outages as usize).checked_sub(2 * self.pace.concurrency()) {
                    self.paused_until = Some(Instant::now() + Duration::from_millis(10 * excess.min(100) as u64));
                }
            }
            None => {
                monitor.clear(mailbox, Part::Attempts);
                (self.outages, self.paused_until) = (0, None);
            }
        }
        batch.into_iter().zip(verdicts).for_each(|(claimed, verdict)| self.conclude(claimed, verdict));
    }

    pub(super) fn conclude(&mut self, claimed: Claimed, verdict: &Verdict) {
        if matches!(verdict, Verdict::Committed) {
            self.desk.meters.settled(State::Confirmed);
            self.may_have_work |= claimed.message.key.is_some();
            return self.let_go(claimed.token.seq);
        }
        match self.desk.change(&claimed, verdict.event(&claimed)) {
            Some(change) => self.record(claimed, change),
            None => self.conclude(claimed, &Verdict::Released),
        }
    }

    /// Outages and deaths are logged elsewhere. Without this, the retries between them would pass in silence.
    fn warn_of_first_failure(&mut self, claimed: &Claimed, new: &Progress) {
        if claimed.progress.attempts == 0 && new.state == State::Returned && Instant::now() >= self.next_warning {
            self.next_warning = Instant::now() + WARNING_INTERVAL;
            tracing::warn!(
                mailbox = ?self.desk.mailbox.to_string(),
                id = ?claimed.message.id,
                topic = ?claimed.message.topic,
                error = ?new.error.as_deref().unwrap_or_default(),
                "a message's first attempt failed; it will be retried"
            );
        }
    }

    fn record(&mut self, mut claimed: Claimed, change: Change) {
        self.warn_of_first_failure(&claimed, &change.step.progress);
        let (was, next) = (claimed.progress.state, change.step.next);
        let stirs = next != Next::Keep && (claimed.message.key.is_some() || next != Next::Finish);
        let kept = (next == Next::Keep).then(|| {
            claimed.progress = change.step.progress.clone();
            Box::new(claimed)
        });
        self.unsettled.push((change, Sequel { was, stirs, kept }));
    }

    fn settled(&mut self, change: Change, sequel: Sequel, applied: bool) {
        if !applied && self.leases.current(change.token) != change.token {
            return self.unsettled.push((change, sequel));
        }
        self.may_have_work |= sequel.stirs;
        if applied {
            self.desk.meters.stepped(sequel.was, &change.step);
        }
        match sequel.kept.filter(|_| applied) {
            Some(claimed) => self.line_up(*claimed),
            None => self.let_go(change.token.seq),
        }
    }

    fn renewed(&mut self, tokens: &[Token], stale: &BTreeSet<Token>, asked: Instant) {
        tokens.iter().filter(|token| !stale.contains(token)).for_each(|token| self.leases.renewed(*token, asked));
        // What another worker has taken is not started. What is running goes on, and the store refuses its outcome.
        let mut lost = Vec::new();
        for queue in [&mut self.waiting, &mut self.suspects] {
            queue.retain(|claimed| {
                let is_lost = stale.contains(&self.leases.current(claimed.token));
                lost.extend(is_lost.then_some(claimed.token.seq));
                !is_lost
            });
        }
        lost.into_iter().for_each(|seq| self.let_go(seq));
    }

    fn let_go(&mut self, seq: i64) {
        if let Some((successor, asked)) = self.leases.end(seq) {
            self.admit(successor, asked);
        }
    }
}
