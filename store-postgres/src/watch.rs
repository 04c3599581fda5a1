//! What this process knows of each mailbox: when to wake its workers, and where its open messages start.

use crate::call::{Arg, Call, Columns};
use crate::database::Database;
use ackord_core::store::Change;
use ackord_core::{Error, Mailbox};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;

const WATCH: &str = "SELECT * FROM ackord.watch($1, $2, 'epoch'::timestamptz + ackord.micros($3))";
/// The poll behind notifications. It also renews the request for them, which lasts at least twice as long.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// When notifications cannot be relied on, polls slow down from the first of these to the second.
const QUICK_POLLS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(250));
/// Up to this much `waste` in `ackord.front`, every search starts at the very beginning.
const TOLERABLE_WASTE: u64 = 5000;
/// About twenty times what a unit of waste takes, so full searches get a twentieth of the time.
const REST_PER_WASTE: Duration = Duration::from_micros(4);
const LONGEST_REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Watches {
    by_mailbox: Mutex<HashMap<String, Arc<Watch>>>,
    /// Whether notifications reach this process.
    hearing: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Watch {
    pub mailbox: String,
    bell: Notify,
    /// Where searches may start, in microseconds since 1970, and until when.
    hint: Mutex<Option<(i64, Instant)>>,
    /// Claims in a row that found nothing although work was in sight.
    misses: AtomicU32,
}

impl Watches {
    pub fn of(&self, mailbox: &Mailbox) -> Arc<Watch> {
        let new = |mailbox: &String| Arc::new(Watch { mailbox: mailbox.clone(), ..Watch::default() });
        self.by_mailbox.lock().entry(mailbox.to_string()).or_insert_with_key(new).clone()
    }

    pub fn ring(&self, mailbox: &Mailbox) {
        self.ring_named(&mailbox.to_string());
    }

    pub fn ring_named(&self, mailbox: &str) {
        if let Some(watch) = self.by_mailbox.lock().get(mailbox) {
            watch.bell.notify_waiters();
        }
    }

    /// Wakes the workers that committed `changes` may have given work to.
    pub fn ring_after(&self, mailbox: &Mailbox, stirred: bool, changes: &[Change]) {
        let recipients = changes.iter().flat_map(|change| &change.follow_ups).map(|(recipient, _)| recipient);
        let mut mailboxes: Vec<_> = recipients.chain(stirred.then_some(mailbox)).collect();
        mailboxes.dedup();
        mailboxes.into_iter().for_each(|mailbox| self.ring(mailbox));
    }

    pub fn set_hearing(&self, hearing: bool) {
        self.hearing.store(hearing, Relaxed);
    }

    pub async fn wait(&self, database: &Database, mailbox: &Mailbox) -> Result<(), Error> {
        let watch = self.of(mailbox);
        let mut rung = std::pin::pin!(watch.bell.notified());
        // Work that another transaction has locked looks ready, and must not make a worker spin.
        if let misses @ 2.. = watch.misses.load(Relaxed) {
            sleep(QUICK_POLLS.0 * misses.min(100)).await;
        }
        let start = Instant::now();
        // A relay that is keeping up finds more within a moment, so it costs the application no NOTIFY.
        let mut looks_before_sleep = if *mailbox == Mailbox::Outbox { 2_u8 } else { 0 };
        loop {
            let hint = watch.hint();
            let asleep = looks_before_sleep == 0 && self.hearing.load(Relaxed);
            looks_before_sleep = looks_before_sleep.saturating_sub(1);
            let args = [Arg::text(&watch.mailbox), Arg::Bool(asleep), Arg::Int(hint)];
            let row = database.one(Call::new(WATCH, args)).await?;
            watch.learn(hint, &row)?;
            let pause = match row.at::<Option<i64>>(2)? {
                Some(..=0) => return Ok(()),
                Some(micros) => Duration::from_micros(micros.unsigned_abs()),
                None => Duration::MAX,
            };
            watch.misses.store(0, Relaxed);
            let poll = if row.at(3)? { SLOW_POLL } else { (start.elapsed() / 4).clamp(QUICK_POLLS.0, QUICK_POLLS.1) };
            // What a hint has hidden must not wait for the slow poll.
            let poll = if hint.is_some() { poll.min(watch.hint_left()) } else { poll };
            if timeout(pause.min(poll), &mut rung).await.is_ok() {
                return Ok(());
            }
        }
    }
}

impl Watch {
    /// Where a search may start, to skip finished messages that vacuum has not yet removed. A message can still
    /// appear before that place, when a long transaction commits, so a hint runs out and a full search follows.
    pub fn hint(&self) -> Option<i64> {
        self.hint.lock().filter(|(_, until)| Instant::now() < *until).map(|(front, _)| front)
    }

    fn hint_left(&self) -> Duration {
        self.hint.lock().map_or(Duration::ZERO, |(_, until)| until.saturating_duration_since(Instant::now()))
    }

    /// Takes in the `front` and `waste` that a search from `hint` returned as its first two columns.
    pub fn learn(&self, hint: Option<i64>, row: &Row) -> Result<(), Error> {
        let (front, waste) = (row.time(0)?.as_microsecond(), row.count(1)?);
        let rest = REST_PER_WASTE.saturating_mul(waste.try_into().unwrap_or(u32::MAX)).min(LONGEST_REST);
        let mut known = self.hint.lock();
        *known = match hint {
            Some(_) => known.map(|(_, until)| (front, until)),
            None => (waste > TOLERABLE_WASTE).then(|| (front, Instant::now() + rest)),
        };
        Ok(())
    }

    /// Makes the next search a full one.
    pub fn forget_hint(&self) {
        *self.hint.lock() = None;
    }

    pub fn count_claim(&self, messages: usize) {
        let misses = if messages == 0 { self.misses.load(Relaxed).saturating_add(1) } else { 0 };
        self.misses.store(misses, Relaxed);
    }
}
