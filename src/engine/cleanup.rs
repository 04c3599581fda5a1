//! Prunes finished messages.

use super::{Engine, intake::Intake, worker::Desk};
use crate::admin::{Prune, prune};
use crate::{Error, Mailbox};
use ackord_core::{Timestamp, age};
use std::{sync::Arc, time::Duration};

/// Receipts and alerts are safe to repeat, so their ids need not be kept for long.
const ERRANDS: Duration = Duration::from_secs(3600);
/// The longest that a broker takes to notice a dead consumer and deliver its messages again, with room to spare.
const REDELIVERY: Duration = Duration::from_secs(300);

pub(super) async fn run(engine: Arc<Engine>, desks: Vec<Arc<Desk>>, intakes: Vec<Arc<Intake>>) {
    let (retention, body_retention) = (engine.settings.rules.retention, engine.settings.body_retention);
    let interval = (body_retention.unwrap_or(retention).min(retention) / 2).min(Duration::from_secs(60));
    let clean = async |mailbox: &Mailbox, what, age| log(mailbox, prune(&*engine.store, mailbox, what, age).await);
    let cleaning = async {
        loop {
            for Desk { mailbox, .. } in desks.iter().map(|desk| &**desk) {
                let intake = intakes.iter().find(|intake| intake.desk.mailbox == *mailbox);
                // A message whose ack was lost comes again however long the consumer was away. Its id must still be known.
                if intake.is_none_or(|intake| intake.has_seen_redeliveries(retention.min(REDELIVERY))) {
                    let is_errand = !matches!(mailbox, Mailbox::Outbox | Mailbox::Inbox(_));
                    clean(mailbox, Prune::Messages, if is_errand { retention.min(ERRANDS) } else { retention }).await;
                }
                if let Some(age) = body_retention {
                    clean(mailbox, Prune::Bodies, age).await;
                }
            }
            tokio::time::sleep(interval).await;
        }
    };
    engine.unless_stopped(cleaning).await;
}

/// Cleans an inbox whose processes each stop before they can rule out a redelivery, as under cron.
///
/// This one has found the queue empty. It prunes what was already old when an earlier one did too.
pub(super) async fn after_a_short_run(Desk { engine, mailbox, .. }: &Desk) {
    let (store, retention) = (&*engine.store, engine.settings.rules.retention);
    let cleaning = async {
        let mark = format!("caught-up:{mailbox}");
        let (now, earlier) = (store.now().await?, store.raise(&mark, Timestamp::UNIX_EPOCH).await?);
        let gap = age(earlier, now);
        if gap < retention.min(REDELIVERY) {
            return Ok(0);
        }
        store.raise(&mark, now).await?;
        prune(store, mailbox, Prune::Messages, retention.saturating_add(gap)).await
    };
    log(mailbox, cleaning.await);
}

fn log(mailbox: &Mailbox, pruned: Result<usize, Error>) {
    if let Err(error) = pruned {
        tracing::warn!(mailbox = ?mailbox.to_string(), error = ?error.to_string(), "clean-up will be tried again");
    }
}
