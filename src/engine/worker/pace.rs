//! How much a worker takes on.

use std::time::Duration;

/// The most messages that a worker of unknown speed holds, unless it runs more than half as many at once.
const MOST: usize = 4096;
/// A worker holds about as much as it gets through in this time, and leaves the rest to other processes.
const HORIZON: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(in crate::engine) struct Pace {
    batch: usize,
    concurrency: usize,
    /// How many messages to hold: waiting, running or being settled.
    window: usize,
    bounds: (usize, usize),
}

impl Pace {
    /// For work that takes as long for one message as for many, such as a publish.
    pub fn fixed(batch: usize, concurrency: usize) -> Self {
        let window = 2 * batch * concurrency;
        Self { batch, concurrency, window, bounds: (window, window) }
    }

    /// For work of unknown speed. The window starts small and follows it.
    pub fn adaptive(batch: usize, concurrency: usize) -> Self {
        let concurrency = concurrency.max(1);
        let least = concurrency.saturating_mul(2);
        Self { batch: batch.max(1), concurrency, window: least, bounds: (least, least.max(MOST)) }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    pub fn window(&self) -> usize {
        self.window
    }

    pub fn batch(&self) -> usize {
        (self.window / 2 / self.concurrency).clamp(1, self.batch)
    }

    /// Learns that `count` messages were through after being held for `held_for`, with `held` in hand.
    pub fn observe(&mut self, count: usize, held_for: Duration, held: usize) {
        if held_for > HORIZON {
            self.window = self.window.saturating_sub(count.div_ceil(2));
        } else if held >= self.window / 4 {
            self.window = self.window.saturating_add(count);
        }
        self.window = self.window.clamp(self.bounds.0, self.bounds.1);
    }
}
