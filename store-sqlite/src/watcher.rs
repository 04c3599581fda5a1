//! Wakes workers when there is something to claim.
//!
//! SQLite tells nobody of a commit. One thread polls `PRAGMA data_version`, which reads only shared memory, and only
//! while someone waits.

use crate::clock::{self, Micros};
use crate::fault::Result;
use crate::tables::claim;
use ackord_core::{Error, Mailbox};
use rusqlite::Connection;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// The time between polls while the file is changing, and for [`ALERT_FOR`] after.
const ALERT: Duration = Duration::from_millis(1);
const ALERT_FOR: Duration = Duration::from_millis(50);
/// The time between polls of a quiet file.
const DROWSY: Duration = Duration::from_millis(8);

/// The thread ends when this is dropped.
pub(crate) struct Watcher {
    requests: mpsc::Sender<Request>,
    drowsy: Arc<AtomicBool>,
}

enum Request {
    Wait(Waiter),
    Hurry,
}

struct Waiter {
    mailbox: String,
    /// When a claim will find something, as of the last version of the file, once that has been read.
    next: Option<Option<Micros>>,
    wake: oneshot::Sender<std::result::Result<(), Error>>,
}

impl Watcher {
    pub fn start(db: Connection) -> std::result::Result<Self, Error> {
        let (requests, inbox) = mpsc::channel();
        let drowsy = Arc::new(AtomicBool::new(false));
        let flag = drowsy.clone();
        crate::runner::spawn("ackord-watcher", move || watch(&db, &inbox, &flag))?;
        Ok(Self { requests, drowsy })
    }

    pub async fn wait(&self, mailbox: &Mailbox) -> std::result::Result<(), Error> {
        let (wake, woken) = oneshot::channel();
        // If the thread is gone, `wake` is dropped here, and that is reported below.
        self.requests.send(Request::Wait(Waiter { mailbox: mailbox.to_string(), next: None, wake })).ok();
        woken.await.unwrap_or_else(|_| Err(Error::unavailable("the thread that watches the SQLite file has ended")))
    }

    /// Says that a commit has just happened, or is about to.
    pub fn hurry(&self) {
        if self.drowsy.swap(false, Relaxed) {
            self.requests.send(Request::Hurry).ok();
        }
    }
}

fn watch(db: &Connection, requests: &mpsc::Receiver<Request>, drowsy: &AtomicBool) {
    let mut waiters = Vec::new();
    let mut version = None;
    let mut stirred = Instant::now();
    loop {
        let quiet = stirred.elapsed() > ALERT_FOR;
        drowsy.store(quiet && !waiters.is_empty(), Relaxed);
        let request = if waiters.is_empty() {
            requests.recv().map_err(RecvTimeoutError::from)
        } else {
            requests.recv_timeout(if quiet { DROWSY } else { ALERT })
        };
        if matches!(request, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
        for request in request.into_iter().chain(requests.try_iter()) {
            match request {
                Request::Wait(waiter) => waiters.push(waiter),
                Request::Hurry => stirred = Instant::now(),
            }
        }
        waiters.retain(|waiter| !waiter.wake.is_closed());
        match refresh(db, &mut version, &mut waiters) {
            Ok(true) => stirred = Instant::now(),
            Ok(false) => {}
            Err(fault) => {
                for waiter in waiters.drain(..) {
                    waiter.wake.send(Err(Error::unavailable(fault.0.to_string()))).ok();
                }
            }
        }
        let now = clock::now();
        for waiter in waiters.extract_if(.., |waiter| waiter.next.flatten().is_some_and(|next| next <= now)) {
            waiter.wake.send(Ok(())).ok();
        }
    }
}

/// Brings each waiter's `next` up to date, and says whether the file had changed.
fn refresh(db: &Connection, version: &mut Option<i64>, waiters: &mut [Waiter]) -> Result<bool> {
    let current: i64 = db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
    let changed = version.replace(current) != Some(current);
    for waiter in waiters.iter_mut().filter(|waiter| changed || waiter.next.is_none()) {
        waiter.next = Some(claim::next_time(db, &waiter.mailbox)?);
    }
    Ok(changed)
}
