//! One mailbox: its rows, and the indexes that keep claims from looking at any that they cannot take.

use super::later;
use ackord_core::broker::Limit;
use ackord_core::lifecycle::{Next, Step};
use ackord_core::store::{Arrival, Claimed, Entry, Moment, Prune, Stored, Token};
use ackord_core::{Bytes, Message, Progress, Timestamp};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub(super) struct Row {
    pub token: Token,
    pub message: Message,
    pub has_body: bool,
    pub progress: Progress,
    pub history: Vec<Moment>,
    pub created: Timestamp,
    /// The end of its delay.
    pub first_due: Timestamp,
    pub due: Option<Timestamp>,
    /// The end of its lease, which may have passed.
    lease: Option<Timestamp>,
    pub closed: Option<Timestamp>,
    pub discarded: bool,
}

impl Row {
    pub fn entry(&self) -> Option<Entry> {
        let entry = || Entry { token: self.token, progress: self.progress.clone(), leased: self.lease.is_some() };
        self.closed.is_none().then(entry)
    }

    pub fn held_key(&self) -> Option<&String> {
        self.message.key.as_ref().filter(|_| self.closed.is_none() && self.progress.holds_key())
    }

    fn drop_body(&mut self) {
        (self.message.body, self.has_body) = (Bytes::new(), false);
    }
}

/// Numbers of rows, in the order of one of their times.
type Timeline = BTreeSet<(Timestamp, i64)>;

#[derive(Default)]
pub(super) struct Table {
    last_seq: i64,
    pub rows: BTreeMap<i64, Row>,
    ids: BTreeMap<String, i64>,
    /// The rows that hold each key. All but the first are blocked.
    pub holders: BTreeMap<String, BTreeSet<i64>>,
    /// Rows that are not blocked, by due time. A leased one joins when a claim finds that its lease has run out.
    ready: Timeline,
    leased: Timeline,
    /// Waiting rows that are not blocked.
    pub active: BTreeSet<i64>,
    closed: Timeline,
    closed_with_body: Timeline,
}

impl Table {
    pub fn find(&self, id: &str) -> Option<&Row> {
        self.rows.get(self.ids.get(id)?)
    }

    /// The row that goes first among those of `row`'s key, if that is another.
    pub fn blocker(&self, row: &Row) -> Option<&Row> {
        let first = self.holders.get(row.held_key()?)?.first()?;
        self.rows.get(first).filter(|_| *first != row.token.seq)
    }

    pub fn store(&mut self, arrival: Arrival, now: Timestamp, delay: Duration, lease: Option<Duration>) -> Stored {
        if let Some(held) = self.find(&arrival.message.id) {
            let closed = if held.discarded { Stored::Discarded } else { Stored::Finished };
            return held.entry().map_or(closed, Stored::Open);
        }
        self.last_seq += 1;
        let (seq, first_due) = (self.last_seq, later(now, delay));
        let mut row = Row {
            token: Token { seq, version: 0 },
            message: arrival.message,
            has_body: true,
            history: arrival.dead.iter().map(|progress| Moment { at: now, progress: progress.clone() }).collect(),
            created: now,
            first_due,
            due: arrival.dead.is_none().then_some(first_due),
            progress: arrival.dead.unwrap_or_default(),
            lease: None,
            closed: None,
            discarded: false,
        };
        if let Some(key) = row.held_key() {
            self.holders.entry(key.clone()).or_default().insert(seq);
        }
        if row.due.is_some() && self.blocker(&row).is_none() {
            row.lease = lease.map(|lease| later(now, lease));
        }
        self.ids.insert(row.message.id.clone(), seq);
        let entry = Entry { token: row.token, progress: row.progress.clone(), leased: row.lease.is_some() };
        self.put(row);
        Stored::New(entry)
    }

