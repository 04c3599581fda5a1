//! Looks up one message by its id.

use super::rows;
use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::Progress;
use ackord_core::store::{Entry, Moment, Record, Stored, Token};
use rusqlite::{Connection, OptionalExtension};

const FIND: &str = "
    SELECT o.seq, o.version, o.leased, o.state, o.attempts, o.error, o.detail, m.discarded
    FROM ackord_messages m INDEXED BY ackord_messages_by_id LEFT JOIN ackord_open o NOT INDEXED ON o.seq = m.seq
    WHERE m.mailbox = ?1 AND m.id = ?2";
const GET: &str = "
    SELECT m.seq, m.created, o.due,
           iif(o.seq IS NULL, (
               SELECT at FROM ackord_closed WHERE mailbox = ?1 AND low <= m.seq ORDER BY low DESC LIMIT 1
           ), NULL),
           iif(o.blocked, (
               SELECT id FROM ackord_messages WHERE seq = (
                   SELECT min(seq) FROM ackord_open INDEXED BY ackord_open_by_key WHERE mailbox = ?1 AND key = o.key
               )
           ), NULL),
           o.state, o.attempts, o.error, o.detail, m.id, m.topic, m.key, m.envelope, m.body
    FROM ackord_messages m INDEXED BY ackord_messages_by_id LEFT JOIN ackord_open o NOT INDEXED ON o.seq = m.seq
    WHERE m.mailbox = ?1 AND m.id = ?2 AND NOT m.discarded";
const HISTORY: &str = "
    SELECT at, state, attempts, error, detail FROM ackord_history INDEXED BY ackord_history_by_message
    WHERE seq = ?1 ORDER BY entry";

/// What the mailbox holds under `id`. It is never [`Stored::New`].
pub(super) fn find(db: &Connection, mailbox: &str, id: &str) -> Result<Option<Stored>> {
    let found = db.prepare_cached(FIND)?.query_row([mailbox, id], |row| {
        Ok(match row.get(0)? {
            Some(seq) => Stored::Open(Entry {
                token: Token { seq, version: row.get(1)? },
                leased: row.get(2)?,
                progress: rows::progress(row, 3)?,
            }),
            None if row.get(7)? => Stored::Discarded,
            None => Stored::Finished,
        })
    });
    Ok(found.optional()?)
}

pub(crate) fn peek(db: &Connection, mailbox: &str, id: &str) -> Result<Option<Entry>> {
    Ok(if let Some(Stored::Open(entry)) = find(db, mailbox, id)? { Some(entry) } else { None })
}

pub(crate) fn get(db: &Connection, mailbox: &str, id: &str) -> Result<Option<Record>> {
    let found = db.prepare_cached(GET)?.query_row([mailbox, id], |row| {
        let history = history(db, row.get(0)?)?;
        let time = |column| row.get::<_, Option<Micros>>(column).map(|time| time.map(clock::timestamp));
        let finished = time(3)?;
        let progress = match finished {
            Some(_) => history.last().map_or_else(Progress::first_try, |moment| moment.progress.clone()),
            None => rows::progress(row, 5)?,
        };
        let (message, created) = (rows::message(row, 9)?.0, clock::timestamp(row.get(1)?));
        Ok(Record { message, progress, created, due: time(2)?, finished, history, blocker: row.get(4)? })
    });
    Ok(found.optional()?)
}

fn history(db: &Connection, seq: i64) -> rusqlite::Result<Vec<Moment>> {
    (db.prepare_cached(HISTORY)?)
        .query_map([seq], |row| Ok(Moment { at: clock::timestamp(row.get(0)?), progress: rows::progress(row, 1)? }))?
        .collect()
}
