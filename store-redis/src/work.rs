//! Storing, claiming and settling.

use crate::RedisStore;
use crate::arguments::micros;
use crate::link::DEADLINE;
use crate::record::{Columns, Phase, Row, Whole, timestamp, wholes};
use crate::script::{CLAIM, NEXT_DUE, PRUNE, RENEW, SETTLE, STORE, SUBMIT};
use ackord_core::broker::Limit;
use ackord_core::store::{Arrival, Change, Claimed, DedupStore, MailboxStore, Prune, Stored, Token};
use ackord_core::{Error, Mailbox, Message, async_trait};
use std::collections::HashMap;
use std::time::Duration;

/// The most messages in one claim, and in one script of a prune. A script holds up the whole server.
const MAX_CLAIM: usize = 10_000;
const PRUNE_STEP: usize = 1000;
/// How often `wait` looks when it hears nothing, which is also how it notices a dead connection.
const POLL: Duration = Duration::from_secs(1);

#[async_trait]
impl DedupStore for RedisStore {
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error> {
        let mut call = self.call(&STORE, Some(mailbox));
        call.optional(lease.map(micros));
        for Arrival { message, dead } in arrivals {
            call.arrival(message, None, dead.as_ref());
        }
        let (records, repeats): (Vec<Vec<u8>>, Places) = self.0.commands.run(&call).await?;
        let stored = |(place, record): (usize, &Vec<u8>)| {
            let row = Row::decode(record)?;
            Ok(match row.phase {
                Phase::Open if is_among(&repeats, place) => Stored::Open(row.entry()),
                Phase::Open => Stored::New(row.entry()),
                Phase::Finished | Phase::Bodiless => Stored::Finished,
                Phase::Discarded => Stored::Discarded,
            })
        };
        records.iter().enumerate().map(stored).collect()
    }
}

#[async_trait]
impl MailboxStore for RedisStore {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        let mut new = distinct(messages)?;
        // Only `Message::repeats` can tell a repeat from a conflict. So the script stores nothing while it finds ids
        // that are held, and each round leaves out those that prove to be repeats.
        while !new.is_empty() {
            let mut call = self.call(&SUBMIT, Some(&Mailbox::Outbox));
            let mut deadline = DEADLINE;
            for message in &new {
                call.arrival(message, message.delay, None);
                deadline += Duration::from_micros(200) + Duration::from_nanos(100 * message.body.len() as u64);
            }
            let held: Columns = self.0.commands.run_within(deadline, &call).await?;
            if held.0.is_empty() {
                break;
            }
            new = without_repeats(new, held)?;
        }
        Ok(())
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        let mut call = self.call(&CLAIM, Some(mailbox));
        call.arg(limit.messages.clamp(1, MAX_CLAIM)).arg(limit.bytes).arg(micros(lease));
        let (now, columns, abandoned): (i64, Columns, Places) = self.0.commands.run(&call).await?;
        let at = timestamp(now)?;
        let claimed = |(place, whole): (usize, Result<Whole, Error>)| {
            let Whole { row, message, damage } = whole?;
            let abandoned = is_among(&abandoned, place);
            Ok(Claimed { token: row.token, message, progress: row.progress, abandoned, at, damage })
        };
        wholes(columns).enumerate().map(claimed).collect()
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        let mut call = self.call(&RENEW, Some(mailbox));
        call.arg(micros(lease));
        for token in tokens {
            call.token(*token);
        }
        let stale: Places = self.0.commands.run(&call).await?;
        Ok(stale.into_iter().filter_map(|place| tokens.get(place).copied()).collect())
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        let mut call = self.call(&SETTLE, Some(mailbox));
        call.arg(changes.len());
        for change in changes {
            call.change(change);
        }
        for (place, change) in changes.iter().enumerate() {
            for (mailbox, message) in &change.follow_ups {
                call.arg(place).arg(mailbox.to_string()).arrival(message, None, None);
            }
        }
        let stale: Places = self.0.commands.run(&call).await?;
        Ok((0..changes.len()).map(|place| !is_among(&stale, place)).collect())
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        let (call, name) = (self.call(&NEXT_DUE, Some(mailbox)), mailbox.to_string());
        loop {
            // The look goes over the subscribed connection, so whatever happens after it is heard.
            let mut wakes = self.0.wakes.subscribe();
            let pause = match self.0.listener.run(&call).await? {
                Some(0) => return Ok(()),
                Some(micros) => Duration::from_micros(micros).min(POLL),
                None => POLL,
            };
            let woken = async { while matches!(wakes.recv().await, Ok(Some(other)) if other != name) {} };
            let _ = tokio::time::timeout(pause, woken).await;
        }
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        let what = match what {
            Prune::Bodies => "bodies",
            Prune::Messages => "messages",
        };
        let mut total = 0;
        while total < limit {
            let step = PRUNE_STEP.min(limit - total);
            let mut call = self.call(&PRUNE, Some(mailbox));
            let cleaned: usize = self.0.commands.run(call.arg(what).arg(micros(age)).arg(step)).await?;
            total += cleaned;
            if cleaned < step {
                break;
            }
        }
        Ok(total)
    }
}

/// The places, in order, of the few items of a batch that are unusual.
type Places = Vec<usize>;

fn is_among(places: &[usize], place: usize) -> bool {
    places.binary_search(&place).is_ok()
}

/// Validates `messages`, and returns the first with each id.
fn distinct(messages: &[Message]) -> Result<Vec<&Message>, Error> {
    let mut seen = HashMap::with_capacity(messages.len());
    let mut firsts = Vec::with_capacity(messages.len());
    for message in messages {
        message.validate()?;
        match seen.insert(&message.id, message) {
            None => firsts.push(message),
            Some(earlier) if message.repeats(earlier, true) => {}
            Some(_) => return Err(conflict(message)),
        }
    }
    Ok(firsts)
}

/// `held` is in the order of `messages`.
fn without_repeats(messages: Vec<&Message>, held: Columns) -> Result<Vec<&Message>, Error> {
    let mut held = wholes(held).collect::<Result<Vec<_>, _>>()?.into_iter().peekable();
    let mut new = Vec::new();
    for message in messages {
        match held.next_if(|held| held.message.id == message.id) {
            None => new.push(message),
            Some(held) if held.row.phase == Phase::Discarded => {}
            Some(held) if message.repeats(&held.message, held.row.phase != Phase::Bodiless) => {}
            Some(_) => return Err(conflict(message)),
        }
    }
    Ok(new)
}

fn conflict(message: &Message) -> Error {
    Error::Conflict { id: message.id.clone() }
}
