//! Applies the lifecycle's steps.

use super::closed::{self, Remains};
use super::insert::Inserter;
use super::rows::{self, Run};
use crate::clock::{self, Micros};
use crate::fault::Result;
use ackord_core::Progress;
use ackord_core::lifecycle::{Next, Step};
use ackord_core::store::{Change, Token};
use rusqlite::{Connection, params};
use std::collections::BTreeMap;
use std::time::Duration;

const HELD: &str = "SELECT seq, version, key FROM ackord_open NOT INDEXED WHERE seq BETWEEN ?2 AND ?3 AND mailbox = ?1";
const PROGRESS: &str = "
    UPDATE OR FAIL ackord_open
    SET state = ?2, attempts = ?3, error = ?4, detail = ?5,
        version = version + ?6, leased = leased AND NOT ?6, lease_end = iif(?6, NULL, lease_end),
        due = iif(?7, ?8, due)
    WHERE seq = ?1";
const LET_GO: &str = "UPDATE OR FAIL ackord_open SET key = NULL, blocked = 0 WHERE seq = ?1";
const CLOSE: &str = "DELETE FROM ackord_open WHERE seq BETWEEN ?1 AND ?2";
/// Writers take turns, so numbers are in the order of commits, and the lowest of a key always goes first.
const UNBLOCK: &str = "
    UPDATE OR FAIL ackord_open SET blocked = 0
    WHERE seq = (SELECT min(seq) FROM ackord_open INDEXED BY ackord_open_by_key WHERE mailbox = ?1 AND key = ?2)";
const HISTORY: &str =
    "INSERT OR FAIL INTO ackord_history (seq, at, state, attempts, error, detail) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";

pub(crate) fn settle(db: &Connection, mailbox: &str, changes: &[Change], now: Micros) -> Result<Vec<bool>> {
    let mut held = held(db, mailbox, changes)?;
    let mut applied = Vec::with_capacity(changes.len());
    let (mut finished, mut discarded, mut forgotten, mut freed) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for Change { token, step, follow_ups } in changes {
        let current = held.remove(token);
        applied.push(current.is_some());
        let Some(key) = current else { continue };
        if step.record {
            add_history(db, token.seq, &step.progress, now)?;
        }
        match step.next {
            Next::Finish => finished.push(token.seq),
            Next::Remember => discarded.push(token.seq),
            Next::Forget => forgotten.push(token.seq),
            Next::Keep | Next::After(_) | Next::AsBefore | Next::Never => update(db, token.seq, step, now)?,
        }
        let closes = matches!(step.next, Next::Finish | Next::Remember | Next::Forget);
        if let Some(key) = key.filter(|_| closes || !step.progress.holds_key()) {
            if !closes {
                db.prepare_cached(LET_GO)?.execute([token.seq])?;
            }
            freed.push(key);
        }
        for (mailbox, message) in follow_ups {
            Inserter::new(db, &mailbox.to_string(), now)?.add(message, Duration::ZERO)?;
        }
    }

    let mut close = db.prepare_cached(CLOSE)?;
    for Run { low, high } in rows::runs([&finished[..], &discarded, &forgotten].concat()) {
        close.execute([low, high])?;
    }
    closed::close(db, mailbox, finished, Remains::Whole, now)?;
    closed::close(db, mailbox, discarded, Remains::Id, now)?;
    rows::runs(forgotten).into_iter().try_for_each(|run| closed::erase(db, run))?;

    let mut unblock = db.prepare_cached(UNBLOCK)?;
    for key in &freed {
        unblock.execute([mailbox, key])?;
    }
    Ok(applied)
}

pub(super) fn add_history(db: &Connection, seq: i64, progress: &Progress, now: Micros) -> Result<()> {
    let Progress { state, attempts, error, detail } = progress;
    db.prepare_cached(HISTORY)?.execute(params![seq, now, state.as_str(), attempts, error, detail.encode()])?;
    Ok(())
}

/// The current token of each open message that `changes` name, and the key that it holds.
fn held(db: &Connection, mailbox: &str, changes: &[Change]) -> Result<BTreeMap<Token, Option<String>>> {
    let mut statement = db.prepare_cached(HELD)?;
    let mut held = BTreeMap::new();
    for Run { low, high } in rows::runs(changes.iter().map(|change| change.token.seq).collect()) {
        let mut found = statement.query(params![mailbox, low, high])?;
        while let Some(row) = found.next()? {
            held.insert(Token { seq: row.get(0)?, version: row.get(1)? }, row.get(2)?);
        }
    }
    Ok(held)
}

fn update(db: &Connection, seq: i64, step: &Step, now: Micros) -> Result<()> {
    let Progress { state, attempts, error, detail } = &step.progress;
    let ends_lease = step.next != Next::Keep;
    let (sets_due, due) = match step.next {
        Next::After(delay) => (true, Some(clock::after(now, delay))),
        next => (next == Next::Never, None),
    };
    let values = params![seq, state.as_str(), attempts, error, detail.encode(), ends_lease, sets_due, due];
    db.prepare_cached(PROGRESS)?.execute(values)?;
    Ok(())
}
