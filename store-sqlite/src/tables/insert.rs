//! Adds messages to a mailbox.

use super::closed::{self, Remains};
use super::{record, rows, settle};
use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::store::{Arrival, Entry, Stored, Token};
use ackord_core::{Error, Message, Progress};
use rusqlite::{CachedStatement, Connection, params};
use std::time::Duration;

/// `OR FAIL` spares SQLite a journal for each statement. The caller rolls back after any error.
const MESSAGE: &str = "
    INSERT OR FAIL INTO ackord_messages (seq, mailbox, id, topic, key, created, envelope, body)
    VALUES (
        max(coalesce((SELECT max(seq) FROM ackord_messages), 0), (SELECT retired FROM ackord_store)) + 1,
        ?1, ?2, ?3, ?4, ?5, ?6, ?7
    )
    ON CONFLICT (mailbox, id) DO NOTHING";
const OPEN: &str = "
    INSERT OR FAIL INTO ackord_open
        (seq, mailbox, key, blocked, since, due, leased, lease_end, version, state, attempts, error, detail)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?7, ?9, ?10, ?11, ?12)";
const KEY_IS_HELD: &str = "SELECT 1 FROM ackord_open INDEXED BY ackord_open_by_key WHERE mailbox = ?1 AND key = ?2";
const HELD: &str = "
    SELECT id, topic, key, envelope, body, body IS NOT NULL
    FROM ackord_messages INDEXED BY ackord_messages_by_id WHERE mailbox = ?1 AND id = ?2";

pub(crate) struct Inserter<'a> {
    db: &'a Connection,
    mailbox: &'a str,
    now: Micros,
    message: CachedStatement<'a>,
    open: CachedStatement<'a>,
}

impl<'a> Inserter<'a> {
    pub fn new(db: &'a Connection, mailbox: &'a str, now: Micros) -> Result<Self> {
        Ok(Self { db, mailbox, now, message: db.prepare_cached(MESSAGE)?, open: db.prepare_cached(OPEN)? })
    }

    /// Adds a message that is due after its delay, unless it repeats the one that has its id.
    pub fn enqueue(&mut self, message: &Message) -> Result<()> {
        if self.add(message, message.delay.unwrap_or_default())? {
            return Ok(());
        }
        let (held, has_body) = (self.db.prepare_cached(HELD)?)
            .query_row([self.mailbox, &message.id], |row| Ok((rows::message(row, 0)?.0, row.get(5)?)))?;
        if message.repeats(&held, has_body) { Ok(()) } else { Err(Error::Conflict { id: message.id.clone() }.into()) }
    }

    /// Adds a message if its id is new, and says whether it was.
    pub fn add(&mut self, message: &Message, delay: Duration) -> Result<bool> {
        let Some(seq) = self.content(message, Some(&message.body))? else { return Ok(false) };
        self.open(seq, message, Progress::default(), Some(clock::after(self.now, delay)), None)?;
        Ok(true)
    }

    pub fn receive(&mut self, Arrival { message, dead }: &Arrival, lease: Option<Duration>) -> Result<Stored> {
        let Some(seq) = self.content(message, Some(&message.body))? else {
            return Ok(record::find(self.db, self.mailbox, &message.id)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?);
        };
        Ok(Stored::New(match dead {
            None => self.open(seq, message, Progress::default(), Some(self.now), lease)?,
            Some(progress) => {
                settle::add_history(self.db, seq, progress, self.now)?;
                self.open(seq, message, progress.clone(), None, None)?
            }
        }))
    }

    /// Keeps an id as a finished message with no content, and says whether it was new.
    pub fn remember(&mut self, id: &str) -> Result<bool> {
        let Some(seq) = self.content(&Message::with_id(id, "", ""), None)? else { return Ok(false) };
        closed::close(self.db, self.mailbox, vec![seq], Remains::Bodiless, self.now)?;
        Ok(true)
    }

    /// Returns the new number, or `None` if the id is taken.
    fn content(&mut self, message: &Message, body: Option<&[u8]>) -> Result<Option<i64>> {
        let Message { id, topic, key, .. } = message;
        let added = self.message.execute(params![self.mailbox, id, topic, key, self.now, message.envelope(), body])?;
        Ok((added > 0).then(|| self.db.last_insert_rowid()))
    }

    fn open(
        &mut self,
        seq: i64,
        message: &Message,
        progress: Progress,
        due: Option<Micros>,
        lease: Option<Duration>,
    ) -> Result<Entry> {
        let key = message.key.as_deref().filter(|_| progress.holds_key());
        let blocked = match key {
            Some(key) => self.db.prepare_cached(KEY_IS_HELD)?.exists([self.mailbox, key])?,
            None => false,
        };
        let lease_end = lease.filter(|_| !blocked).map(|lease| clock::after(self.now, lease));
        let leased = lease_end.is_some();
        let since = due.unwrap_or(self.now);
        let Progress { state, attempts, error, detail } = &progress;
        let (mailbox, state, detail) = (self.mailbox, state.as_str(), detail.encode());
        self.open.execute(params![
            seq, mailbox, key, blocked, since, due, leased, lease_end, state, attempts, error, detail
        ])?;
        Ok(Entry { token: Token { seq, version: leased.into() }, progress, leased })
    }
}
