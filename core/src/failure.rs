use crate::error::{Error, Source, describe};
use std::fmt;
use std::time::Duration;

/// Why an attempt failed, and what should happen next.
///
/// Any error converts with `?` into a failure that is retried under the policy.
///
/// ```
/// # use ackord_core::Failure;
/// fn parse_amount(text: &str) -> Result<u64, Failure> {
///     text.parse().map_err(Failure::permanent)
/// }
/// assert_eq!(parse_amount("ten").unwrap_err().kind(), ackord_core::FailureKind::Permanent);
/// ```
#[derive(Debug)]
pub struct Failure {
    kind: FailureKind,
    source: Source,
}

/// What a [`Failure`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// Costs an attempt. The policy decides when to try again.
    Retryable,
    /// Costs an attempt. If the policy allows another, it comes after this delay.
    RetryAfter(Duration),
    /// The message dies now.
    Permanent,
    /// An outage, which is not the message's fault: it costs no attempt, and is retried until it ends.
    Unavailable,
}

impl Failure {
    /// The most bytes of [`reason`](Self::reason).
    pub const MAX_REASON: usize = 4096;

    /// A failure that is retried under the policy.
    pub fn retryable(error: impl Into<Source>) -> Self {
        Self { kind: FailureKind::Retryable, source: error.into() }
    }

    /// A failure that is retried after `delay`, while the policy has attempts left.
    pub fn retry_after(delay: Duration, error: impl Into<Source>) -> Self {
        Self::retryable(error).with_kind(FailureKind::RetryAfter(delay))
    }

    /// A failure that no retry can mend.
    pub fn permanent(error: impl Into<Source>) -> Self {
        Self::retryable(error).with_kind(FailureKind::Permanent)
    }

    /// An outage of something that the work needs.
    pub fn unavailable(error: impl Into<Source>) -> Self {
        Self::retryable(error).with_kind(FailureKind::Unavailable)
    }

    /// A panic that was caught, as a failure that is retried.
    pub fn panicked(panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Self::retryable(format!("panicked: {}", text.unwrap_or("with no message")))
    }

    /// The same error as another kind.
    #[must_use]
    pub fn with_kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }

    /// What should happen next.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The first error of type `E` among the error and its sources.
    pub fn find<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let first: &(dyn std::error::Error + 'static) = &*self.source;
        std::iter::successors(Some(first), |error| error.source()).take(16).find_map(|error| error.downcast_ref())
    }

    /// The text that is recorded: cut to [`MAX_REASON`](Self::MAX_REASON), and with no NUL, which PostgreSQL refuses.
    pub fn reason(&self) -> String {
        let text = describe(&*self.source);
        let mut text = text[..text.floor_char_boundary(Self::MAX_REASON)].replace('\0', "\u{FFFD}");
        text.truncate(text.floor_char_boundary(Self::MAX_REASON));
        text
    }

    /// The error inside.
    pub fn into_source(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.source
    }
}

impl<E: Into<Source>> From<E> for Failure {
    fn from(error: E) -> Self {
        let failure = Self::retryable(error);
        if failure.find::<Error>().is_some_and(Error::is_outage) {
            failure.with_kind(FailureKind::Unavailable)
        } else {
            failure
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason())
    }
}
