//! Renews leases and applies changes. The SQL takes tokens sorted by number.

use crate::call::{Arg, Call, Columns, micros};
use crate::database::Database;
use ackord_core::lifecycle::Next;
use ackord_core::store::{Change, Token};
use ackord_core::{Error, Mailbox};
use std::time::Duration;

const FINISH: &str = "SELECT * FROM ackord.finish($1, $2, $3, $4)";
const FINISH_ONE: &str = "SELECT ackord.finish_one($1, $2)";
const SETTLE: &str =
    "SELECT * FROM ackord.settle($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)";

pub(crate) async fn renew(
    database: &Database,
    mailbox: &Mailbox,
    tokens: &[Token],
    lease: Duration,
) -> Result<Vec<Token>, Error> {
    if tokens.is_empty() {
        return Ok(Vec::new());
    }
    let mut sorted = tokens.to_vec();
    sorted.sort_unstable();
    let [seqs, versions] = token_arrays(sorted.iter().copied());
    let args = [Arg::mailbox(mailbox), seqs, versions, Arg::span(lease)];
    let row = database.one(Call::new("SELECT * FROM ackord.renew($1, $2, $3, $4)", args)).await?;
    let renewed = row.array(0)?.into_iter().zip(row.array(1)?);
    let mut renewed: Vec<_> = renewed.map(|(seq, version)| Token { seq, version }).collect();
    renewed.sort_unstable();
    Ok(tokens.iter().copied().filter(|token| renewed.binary_search(token).is_err()).collect())
}

/// Says which changes were applied, and whether the mailbox may have something new to claim.
pub(crate) async fn settle(
    database: &Database,
    mailbox: &Mailbox,
    changes: &[Change],
) -> Result<(Vec<bool>, bool), Error> {
    if changes.is_empty() {
        return Ok((Vec::new(), false));
    }
    let row = database.one(call(mailbox, changes, false)).await?;
    let mut applied: Vec<i64> = row.array(0)?;
    applied.sort_unstable();
    Ok((changes.iter().map(|change| applied.binary_search(&change.token.seq).is_ok()).collect(), row.at(1)?))
}

/// The statement that applies `changes`. In a handler's transaction, it raises if any token is stale.
pub(crate) fn call<'a>(mailbox: &Mailbox, changes: &'a [Change], in_handler: bool) -> Call<'a> {
    if let (true, [change]) = (in_handler, changes)
        && change.is_plain_finish()
    {
        return Call::new(FINISH_ONE, [change.token.seq, change.token.version].map(|part| Arg::Int(Some(part))));
    }
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_unstable_by_key(|change| change.token);
    let [seqs, versions] = token_arrays(changes.iter().map(|change| change.token));
    let mut args = vec![Arg::mailbox(mailbox), Arg::Bool(in_handler), seqs];
    let version = changes.first().map(|change| change.token.version);
    if changes.iter().all(|change| change.is_plain_finish() && Some(change.token.version) == version) {
        args.push(Arg::Int(version));
        return Call::new(FINISH, args);
    }

    args.push(versions);
    let steps = changes.iter().map(|change| &change.step);
    let (nexts, delays): (Vec<_>, _) = steps.clone().map(|step| spell(step.next)).unzip();
    args.extend([Arg::texts(nexts.into_iter()), Arg::Ints(delays)]);
    args.extend(Arg::progresses(steps.clone().map(|step| Some(&step.progress))));
    args.push(Arg::Bools(steps.map(|step| step.record).collect()));

    let follow_ups = changes.iter().flat_map(|change| &change.follow_ups);
    let messages = follow_ups.clone().map(|(_, message)| message);
    args.extend([
        Arg::Ints(changes.iter().flat_map(|change| change.follow_ups.iter().map(|_| change.token.seq)).collect()),
        Arg::texts(follow_ups.map(|(mailbox, _)| mailbox.to_string())),
        Arg::texts(messages.clone().map(|message| &message.id)),
        Arg::texts(messages.clone().map(|message| &message.topic)),
        Arg::optionals(messages.clone().map(|message| message.envelope())),
        Arg::Blobs(messages.map(|message| &message.body[..]).collect()),
    ]);
    Call::new(SETTLE, args)
}

fn token_arrays(tokens: impl Iterator<Item = Token>) -> [Arg<'static>; 2] {
    let (seqs, versions) = tokens.map(|token| (token.seq, token.version)).unzip();
    [Arg::Ints(seqs), Arg::Ints(versions)]
}

fn spell(next: Next) -> (&'static str, i64) {
    match next {
        Next::Keep => ("keep", 0),
        Next::After(delay) => ("after", micros(delay)),
        Next::AsBefore => ("as before", 0),
        Next::Never => ("never", 0),
        Next::Finish => ("finish", 0),
        Next::Remember => ("remember", 0),
        Next::Forget => ("forget", 0),
    }
}
