//! An inbox's work: running the handler, and splitting a batch that fails.

use super::worker::{Desk, Pace, Verdict, Work};
use crate::{Failure, FailureKind, Handler, async_trait, telemetry};
use ackord_core::handler::{Handled, Job};
use ackord_core::store::Claimed;
use futures::FutureExt;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tracing::Instrument;

pub(super) struct Consumer {
    desk: Arc<Desk>,
    handler: Arc<dyn Handler>,
    is_transactional: bool,
    pace: Pace,
    deadline: Duration,
}

impl Consumer {
    pub fn new(desk: Arc<Desk>, handler: Arc<dyn Handler>, concurrency: Option<usize>, deadline: Duration) -> Self {
        let shape = handler.shape();
        let pace = Pace::adaptive(shape.batch, concurrency.unwrap_or(shape.concurrency).min(shape.max_concurrency));
        Self { desk, is_transactional: handler.store().is_some(), handler, pace, deadline }
    }

    async fn handle(&self, messages: &[Claimed]) -> Result<Handled, Failure> {
        let to_commit = messages.iter().filter(|_| self.is_transactional);
        let done: Vec<_> =
            to_commit.filter_map(|claimed| self.desk.change(claimed, Verdict::Succeeded.event(claimed))).collect();
        let job = Job { mailbox: &self.desk.mailbox, messages, done: &done, deadline: self.deadline };
        let run = AssertUnwindSafe(async { self.handler.handle(job).await }).catch_unwind();
        match tokio::time::timeout(self.deadline, run).instrument(telemetry::handler_span(job.mailbox, messages)).await
        {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(Failure::panicked(&*panic)),
            Err(_) => Err(self.lateness().await),
        }
    }

    /// A handler that was waiting on a store which does not answer has met an outage.
    async fn lateness(&self) -> Failure {
        if self.is_transactional
            && let Err(outage) = self.desk.engine.store.now().await
        {
            return Failure::unavailable(outage);
        }
        Failure::retryable(format!("the handler missed its deadline of {:?}", self.deadline))
    }
}

#[async_trait]
impl Work for Consumer {
    fn pace(&self) -> Pace {
        self.pace
    }

    fn can_crash(&self) -> bool {
        true
    }

    async fn attempt(&self, batch: &mut [Claimed]) -> Vec<Verdict> {
        let mut verdicts = Vec::with_capacity(batch.len());
        let mut parts: Vec<&[Claimed]> = vec![batch];
        while let Some(part) = parts.pop() {
            let verdict = match self.handle(part).await {
                Ok(Handled::Done) => Verdict::Succeeded,
                Ok(Handled::Committed) => Verdict::Committed,
                Ok(Handled::Fenced) => Verdict::Released,
                // One message can keep calling itself unavailable, so that is narrowed down too once it has lasted.
                Err(failure) if part.len() > 1 && (failure.kind() != FailureKind::Unavailable || has_waited(part)) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                    continue;
                }
                Err(failure) => Verdict::failed(failure),
            };
            verdicts.extend(std::iter::repeat_n(verdict, part.len()));
        }
        verdicts
    }
}

fn has_waited(part: &[Claimed]) -> bool {
    part.iter().any(|claimed| claimed.progress.detail.outages > 0)
}
