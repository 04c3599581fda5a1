//! Leases messages, then reads them.

use crate::call::{Arg, Call, Columns};
use crate::database::Database;
use crate::watch::Watch;
use ackord_core::broker::Limit;
use ackord_core::store::{Claimed, Token};
use ackord_core::{Error, Progress};
use std::collections::HashMap;
use std::time::Duration;
use tokio_postgres::Row;

const CLAIM: &str = "SELECT * FROM ackord.claim($1, $2, $3, $4, 'epoch'::timestamptz + ackord.micros($5))";

pub(crate) async fn claim(
    database: &Database,
    watch: &Watch,
    limit: Limit,
    lease: Duration,
) -> Result<Vec<Claimed>, Error> {
    loop {
        let (most, most_bytes) = (Arg::count(limit.messages.max(1)), Arg::count(limit.bytes.max(1)));
        let hint = watch.hint();
        let args = [Arg::text(&watch.mailbox), most, most_bytes, Arg::span(lease), Arg::Int(hint)];
        let leased = database.one(Call::new(CLAIM, args)).await?;
        watch.learn(hint, &leased)?;
        let (more, seqs) = (leased.at(2)?, leased.array(4)?);
        if more {
            watch.forget_hint();
        }
        watch.count_claim(seqs.len());
        if !seqs.is_empty() {
            let contents = database.run(contents(seqs.clone())).await?;
            return assemble(&leased, &seqs, &contents);
        }
        // Each call admits a bounded number of keyed messages, and all of these turned out to be blocked.
        if !more {
            return Ok(Vec::new());
        }
    }
}

fn contents(mut seqs: Vec<i64>) -> Call<'static> {
    seqs.sort_unstable();
    let (firsts, lasts) = seqs.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).unzip();
    Call::new("SELECT * FROM ackord.contents($1, $2)", [Arg::Ints(firsts), Arg::Ints(lasts)])
}

fn assemble(leased: &Row, seqs: &[i64], contents: &[Row]) -> Result<Vec<Claimed>, Error> {
    let contents = contents.iter().map(|row| Ok((row.at(5)?, row))).collect::<Result<HashMap<i64, _>, Error>>()?;
    let at = leased.time(3)?;
    let pasts = leased.array(6)?.into_iter().zip(leased.array(7)?).zip(leased.progresses(8)?);
    let mut pasts: HashMap<i64, _> = leased.array(5)?.into_iter().zip(pasts).collect();
    let mut claimed = Vec::with_capacity(seqs.len());
    for &seq in seqs {
        // It is gone only if this process paused for so long that another dealt with it.
        let Some(content) = contents.get(&seq) else { continue };
        let ((version, abandoned), progress) = pasts.remove(&seq).unwrap_or(((1, false), Progress::default()));
        let (message, damage) = content.message()?;
        claimed.push(Claimed { token: Token { seq, version }, message, progress, abandoned, at, damage });
    }
    Ok(claimed)
}
