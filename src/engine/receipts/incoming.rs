use crate::engine::Engine;
use crate::engine::worker::{Pace, Verdict, Work};
use crate::{Error, Failure, Mailbox, State, async_trait};
use ackord_core::Timestamp;
use ackord_core::lifecycle::{Event, Next, Step, step};
use ackord_core::message::{check_consumer, check_name};
use ackord_core::receipt::Receipt;
use ackord_core::store::{Change, Claimed, Entry};
use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// Applies the receipts that have arrived to the outbox's messages.
pub(in crate::engine) struct Incoming {
    pub engine: Arc<Engine>,
}

#[async_trait]
impl Work for Incoming {
    fn pace(&self) -> Pace {
        Pace::fixed(100, 1)
    }

    async fn attempt(&self, batch: &mut [Claimed]) -> Vec<Verdict> {
        let mut receipts = Vec::new();
        let read = |claimed: &Claimed| match parse(&claimed.message.body) {
            Ok(found) => {
                receipts.extend(found);
                Verdict::Succeeded
            }
            Err(failure) => Verdict::failed(Failure::permanent(format!("this is not a list of receipts: {failure}"))),
        };
        let verdicts = batch.iter().map(read).collect();
        match self.apply(&receipts).await {
            Ok(()) => verdicts,
            Err(error) => Verdict::for_all(batch, error),
        }
    }
}

fn parse(body: &[u8]) -> Result<Vec<Receipt>, Failure> {
    let receipts: Vec<Receipt> = serde_json::from_slice(body)?;
    for receipt in &receipts {
        check_name("id", &receipt.id).and(check_consumer(&receipt.consumer))?;
        receipt.stamp().ok_or("\"send\" must repeat the ackord-send header")?;
    }
    Ok(receipts)
}

impl Incoming {
    async fn apply(&self, receipts: &[Receipt]) -> Result<(), Error> {
        let store = &self.engine.store;
        let now = store.now().await?;
        let mut by_id = BTreeMap::<&str, Vec<&Receipt>>::new();
        let mut latest = BTreeMap::<&str, Option<Timestamp>>::new();
        for receipt in receipts {
            by_id.entry(&receipt.id).or_default().push(receipt);
            let latest = latest.entry(&receipt.consumer).or_default();
            // A stamp from the future is not one of ours, and would make every later send look overtaken.
            *latest = receipt.stamp().filter(|stamp| *stamp <= now).max(*latest);
        }
        for consumer in latest.keys() {
            store.raise(&super::heard(consumer), now).await?;
        }
        let mut pause = Duration::from_millis(5);
        loop {
            let ids: Vec<_> = by_id.keys().copied().collect();
            for ids in ids.chunks(1000) {
                self.apply_to(ids, &mut by_id).await?;
            }
            if by_id.is_empty() {
                break;
            }
            // The relay holds these, as when a receipt overtakes the confirm.
            self.engine.unless_stopped(tokio::time::sleep(pause)).await.ok_or(Error::unavailable("stopping"))?;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        // Only now, or a message whose receipt is in hand could be judged lost.
        for (consumer, stamp) in latest {
            store.raise(&super::answered(consumer), stamp.unwrap_or(Timestamp::UNIX_EPOCH)).await?;
        }
        Ok(())
    }

    /// Applies the receipts for `ids`, and takes those that are dealt with out of `by_id`.
    async fn apply_to<'a>(&self, ids: &[&'a str], by_id: &mut BTreeMap<&'a str, Vec<&Receipt>>) -> Result<(), Error> {
        let store = &self.engine.store;
        let (mut changed, mut changes) = (Vec::new(), Vec::new());
        for (id, entry) in ids.iter().zip(store.peek(&Mailbox::Outbox, ids).await?) {
            let receipts = by_id.get(id).map(Vec::as_slice).unwrap_or_default();
            match entry.and_then(|entry| Some((self.fold(&entry, receipts)?, entry))) {
                // A send must be settled first. A confirmed message is leased only for review, which a receipt outdates.
                Some((_, entry)) if entry.leased && entry.progress.state != State::Confirmed => {}
                Some((step, entry)) => {
                    changed.push(id);
                    changes.push(Change::new(entry.token, step));
                }
                None => drop(by_id.remove(id)),
            }
        }
        if !changes.is_empty() {
            for (id, applied) in changed.into_iter().zip(store.settle(&Mailbox::Outbox, &changes).await?) {
                if applied {
                    by_id.remove(id);
                }
            }
        }
        Ok(())
    }

    fn fold(&self, entry: &Entry, receipts: &[&Receipt]) -> Option<Step> {
        let mut last: Option<Step> = None;
        for Receipt { consumer, status, .. } in receipts {
            let progress = last.as_ref().map_or(&entry.progress, |last| &last.progress);
            last =
                step(progress, Event::Receipt { consumer, status: *status }, &self.engine.settings.rules, 0.0).or(last);
            if last.as_ref().is_some_and(|last| last.next == Next::Finish) {
                break;
            }
        }
        last
    }
}
