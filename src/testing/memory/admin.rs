use super::table::{Row, Table};
use super::{MemoryStore, age};
use ackord_core::store::{Admin, BlockedKey, Entry, Filter, Overview, Record, Stats, Summary};
use ackord_core::{Error, Mailbox, State, Timestamp, async_trait};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[async_trait]
impl Admin for MemoryStore {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        Ok(self.with(|data, now| {
            let used = data.tables.iter().filter(|(_, table)| !table.rows.is_empty());
            used.map(|(mailbox, table)| (mailbox.clone(), table.stats(now))).collect()
        }))
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        Ok(self.with(|data, _| !data.table(mailbox).active.is_empty()))
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        Ok(self.with(|data, now| {
            let mut rows = data.table(mailbox).shown();
            let in_order = std::iter::from_fn(|| if filter.newest_first { rows.next_back() } else { rows.next() });
            in_order.map(Row::summary).filter(|summary| filter.passes(summary, now)).take(filter.limit).collect()
        }))
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        Ok(self.with(|data, _| {
            let table = data.table(mailbox);
            table.find(id).filter(|row| !row.discarded).map(|row| Record {
                message: row.message.clone(),
                progress: row.progress.clone(),
                created: row.created,
                due: row.due,
                finished: row.closed,
                history: row.history.clone(),
                blocker: table.blocker(row).map(|blocker| blocker.message.id.clone()),
            })
        }))
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        Ok(self.with(|data, _| {
            let table = data.table(mailbox);
            ids.iter().map(|id| table.find(id)?.entry()).collect()
        }))
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        Ok(self.with(|data, now| {
            let table = data.table(mailbox);
            let finished = table.shown().filter_map(|row| row.closed);
            let recent = finished.filter(|at| age(*at, now) < Duration::from_secs(3600));
            let throughput = tally(recent.filter_map(|at| Timestamp::from_second(at.as_second() / 60 * 60).ok()));
            let mut dead_errors = Vec::from_iter(tally(table.dead().filter_map(|row| row.progress.error.clone())));
            dead_errors.sort_by_key(|(_, count)| Reverse(*count));
            dead_errors.truncate(limit);
            Overview { throughput, dead_errors, blocked_keys: table.blocked_keys().take(limit).collect() }
        }))
    }
}

impl Table {
    fn shown(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.rows.values().filter(|row| !row.discarded)
    }

    fn dead(&self) -> impl Iterator<Item = &Row> {
        self.shown().filter(|row| row.progress.state == State::Dead)
    }

    fn blocked_keys(&self) -> impl Iterator<Item = BlockedKey> {
        let mut seen = BTreeSet::new();
        self.dead().filter_map(move |row| {
            let key = row.held_key().filter(|key| seen.insert(*key))?;
            let followers = self.holders.get(key)?.range(row.token.seq + 1..).count() as u64;
            Some(BlockedKey { key: key.clone(), blocker: row.message.id.clone(), followers })
        })
    }

    fn stats(&self, now: Timestamp) -> Stats {
        let waiting = self.shown().filter(|row| row.progress.state.is_waiting());
        Stats {
            counts: tally(self.shown().map(|row| row.progress.state)),
            oldest_waiting: waiting.map(|row| age(row.first_due, now)).max(),
            blocked_keys: self.blocked_keys().count() as u64,
        }
    }
}

impl Row {
    fn summary(&self) -> Summary {
        Summary {
            seq: self.token.seq,
            id: self.message.id.clone(),
            topic: self.message.topic.clone(),
            key: self.message.key.clone(),
            created: self.created,
            progress: self.progress.clone(),
        }
    }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
