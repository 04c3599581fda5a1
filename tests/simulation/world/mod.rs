//! All that surrounds the engine: hosts that crash and pause, stores and a broker that misbehave, and a journal of
//! what really happened, whatever the engine was told.

mod broker;
mod embedded;
mod host;
mod journal;
mod store;

pub use broker::{BrokerTrouble, SimBroker};
pub use embedded::Embedded;
pub use host::Host;
pub use journal::{Event, Journal};
pub use store::{SimStore, StoreClient, StoreTrouble};

use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, sleep_until};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Runs `test` on a runtime of its own, whose clock jumps whenever every task waits.
pub fn on_paused_time<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test)
}

/// The one source of chance, and the one record.
pub struct World {
    started: Instant,
    random: Mutex<fastrand::Rng>,
    /// The most milliseconds that a request or a reply is on its way.
    latency: u64,
    journal: Mutex<Journal>,
}

impl World {
    pub fn new(seed: u64, latency: u64) -> Arc<Self> {
        let random = fastrand::Rng::with_seed(seed).into();
        Arc::new(Self { started: Instant::now(), random, latency, journal: Mutex::default() })
    }

    pub fn up_to(&self, most: u64) -> u64 {
        self.random.lock().u64(..=most)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.up_to(count - 1) == 0
    }

    pub async fn travel(&self) {
        match self.up_to(self.latency) {
            0 => {}
            millis => sleep(ms(millis)).await,
        }
    }

    pub fn note(&self, event: Event) {
        self.journal.lock().0.push((self.started.elapsed(), event));
    }

    pub fn journal(&self) -> parking_lot::MutexGuard<'_, Journal> {
        self.journal.lock()
    }
}

/// Troubles that each last for a while.
struct Spells<T>(Mutex<BTreeMap<T, Instant>>);

impl<T: Copy + Ord> Spells<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn begin(&self, trouble: T, length: Duration) {
        let end = Instant::now() + length;
        self.0.lock().entry(trouble).and_modify(|old| *old = end.max(*old)).or_insert(end);
    }

    fn end_of(&self, trouble: T) -> Option<Instant> {
        self.0.lock().get(&trouble).copied().filter(|end| Instant::now() < *end)
    }

    async fn outlast(&self, trouble: T) {
        while let Some(end) = self.end_of(trouble) {
            sleep_until(end).await;
        }
    }

    fn has(&self, trouble: T) -> bool {
        self.end_of(trouble).is_some()
    }
}
