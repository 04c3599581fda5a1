use super::{DEAF, NEEDED};
use crate::engine::Engine;
use crate::engine::worker::Verdict;
use crate::health::Part;
use crate::{Error, Mailbox, Queue};
use ackord_core::Timestamp;
use ackord_core::receipt::{Heard, Review, Route, review};
use ackord_core::store::Claimed;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tokio_util::sync::CancellationToken;

const NEVER: Timestamp = Timestamp::UNIX_EPOCH;

/// The sender's side of receipts: where they go, whether any are needed, and what silence means.
pub(in crate::engine) struct Listener {
    pub route: Route,
    engine: Arc<Engine>,
    needed: CancellationToken,
    /// The resumption of publishing that the store's marks take into account.
    resumption: AtomicU64,
}

impl Listener {
    pub fn new(engine: Arc<Engine>, queue: &Queue) -> Self {
        let route = match queue.topology.bindings.first() {
            Some(binding) => Route { exchange: Some(binding.exchange.clone()), topic: binding.pattern.clone() },
            None => Route { exchange: None, topic: queue.topology.name.clone() },
        };
        Self { route, engine, needed: CancellationToken::new(), resumption: AtomicU64::new(u64::MAX) }
    }

    pub fn is_needed(&self) -> bool {
        self.needed.is_cancelled()
    }

    /// Notes, for this process and later ones, that the receipt queue is needed.
    pub async fn need(&self) -> Result<(), Error> {
        if !self.is_needed() {
            let store = &self.engine.store;
            store.raise(NEEDED, store.now().await?).await?;
            self.needed.cancel();
        }
        Ok(())
    }

    /// Waits until the receipt queue is needed; `None` if the engine stops first.
    pub async fn needed(&self) -> Option<()> {
        let engine = &self.engine;
        let who = (&Mailbox::ReceiptsIn, Part::Intake);
        if engine.insist(who, &engine.stop, || engine.store.raise(NEEDED, NEVER)).await? > NEVER {
            self.needed.cancel();
        }
        engine.unless_stopped(self.needed.cancelled()).await
    }

    /// Judges confirmed messages whose time for receipts is up. If the store fails, they wait another turn.
    pub async fn review(&self, batch: &[&Claimed], resumption: u64) -> Vec<Verdict> {
        if batch.is_empty() {
            return Vec::new();
        }
        self.judge(batch, resumption).await.unwrap_or_else(|_| vec![Verdict::StillAwaited; batch.len()])
    }

    async fn judge(&self, batch: &[&Claimed], resumption: u64) -> Result<Vec<Verdict>, Error> {
        let (store, timeout) = (&self.engine.store, self.engine.settings.rules.receipt_timeout);
        let now = store.now().await?;
        let deaf = store.raise(DEAF, if self.resumption.load(SeqCst) == resumption { NEVER } else { now }).await?;
        self.resumption.store(resumption, SeqCst);

        let consumers: BTreeSet<_> = batch.iter().flat_map(|claimed| claimed.progress.detail.awaited()).collect();
        let mut heard = BTreeMap::new();
        for consumer in consumers {
            let answered = store.raise(&super::answered(consumer), NEVER).await?;
            heard
                .insert(consumer, Heard { answered, at: store.raise(&super::heard(consumer), NEVER).await?.max(deaf) });
        }
        let heard = |consumer: &str| heard.get(consumer).copied().unwrap_or(Heard { answered: NEVER, at: now });

        // A consumer's probe is whichever message holds a lease in its name, and keeps it from one resend to the next.
        // Only a batch's oldest message and its current probe can be that one, so the others need not ask.
        let mut oldest_first: Vec<_> = batch.iter().enumerate().collect();
        oldest_first.sort_by_key(|(_, claimed)| claimed.token.seq);
        let (mut verdicts, mut asked) = (vec![Verdict::StillAwaited; batch.len()], BTreeSet::new());
        for (index, claimed) in oldest_first {
            match review(&claimed.progress, now, timeout, heard) {
                Review::Wait => {}
                Review::Resend => verdicts[index] = Verdict::Overtaken,
                Review::Probe(silent) => {
                    for consumer in silent {
                        if (asked.insert(consumer) || claimed.progress.detail.resends > 0)
                            && store
                                .lead(&format!("probe:{consumer}"), &claimed.token.seq.to_string(), timeout * 3)
                                .await?
                        {
                            verdicts[index] = Verdict::Overdue;
                        }
                    }
                }
            }
        }
        Ok(verdicts)
    }
}
