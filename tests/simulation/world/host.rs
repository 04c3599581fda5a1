use super::{Event, Spells, World};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio::time::Instant;

/// A process that reaches its gate this often while no time passes is in a busy loop.
const SPINNING: u32 = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Paused,
    CutOffFromStore,
    CutOffFromBroker,
}

/// One life of one process. All that it says to the world or hears from it passes its [`gate`](Self::gate).
pub struct Host {
    pub world: Arc<World>,
    pub name: String,
    spells: Spells<Trouble>,
    is_dead: AtomicBool,
    died: Notify,
    /// How many more times the gate is reached before a crash; zero for no crash.
    fuse: AtomicU32,
    /// When the gate was last reached, and how often at that moment.
    rush: Mutex<(Instant, u32)>,
}

impl Host {
    pub fn new(world: &Arc<World>, name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            name: name.into(),
            spells: Spells::new(),
            is_dead: false.into(),
            died: Notify::new(),
            fuse: 0.into(),
            rush: (Instant::now(), 0).into(),
        })
    }

    /// Holds the caller while the process is paused, and for ever once it is dead.
    pub async fn gate(&self) {
        if self.count_rush() == SPINNING {
            self.world.note(Event::Misconduct(format!("{} is in a busy loop", self.name)));
            // The clock moves only when every task waits.
            self.pause(Duration::from_secs(3600));
        }
        self.spells.outlast(Trouble::Paused).await;
        if self.fuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1) {
            self.crash();
        }
        if self.is_dead() {
            std::future::pending::<()>().await;
        }
    }

    fn count_rush(&self) -> u32 {
        let (mut rush, now) = (self.rush.lock(), Instant::now());
        *rush = (now, if rush.0 == now { rush.1 + 1 } else { 1 });
        rush.1
    }

    pub fn crash(&self) {
        if !self.is_dead.swap(true, SeqCst) {
            self.world.note(Event::Note(format!("{} is down", self.name)));
            self.died.notify_one();
        }
    }

    /// Crashes the process just before or just after one of its next calls.
    pub fn crash_at_gate(&self, count: u32) {
        self.fuse.store(count + 1, SeqCst);
    }

    pub fn defuse(&self) {
        self.fuse.store(0, SeqCst);
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.load(SeqCst)
    }

    pub async fn died(&self) {
        self.died.notified().await;
    }

    pub fn pause(&self, length: Duration) {
        self.spells.begin(Trouble::Paused, length);
    }

    pub fn cut_off_from_store(&self, length: Duration) {
        self.spells.begin(Trouble::CutOffFromStore, length);
    }

    pub fn cut_off_from_broker(&self, length: Duration) {
        self.spells.begin(Trouble::CutOffFromBroker, length);
    }

    pub(super) fn reaches_broker(&self) -> bool {
        !self.spells.has(Trouble::CutOffFromBroker)
    }

    pub(super) fn reaches_store(&self) -> bool {
        !self.spells.has(Trouble::CutOffFromStore)
    }
}
