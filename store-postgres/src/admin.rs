use crate::PostgresStore;
use crate::call::{Arg, Call, Columns};
use ackord_core::store::{Admin, BlockedKey, Entry, Filter, Moment, Overview, Record, Stats, Summary, Token};
use ackord_core::{Error, Mailbox, Progress, State, async_trait};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};
use tokio_postgres::Row;

const STATS: &str = include_str!("../sql/admin/stats.sql");
const BUSY: &str = "SELECT ackord.busy($1)";
const LIST_OPEN: &str = concat!(include_str!("../sql/admin/from_open.sql"), include_str!("../sql/admin/list.sql"));
const LIST_FAILED: &str = concat!(include_str!("../sql/admin/from_failed.sql"), include_str!("../sql/admin/list.sql"));
const LIST_ALL: &str = concat!(include_str!("../sql/admin/from_all.sql"), include_str!("../sql/admin/list.sql"));
/// A list then stops at its limit, where stale statistics would have it read and sort a whole mailbox.
const IN_INDEX_ORDER: &str = "SET LOCAL enable_sort = off; SET LOCAL plan_cache_mode = force_custom_plan";
const GET: &str = include_str!("../sql/admin/get.sql");
const PEEK: &str = "SELECT * FROM ackord.peek($1, $2)";
const THROUGHPUT: &str = "
    SELECT date_trunc('minute', at, 'UTC'), sum(count)::bigint FROM ackord.closed
    WHERE box = ackord.box($1) AND stripped IN (false, true) AND at > now() - interval '1 hour' AND NOT discarded
    GROUP BY 1";
const DEAD_ERRORS: &str = r#"
    SELECT coalesce(error, '') COLLATE "C", count(*) FROM ackord.work
    WHERE box = (SELECT ackord.box($1)) AND state = 'dead' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT $2"#;
const BLOCKED_KEYS: &str = "
    SELECT key, (SELECT id FROM ackord.messages WHERE seq = blocked.seq), followers FROM ackord.blocked_keys() blocked
    WHERE box = (SELECT ackord.box($1)) ORDER BY seq LIMIT $2";

#[async_trait]
impl Admin for PostgresStore {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        let mut all = BTreeMap::<Mailbox, Stats>::new();
        for row in self.inner.database.run(Call::new(STATS, [])).await? {
            // A later release may have kinds of mailbox that this one does not know.
            let Ok(mailbox) = row.at::<&str>(0)?.parse() else { continue };
            let stats = all.entry(mailbox).or_default();
            if let count @ 1.. = row.count(2)? {
                stats.counts.insert(row.at::<&str>(1)?.parse()?, count);
            }
            let age = row.at::<Option<i64>>(3)?.map(|micros| Duration::from_micros(micros.max(0).unsigned_abs()));
            stats.oldest_waiting = stats.oldest_waiting.max(age);
            stats.blocked_keys = row.count(4)?;
        }
        Ok(all)
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        self.inner.database.one(Call::new(BUSY, [Arg::mailbox(mailbox)])).await?.at(0)
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let texts = [&filter.topic, &filter.key, &filter.error].map(Option::as_deref);
        if texts.into_iter().flatten().any(has_nul) {
            return Ok(Vec::new());
        }
        let args = [Arg::mailbox(mailbox), Arg::optional(filter.state.map(|state| state.as_str()))]
            .into_iter()
            .chain(texts.map(Arg::optional))
            .chain([Arg::span(filter.older_than), Arg::span(filter.newer_than), Arg::Int(filter.after)])
            .chain([Arg::Bool(filter.newest_first), Arg::count(filter.limit)]);
        let summary = |row: &Row| {
            let (seq, id, topic, key, created) = (row.at(0)?, row.at(1)?, row.at(2)?, row.at(3)?, row.time(4)?);
            Ok(Summary { seq, id, topic, key, created, progress: row.progress(5, Progress::first_try)? })
        };
        let sql = match filter.state {
            Some(state) if state != State::Confirmed => LIST_OPEN,
            _ if filter.error.is_some() => LIST_FAILED,
            _ => LIST_ALL,
        };
        let session = self.inner.database.begin().await?;
        session.script(IN_INDEX_ORDER).await?;
        let rows = session.run(Call::new(sql, args)).await?;
        session.end("COMMIT").await?;
        rows.iter().map(summary).collect()
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        if has_nul(id) {
            return Ok(None);
        }
        let rows = self.inner.database.run(Call::new(GET, [Arg::mailbox(mailbox), Arg::text(id)])).await?;
        rows.first().map(record).transpose()
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        let ids = Arg::optionals(ids.iter().map(|id| (!has_nul(id)).then_some(*id)));
        let entry = |row: &Row| {
            let Some(seq) = row.at(0)? else { return Ok(None) };
            let token = Token { seq, version: row.at(1)? };
            Ok(Some(Entry { token, leased: row.at(2)?, progress: row.progress(3, Progress::default)? }))
        };
        self.inner.database.run(Call::new(PEEK, [Arg::mailbox(mailbox), ids])).await?.iter().map(entry).collect()
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        let database = &self.inner.database;
        let limited = |sql| database.run(Call::new(sql, [Arg::mailbox(mailbox), Arg::count(limit)]));
        let mut overview = Overview::default();
        for row in database.run(Call::new(THROUGHPUT, [Arg::mailbox(mailbox)])).await? {
            overview.throughput.insert(row.time(0)?, row.count(1)?);
        }
        for row in limited(DEAD_ERRORS).await? {
            overview.dead_errors.push((row.at(0)?, row.count(1)?));
        }
        for row in limited(BLOCKED_KEYS).await? {
            overview.blocked_keys.push(BlockedKey { key: row.at(0)?, blocker: row.at(1)?, followers: row.count(2)? });
        }
        Ok(overview)
    }
}

/// No stored text has one, and PostgreSQL would refuse even to compare with it.
fn has_nul(text: &str) -> bool {
    text.contains('\0')
}

fn record(row: &Row) -> Result<Record, Error> {
    let mut history = Vec::new();
    for (at, progress) in row.array::<SystemTime>(13)?.into_iter().zip(row.progresses(14)?) {
        history.push(Moment { at: at.try_into().unwrap_or_default(), progress });
    }
    let mut progress = row.progress(9, Progress::first_try)?;
    let finished = row.optional_time(7)?;
    if let (Some(_), Some(last)) = (finished, history.last()) {
        progress = last.progress.clone();
    }
    let (created, due, blocker) = (row.time(5)?, row.optional_time(6)?, row.at(8)?);
    Ok(Record { message: row.message()?.0, progress, created, due, finished, history, blocker })
}
