use crate::{Failure, FailureKind, RetryPolicy};
use ackord_core::retry::{decide, outage_delay};

/// Runs `operation` until it succeeds or `policy` gives up, and then returns the last failure.
///
/// Failures mean what they do in a handler: a permanent one ends it at once, and an outage costs no attempt, so it is
/// retried for as long as it lasts. Nothing is stored, so the retries end with the process.
///
/// ```
/// # use {ackord::{Failure, Fixed}, std::time::Duration};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Failure> {
/// let mut calls = 0;
/// let answer = ackord::retry(&Fixed::new(3, Duration::from_millis(10)), || {
///     calls += 1;
///     async move { if calls < 3 { Err("the line is busy") } else { Ok(42) } }
/// })
/// .await?;
/// assert_eq!((answer, calls), (42, 3));
/// # Ok(()) }
/// ```
pub async fn retry<T, E, Fut>(policy: &dyn RetryPolicy, mut operation: impl FnMut() -> Fut) -> Result<T, Failure>
where
    Fut: Future<Output = Result<T, E>>,
    E: Into<Failure>,
{
    let (mut attempts, mut outages) = (0_u32, 0_u32);
    loop {
        let failure: Failure = match operation().await {
            Ok(value) => return Ok(value),
            Err(error) => error.into(),
        };
        let delay = if failure.kind() == FailureKind::Unavailable {
            outages = outages.saturating_add(1);
            outage_delay(outages, fastrand::f64())
        } else {
            (attempts, outages) = (attempts.saturating_add(1), 0);
            decide(policy, attempts, &failure, fastrand::f64()).ok_or(failure)?
        };
        tokio::time::sleep(delay).await;
    }
}
