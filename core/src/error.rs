use crate::message::InvalidMessage;

pub(crate) type Source = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, by what the caller can do about it. The text names the cause and never holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message breaks a limit. Nothing was stored.
    #[error(transparent)]
    Invalid(#[from] InvalidMessage),
    /// The outbox holds a different message under this id. Nothing was stored.
    #[error("the outbox already holds a different message with the id {id:?}; give this one another id")]
    Conflict {
        /// The id that is taken.
        id: String,
    },
    /// Waiting will not help: a URL, password, permission, file or setting has to change.
    #[error("{reason}")]
    Config {
        /// The cause, and the cure where one is known.
        reason: String,
        /// The client's or driver's own error.
        source: Option<Source>,
    },
    /// The store's file or schema is missing or out of date, and its URL forbids migration. Nothing else is wrong.
    #[error("{reason}, and migration is turned off; run `ackord migrate`")]
    NotSetUp {
        /// What is missing.
        reason: String,
    },
    /// The broker or the store did not answer, or cannot serve for now. A write may still have been applied.
    #[error("{reason}")]
    Unavailable {
        /// The cause.
        reason: String,
        /// The client's or driver's own error.
        source: Option<Source>,
    },
}

impl Error {
    /// An [`Error::Config`].
    pub fn config(reason: impl Into<String>) -> Self {
        Self::Config { reason: reason.into(), source: None }
    }

    /// An [`Error::Unavailable`].
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::Unavailable { reason: reason.into(), source: None }
    }

    /// Keeps `cause` as the source, and appends its text to the reason.
    #[must_use]
    pub fn because(mut self, cause: impl Into<Source>) -> Self {
        if let Self::Config { reason, source } | Self::Unavailable { reason, source } = &mut self {
            let cause = cause.into();
            *reason = format!("{reason}: {}", describe(&*cause));
            *source = Some(cause);
        }
        self
    }

    /// Whether the same call may succeed later with nothing changed.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }
}

/// The text of an error and its sources, each said once.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()).take(16) {
        let more = source.to_string();
        if !text.contains(&more) {
            text = format!("{text}: {more}");
        }
    }
    text
}
