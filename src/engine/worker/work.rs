//! What differs from one mailbox to another.

use super::Pace;
use crate::{Failure, FailureKind, async_trait};
use ackord_core::lifecycle::Event;
use ackord_core::store::Claimed;
use std::sync::Arc;

#[async_trait]
pub(in crate::engine) trait Work: Send + Sync + 'static {
    fn pace(&self) -> Pace;

    /// Whether an attempt runs the application's code, which a message could make crash.
    fn can_crash(&self) -> bool {
        false
    }

    /// Waits until attempts are worth making. Nothing is claimed meanwhile.
    async fn ready(&self) {}

    /// Gives a verdict for each message, in order.
    async fn attempt(&self, batch: &mut [Claimed]) -> Vec<Verdict>;
}

/// How an attempt ended for one message. Most are an [`Event`] of the same name.
#[derive(Clone)]
pub(in crate::engine) enum Verdict {
    Succeeded,
    /// It succeeded, and the attempt has recorded that itself.
    Committed,
    Failed(Arc<Failure>),
    Released,
    StillAwaited,
    Overtaken,
    Overdue,
}

impl Verdict {
    pub fn failed(failure: Failure) -> Self {
        Self::Failed(Arc::new(failure))
    }

    /// An outage that holds up the whole batch.
    pub fn for_all(batch: &[Claimed], outage: crate::Error) -> Vec<Self> {
        vec![Self::failed(Failure::unavailable(outage)); batch.len()]
    }

    pub fn outage(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) if failure.kind() == FailureKind::Unavailable => Some(failure),
            _ => None,
        }
    }

    pub fn event<'a>(&'a self, claimed: &'a Claimed) -> Event<'a> {
        match self {
            Self::Succeeded | Self::Committed => Event::Succeeded { expect: &claimed.message.expect, at: claimed.at },
            Self::Failed(failure) => Event::Failed(failure),
            Self::Released => Event::Released,
            Self::StillAwaited => Event::StillAwaited,
            Self::Overtaken => Event::Overtaken { at: claimed.at },
            Self::Overdue => Event::Overdue { at: claimed.at },
        }
    }
}
