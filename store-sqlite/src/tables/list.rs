//! Lists messages, by merging the few index ranges that can hold a match.

use super::rows::{self, Run};
use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::State;
use ackord_core::store::{Filter, Summary};
use rusqlite::{Connection, ToSql, named_params};

/// One way to reach messages (`m`) with their progress (`p`), in the order of their numbers.
struct Source {
    from: &'static str,
    /// What the filter's fields do not already say.
    condition: &'static str,
    order: &'static [&'static str],
}

macro_rules! with_last_history {
    ($from:literal) => {
        concat!(
            $from,
            " LEFT JOIN ackord_history p NOT INDEXED ON p.entry = ",
            "(SELECT max(entry) FROM ackord_history INDEXED BY ackord_history_by_message WHERE seq = m.seq)"
        )
    };
}

const OPEN: Source = Source {
    from: "ackord_open p INDEXED BY ackord_open_by_state CROSS JOIN ackord_messages m NOT INDEXED ON m.seq = p.seq",
    condition: "p.mailbox = :mailbox AND p.state = :only AND p.blocked = :blocked AND p.seq BETWEEN :low AND :high",
    order: &["p.seq"],
};
const FINISHED: Source = Source {
    from: with_last_history!(
        "ackord_closed c CROSS JOIN ackord_messages m NOT INDEXED
         ON m.seq BETWEEN max(c.low, :low) AND min(c.high, :high)"
    ),
    condition: "c.mailbox = :mailbox AND c.low BETWEEN :low - :run AND :high AND c.remains != 'id'",
    order: &["c.low", "m.seq"],
};
const OPEN_OF_KEY: Source = Source {
    from: "ackord_messages m INDEXED BY ackord_messages_by_key CROSS JOIN ackord_open p NOT INDEXED ON p.seq = m.seq",
    condition: "m.mailbox = :mailbox AND m.key = :key AND m.seq BETWEEN :low AND :high",
    order: &["m.seq"],
};
const FINISHED_OF_KEY: Source = Source {
    from: with_last_history!("ackord_messages m INDEXED BY ackord_messages_by_key"),
    condition: "m.mailbox = :mailbox AND m.key = :key AND m.seq BETWEEN :low AND :high
        AND NOT m.discarded AND NOT EXISTS (SELECT 1 FROM ackord_open WHERE seq = m.seq)",
    order: &["m.seq"],
};
const COLUMNS: &str = "m.seq, m.id, m.topic, m.key, m.created, p.state, p.attempts, p.error, p.detail";
const FILTER: &str = "
    (:state IS NULL OR coalesce(p.state, 'confirmed') = :state)
    AND (:topic IS NULL OR m.topic = :topic)
    AND (:error IS NULL OR instr(p.error, :error))
    AND (:stored_by IS NULL OR m.created <= :stored_by)
    AND (:stored_after IS NULL OR m.created > :stored_after)";

pub(crate) fn list(db: &Connection, mailbox: &str, filter: &Filter, now: Micros) -> Result<Vec<Summary>> {
    let search = Search { db, mailbox, filter, now };
    let may_be = |state| filter.state.is_none_or(|wanted| wanted == state);
    let mut found = Vec::new();
    if let Some(key) = &filter.key {
        search.add(&mut found, &OPEN_OF_KEY, named_params! { ":key": key })?;
        if may_be(State::Confirmed) {
            search.add(&mut found, &FINISHED_OF_KEY, named_params! { ":key": key })?;
        }
        return Ok(found);
    }
    for state in State::ALL.into_iter().filter(|&state| may_be(state)) {
        for blocked in [false, true] {
            search.add(&mut found, &OPEN, named_params! { ":only": state.as_str(), ":blocked": blocked })?;
        }
    }
    if may_be(State::Confirmed) {
        search.add(&mut found, &FINISHED, named_params! { ":run": Run::MAX })?;
    }
    Ok(found)
}

struct Search<'a> {
    db: &'a Connection,
    mailbox: &'a str,
    filter: &'a Filter,
    now: Micros,
}

impl Search<'_> {
    /// Merges the matches of `source` into `found`, which stays in order and within the limit.
    fn add(&self, found: &mut Vec<Summary>, source: &Source, own: &[(&str, &dyn ToSql)]) -> Result<()> {
        let Self { db, mailbox, filter, now } = *self;
        let (direction, low, high) = match (filter.newest_first, filter.after) {
            (false, after) => ("ASC", after.map_or(0, |seq| seq.saturating_add(1)), i64::MAX),
            (true, after) => ("DESC", 0, after.map_or(i64::MAX, |seq| seq.saturating_sub(1))),
        };
        let Source { from, condition, order } = source;
        let order = order.iter().map(|column| format!("{column} {direction}")).collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT {COLUMNS} FROM {from} WHERE {condition} AND {FILTER} ORDER BY {order}");
        let shared = named_params! {
            ":mailbox": mailbox,
            ":low": low,
            ":high": high,
            ":state": filter.state.map(State::as_str),
            ":topic": filter.topic,
            ":error": filter.error,
            ":stored_by": filter.older_than.map(|age| clock::before(now, age)),
            ":stored_after": filter.newer_than.map(|age| clock::before(now, age)),
        };
        let mut statement = db.prepare_cached(&sql)?;
        let matches = statement.query_map(&[shared, own].concat()[..], |row| {
            Ok(Summary {
                seq: row.get(0)?,
                id: row.get(1)?,
                topic: row.get(2)?,
                key: row.get(3)?,
                created: clock::timestamp(row.get(4)?),
                progress: rows::progress(row, 5)?,
            })
        })?;
        for summary in matches.take(filter.limit) {
            found.push(summary?);
        }
        found.sort_by_key(|summary| if filter.newest_first { -summary.seq } else { summary.seq });
        found.truncate(filter.limit);
        Ok(())
    }
}
