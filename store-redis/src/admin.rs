//! Reading the store, for operators.

use crate::RedisStore;
use crate::arguments::{MAX_EXACT, micros, state_number, tagged};
use crate::errors::damaged;
use crate::record::{Columns, Phase, Row, Whole, moment, timestamp, wholes};
use crate::script::{BUSY, GET, LIST, OVERVIEW, PEEK, STATS};
use ackord_core::store::{Admin, BlockedKey, Entry, Filter, Overview, Record, Stats, Summary};
use ackord_core::{Error, Mailbox, State, async_trait};
use std::collections::BTreeMap;
use std::time::Duration;

/// The most records that one script of a list reads, and the most items in a list of an overview.
const PAGE: usize = 1000;
const MAX_OVERVIEW: usize = 10_000;
const MINUTE: i64 = 60_000_000;

#[async_trait]
impl Admin for RedisStore {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        let (names, figures): (Vec<String>, Vec<Vec<i64>>) = self.0.commands.run(&self.call(&STATS, None)).await?;
        // A newer release may have kinds of mailbox that this one does not know.
        let known = names.iter().zip(figures).filter_map(|(name, figures)| Some((name.parse().ok()?, figures)));
        known.map(|(mailbox, figures)| Ok((mailbox, stats(&figures)?))).collect()
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        Ok(self.0.commands.run::<i64>(&self.call(&BUSY, Some(mailbox))).await? > 0)
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let (mut found, mut after, mut size) = (Vec::new(), filter.after, filter.limit.min(PAGE));
        while found.len() < filter.limit {
            let mut call = self.call(&LIST, Some(mailbox));
            call.arg(size).arg(filter.newest_first).optional(after.map(|after| after.clamp(0, MAX_EXACT)));
            call.optional(filter.state.map(|state| u32::from(state_number(state))));
            call.arg(tagged(filter.topic.as_deref())).arg(tagged(filter.key.as_deref())).arg(filter.error.is_some());
            call.optional(filter.older_than.map(micros)).optional(filter.newer_than.map(micros));
            let (now, records): (i64, Vec<Vec<u8>>) = self.0.commands.run(&call).await?;
            let now = timestamp(now)?;
            for record in &records {
                let summary = Row::decode(record)?.summary();
                after = Some(summary.seq);
                if found.len() < filter.limit && filter.passes(&summary, now) {
                    found.push(summary);
                }
            }
            if records.len() < size {
                break;
            }
            size = PAGE;
        }
        Ok(found)
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        let (columns, history, blocker): (Columns, Vec<Vec<u8>>, Option<String>) =
            self.0.commands.run(self.call(&GET, Some(mailbox)).arg(id)).await?;
        let Some(Whole { row, message, .. }) = wholes(columns).next().transpose()? else { return Ok(None) };
        let (due, finished) = match row.phase {
            Phase::Open => (row.time, None),
            Phase::Finished | Phase::Bodiless => (None, row.time),
            Phase::Discarded => return Ok(None),
        };
        let history = history.iter().map(|raw| moment(raw)).collect::<Result<_, _>>()?;
        Ok(Some(Record { message, progress: row.progress, created: row.created, due, finished, history, blocker }))
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        let records: Vec<Option<Vec<u8>>> = self.0.commands.run(self.call(&PEEK, Some(mailbox)).arg(ids)).await?;
        let entry = |record: &Option<Vec<u8>>| {
            let row = record.as_deref().map(Row::decode).transpose()?;
            Ok(row.filter(|row| row.phase == Phase::Open).map(Row::entry))
        };
        records.iter().map(entry).collect()
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        type Reply = (i64, BTreeMap<i64, u64>, Vec<(String, i64)>, Vec<Vec<u8>>, Vec<u64>);
        let (now, minutes, errors, blockers, followers): Reply =
            self.0.commands.run(self.call(&OVERVIEW, Some(mailbox)).arg(limit.min(MAX_OVERVIEW))).await?;
        let minute = |(minute, count): (&i64, &u64)| Ok((timestamp(minute.saturating_mul(MINUTE))?, *count));
        let blocked_key = |(record, followers): (&Vec<u8>, u64)| {
            let row = Row::decode(record)?;
            Ok(BlockedKey { key: row.key.unwrap_or_default(), blocker: row.id, followers })
        };
        Ok(Overview {
            throughput: minutes.range(now / MINUTE - 60..).map(minute).collect::<Result<_, Error>>()?,
            dead_errors: errors.into_iter().map(|(error, count)| (error, count.unsigned_abs())).collect(),
            blocked_keys: blockers.iter().zip(followers).map(blocked_key).collect::<Result<_, Error>>()?,
        })
    }
}

fn stats(figures: &[i64]) -> Result<Stats, Error> {
    let [waited, blocked_keys, counts @ ..] = figures else { return Err(damaged()) };
    let counts = State::ALL.into_iter().zip(counts.iter().map(|count| count.unsigned_abs()));
    Ok(Stats {
        counts: counts.filter(|(_, count)| *count > 0).collect(),
        oldest_waiting: u64::try_from(*waited).ok().map(Duration::from_micros),
        blocked_keys: blocked_keys.unsigned_abs(),
    })
}