    pub fn claim(&mut self, limit: Limit, now: Timestamp, lease: Duration) -> Vec<Claimed> {
        while let Some(seq) = pop_if(&mut self.leased, |end| end <= now) {
            self.ready.extend(self.rows.get(&seq).and_then(|row| Some((row.due?, seq))));
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(mut row) = pop_if(&mut self.ready, |due| due <= now).and_then(|seq| self.take(seq)) {
            let abandoned = row.lease.replace(later(now, lease)).is_some();
            row.token.version += 1;
            bytes += row.message.body.len();
            let (message, progress) = (row.message.clone(), row.progress.clone());
            batch.push(Claimed { token: row.token, message, progress, abandoned, at: now, damage: None });
            self.put(row);
            if batch.len() >= limit.messages || bytes >= limit.bytes {
                break;
            }
        }
        batch
    }

    pub fn next_claimable(&self) -> Option<Timestamp> {
        self.ready.first().into_iter().chain(self.leased.first()).map(|(at, _)| *at).min()
    }

    pub fn renew(&mut self, token: Token, end: Timestamp) -> bool {
        let Some(mut row) = self.take_current(token) else { return false };
        row.lease = row.lease.and(Some(end));
        self.put(row);
        true
    }

    pub fn apply(&mut self, token: Token, step: &Step, now: Timestamp) -> bool {
        let Some(mut row) = self.take_current(token) else { return false };
        let key = row.held_key().cloned();
        row.progress = step.progress.clone();
        if step.record {
            row.history.push(Moment { at: now, progress: step.progress.clone() });
        }
        if step.next != Next::Keep {
            (row.lease, row.token.version) = (None, token.version + 1);
        }
        match step.next {
            Next::Keep | Next::AsBefore => {}
            Next::After(delay) => row.due = Some(later(now, delay)),
            Next::Never => row.due = None,
            Next::Finish | Next::Forget => (row.due, row.closed) = (None, Some(now)),
            Next::Remember => {
                (row.due, row.closed, row.discarded, row.history) = (None, Some(now), true, Vec::new());
                row.drop_body();
            }
        }
        if let Some(key) = key.filter(|_| row.held_key().is_none()) {
            self.release(&key, token.seq);
        }
        if step.next == Next::Forget {
            self.ids.remove(&row.message.id);
        } else {
            self.put(row);
        }
        true
    }

    pub fn prune(&mut self, what: Prune, before: Timestamp, limit: usize) -> usize {
        for count in 0..limit {
            let timeline = if what == Prune::Bodies { &mut self.closed_with_body } else { &mut self.closed };
            let Some(mut row) = pop_if(timeline, |closed| closed < before).and_then(|seq| self.take(seq)) else {
                return count;
            };
            if what == Prune::Bodies {
                row.drop_body();
                self.put(row);
            } else {
                self.ids.remove(&row.message.id);
            }
        }
        limit
    }

    /// Ends a row's hold on its key, and unblocks the next if that makes it the first.
    fn release(&mut self, key: &str, seq: i64) {
        let Some(holders) = self.holders.get_mut(key) else { return };
        holders.remove(&seq);
        match holders.first().copied() {
            None => drop(self.holders.remove(key)),
            Some(next) => self.take(next).into_iter().for_each(|row| self.put(row)),
        }
    }

    fn take_current(&mut self, token: Token) -> Option<Row> {
        self.rows.get(&token.seq).filter(|row| row.token == token && row.closed.is_none())?;
        self.take(token.seq)
    }

    /// Takes a row out of the table and its timelines, to be changed and [put](Self::put) back.
    fn take(&mut self, seq: i64) -> Option<Row> {
        let row = self.rows.remove(&seq)?;
        self.active.remove(&seq);
        for (timeline, time) in [
            (&mut self.ready, row.due),
            (&mut self.leased, row.lease),
            (&mut self.closed, row.closed),
            (&mut self.closed_with_body, row.closed),
        ] {
            if let Some(time) = time {
                timeline.remove(&(time, seq));
            }
        }
        Some(row)
    }

    fn put(&mut self, row: Row) {
        let seq = row.token.seq;
        if let Some(closed) = row.closed {
            self.closed.insert((closed, seq));
            self.closed_with_body.extend(row.has_body.then_some((closed, seq)));
        } else if self.blocker(&row).is_none() {
            self.active.extend(row.progress.state.is_waiting().then_some(seq));
            match row.lease {
                Some(end) => self.leased.extend([(end, seq)]),
                None => self.ready.extend(row.due.map(|due| (due, seq))),
            }
        }
        self.rows.insert(seq, row);
    }
}

fn pop_if(timeline: &mut Timeline, has_come: impl Fn(Timestamp) -> bool) -> Option<i64> {
    timeline.first().filter(|(time, _)| has_come(*time))?;
    timeline.pop_first().map(|(_, seq)| seq)
}
