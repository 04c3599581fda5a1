//! When to try again.

use crate::Failure;
use std::time::Duration;

/// Decides whether and when a failed attempt is repeated. It is pure: the same input gives the same answer.
pub trait RetryPolicy: Send + Sync + 'static {
    /// The delay after the failure of attempt number `attempt`, counted from 1, or `None` to give up.
    fn next_delay(&self, attempt: u32, failure: &Failure) -> Option<Duration>;

    /// The largest share of each delay, from 0 to 1, that is taken off at random to spread retries out.
    fn jitter(&self) -> f64 {
        0.0
    }
}

/// The same delay every time.
///
/// ```
/// # use {ackord_core::retry::Fixed, std::time::Duration};
/// let five_attempts_two_seconds_apart = Fixed::new(5, Duration::from_secs(2));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    attempts: u32,
    delay: Duration,
}

impl Fixed {
    /// At most `attempts` in all, `delay` apart. The first attempt is always made.
    pub fn new(attempts: u32, delay: Duration) -> Self {
        Self { attempts, delay }
    }
}

impl RetryPolicy for Fixed {
    fn next_delay(&self, attempt: u32, _: &Failure) -> Option<Duration> {
        (attempt < self.attempts).then_some(self.delay)
    }
}

/// A delay that grows by a factor, up to a cap.
///
/// The default is 20 attempts, from 1 s doubling to 5 min, less up to a fifth of jitter: about an hour in all.
///
/// ```
/// # use {ackord_core::retry::Exponential, std::time::Duration};
/// let policy = Exponential::new(3, Duration::from_secs(2)).factor(1.5);
/// assert_eq!(policy.delay(2), Duration::from_secs(3));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exponential {
    attempts: Option<u32>,
    first: Duration,
    factor: f64,
    cap: Duration,
    jitter: f64,
}

impl Exponential {
    /// At most `attempts` in all. The delay starts at `first` and doubles up to 5 min, with no jitter.
    pub fn new(attempts: u32, first: Duration) -> Self {
        Self::forever(first).attempts(attempts)
    }

    /// As [`new`](Self::new), but it never gives up.
    pub fn forever(first: Duration) -> Self {
        Self { attempts: None, first, factor: 2.0, cap: first.max(Duration::from_secs(300)), jitter: 0.0 }
    }

    /// Sets the most attempts in all.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// Sets what each delay is multiplied by. Less than 1 counts as 1.
    #[must_use]
    pub fn factor(self, factor: f64) -> Self {
        Self { factor: factor.max(1.0), ..self }
    }

    /// Sets the longest delay.
    #[must_use]
    pub fn cap(self, cap: Duration) -> Self {
        Self { cap, ..self }
    }

    /// Sets the [jitter](RetryPolicy::jitter).
    #[must_use]
    pub fn with_jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// The delay after attempt number `attempt`, before jitter, whether or not attempts are left.
    pub fn delay(&self, attempt: u32) -> Duration {
        let growth = self.factor.powf(f64::from(attempt.saturating_sub(1))).min(f64::MAX);
        Duration::try_from_secs_f64(self.first.as_secs_f64() * growth).map_or(self.cap, |delay| delay.min(self.cap))
    }
}

impl Default for Exponential {
    fn default() -> Self {
        Self::new(20, Duration::from_secs(1)).with_jitter(0.2)
    }
}

impl RetryPolicy for Exponential {
    fn next_delay(&self, attempt: u32, _: &Failure) -> Option<Duration> {
        self.attempts.is_none_or(|attempts| attempt < attempts).then(|| self.delay(attempt))
    }

    fn jitter(&self) -> f64 {
        self.jitter
    }
}

/// What follows the failure of attempt number `attempt`: the policy's answer, as the failure's kind amends it.
///
/// `random` is from 0 to 1. No delay is longer than [`MAX_DELAY`](crate::message::MAX_DELAY).
pub fn decide(policy: &dyn RetryPolicy, attempt: u32, failure: &Failure, random: f64) -> Option<Duration> {
    let delay = match failure.kind() {
        crate::FailureKind::Permanent => None,
        crate::FailureKind::RetryAfter(delay) => policy.next_delay(attempt, failure).map(|_| delay),
        _ => policy.next_delay(attempt, failure).map(|delay| shorten(delay, policy.jitter() * random)),
    };
    delay.map(|delay| delay.min(crate::message::MAX_DELAY))
}

/// The wait after the `count`th outage in a row: from 100 ms doubling to 10 s, less up to a fifth.
pub fn outage_delay(count: u32, random: f64) -> Duration {
    shorten(Exponential::forever(Duration::from_millis(100)).cap(Duration::from_secs(10)).delay(count), random / 5.0)
}

fn shorten(delay: Duration, share: f64) -> Duration {
    delay.saturating_sub(Duration::try_from_secs_f64(delay.as_secs_f64() * share.clamp(0.0, 1.0)).unwrap_or_default())
}
