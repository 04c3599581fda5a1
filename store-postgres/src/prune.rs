//! Clean-up of closed messages, and of the rows that count them.

use crate::call::{Arg, Call, Columns};
use crate::database::Database;
use ackord_core::store::Prune;
use ackord_core::{Error, Mailbox};
use std::time::Duration;
use tokio::time::Instant;

/// A million rows. What is left waits for the next clean-up, so that other mailboxes get their turn.
const MERGE_STEPS: usize = 200;

pub(crate) async fn prune(
    database: &Database,
    mailbox: &Mailbox,
    what: Prune,
    age: Duration,
    limit: usize,
) -> Result<usize, Error> {
    let args = [Arg::mailbox(mailbox), Arg::Bool(what == Prune::Bodies), Arg::span(age), Arg::count(limit)];
    let count = database.one(Call::new("SELECT ackord.prune($1, $2, $3, $4)", args)).await?.count(0)? as usize;
    // Only what outlives the clean-up is worth merging.
    if count < limit {
        merge(database, mailbox).await?;
    }
    Ok(count)
}

/// A transactional handler leaves a row in `closed` for each message, and `stats` reads them all.
async fn merge(database: &Database, mailbox: &Mailbox) -> Result<(), Error> {
    for _ in 0..MERGE_STEPS {
        let started = Instant::now();
        if !database.one(Call::new("SELECT ackord.merge_closed($1)", [Arg::mailbox(mailbox)])).await?.at::<bool>(0)? {
            break;
        }
        // Live traffic gets at least half of the time.
        tokio::time::sleep(started.elapsed()).await;
    }
    Ok(())
}
