//! Whether a publishing connection is working, blocked or dead.

use crate::ledger::Ending;
use crate::{Connection, Ledger};
use ackord_core::broker::Link;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// How often a call that is waiting looks at the connection.
const TICK: Duration = Duration::from_millis(200);
/// How long confirms may pause before the connection is probed, and the least time between two probes.
const PROBE_AFTER: Duration = Duration::from_secs(2);
/// How long a probe may go unanswered before the connection counts as blocked.
const BLOCKED_AFTER: Duration = Duration::from_secs(1);
/// The slowest network, in bytes a second, on which a large batch still meets its deadline.
const SLOWEST_RATE: usize = 256 * 1024;

/// A connection, with what its calls have learnt about it.
///
/// Under an alarm RabbitMQ stops reading from a publisher, and not every client is told. A new connection would be
/// blocked too, so this one is kept, and counts as blocked for as long as a probe on it goes unanswered. If the broker
/// is really gone, the missing heartbeats close it.
pub(crate) struct Vitals<C> {
    pub(crate) connection: Arc<C>,
    /// How long a call waits for its next confirm: longer than the heartbeats take to notice a silent broker.
    pub(crate) patience: Duration,
    closed: OnceLock<String>,
    probe: Mutex<Option<Probe>>,
    bytes_in_flight: AtomicUsize,
}

struct Probe {
    sent: Instant,
    /// Empty once the answer has been collected. Dropping it ends the task.
    task: JoinSet<()>,
}

impl Probe {
    fn is_unanswered(&mut self) -> bool {
        self.task.try_join_next();
        !self.task.is_empty()
    }
}

struct InFlight<'a>(&'a AtomicUsize, usize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl<C: Connection> Vitals<C> {
    pub(crate) fn new(connection: C, heartbeat: Duration) -> Self {
        Self {
            connection: Arc::new(connection),
            patience: heartbeat * 3,
            closed: OnceLock::new(),
            probe: Mutex::new(None),
            bytes_in_flight: AtomicUsize::new(0),
        }
    }

    pub(crate) fn link(&self) -> Link {
        let link = self.closed.get().cloned().map_or_else(|| self.connection.link(), Link::Closed);
        let is_overdue = |probe: &mut Probe| probe.is_unanswered() && probe.sent.elapsed() > BLOCKED_AFTER;
        match link {
            Link::Open if self.probe.lock().as_mut().is_some_and(is_overdue) => {
                Link::Blocked("confirms have stopped: perhaps RabbitMQ has a memory or disk alarm".into())
            }
            link => link,
        }
    }

    /// Takes the connection out of use. Calls that are under way end at their next look.
    pub(crate) fn close(&self, reason: String) {
        self.closed.get_or_init(|| reason);
    }

    /// Waits while the connection is blocked. It fails with the reason if the connection is closed.
    pub(crate) async fn unblocked(&self) -> Result<(), String> {
        loop {
            match self.link() {
                Link::Open => return Ok(()),
                Link::Blocked(_) => sleep(TICK).await,
                Link::Closed(reason) => return Err(reason),
            }
        }
    }

    /// Watches a call that sends this many bytes. It returns only to give the call up.
    pub(crate) async fn watch(&self, ledger: &Ledger, bytes: usize) -> Ending {
        let mut most_in_flight = self.bytes_in_flight.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let _in_flight = InFlight(&self.bytes_in_flight, bytes);
        let (mut unanswered, mut last_confirm) = (ledger.unanswered(), Instant::now());
        loop {
            sleep(TICK).await;
            if ledger.unanswered() < unanswered {
                (unanswered, last_confirm) = (ledger.unanswered(), Instant::now());
            }
            // All calls share one socket, so each may have to wait for the bytes of the others.
            most_in_flight = most_in_flight.max(self.bytes_in_flight.load(Ordering::Relaxed));
            let deadline = self.patience + Duration::from_secs((most_in_flight / SLOWEST_RATE) as u64);
            let silence = last_confirm.elapsed();
            match self.link() {
                Link::Closed(reason) if silence > PROBE_AFTER => return Ending::Stalled(reason),
                Link::Closed(reason) => return Ending::Abandoned(reason),
                Link::Blocked(reason) if silence > deadline => return Ending::Stalled(reason),
                Link::Open if silence > deadline => {
                    let reason = format!("RabbitMQ sent no confirm for {} s", deadline.as_secs());
                    self.close(reason.clone());
                    self.connection.abort();
                    return Ending::Stalled(reason);
                }
                Link::Open if silence > PROBE_AFTER => self.probe(),
                _ => {}
            }
        }
    }

    fn probe(&self) {
        let mut probe = self.probe.lock();
        if probe.as_mut().is_none_or(|last| !last.is_unanswered() && last.sent.elapsed() > PROBE_AFTER) {
            let connection = self.connection.clone();
            let mut task = JoinSet::new();
            task.spawn(async move { drop(connection.channel().await) });
            *probe = Some(Probe { sent: Instant::now(), task });
        }
    }
}
