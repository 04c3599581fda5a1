//! Adds batches of messages, in the store's own transactions.

use crate::call::{Arg, Call, Columns, micros, only};
use crate::database::{Database, Session, until_unraced};
use crate::enqueue::Held;
use ackord_core::store::{Arrival, Entry, Stored, Token};
use ackord_core::{Error, Mailbox, Message, Progress};
use std::collections::HashMap;
use std::time::Duration;
use tokio_postgres::Row;

const APPEND: &str = "SELECT * FROM ackord.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
/// The most messages and bytes in one statement of a submit, so that each ends well within its deadline.
const CHUNK: (usize, usize) = (5000, 8 << 20);

pub(crate) async fn store(
    database: &Database,
    mailbox: &Mailbox,
    arrivals: &[Arrival],
    lease: Option<Duration>,
) -> Result<Vec<Stored>, Error> {
    if arrivals.is_empty() {
        return Ok(Vec::new());
    }
    let (distinct, places) = by_id(arrivals, |arrival| &arrival.message.id);
    let messages: Vec<_> = distinct.iter().map(|arrival| &arrival.message).collect();
    let up_to_last_dead = distinct.iter().rposition(|arrival| arrival.dead.is_some()).map_or(0, |last| last + 1);
    let dead: Vec<_> = distinct[..up_to_last_dead].iter().map(|arrival| arrival.dead.as_ref()).collect();
    let how = [Arg::mailbox(mailbox), Arg::Bool(true), Arg::span(lease)];
    let mut found = found(&database.one(append(how, &messages, Vec::new(), &dead)).await?, &distinct)?;
    let mut next = |place: usize| {
        let slot = found.get_mut(place)?;
        let again = if let Stored::New(entry) = slot { Stored::Open(entry.clone()) } else { slot.clone() };
        Some(std::mem::replace(slot, again))
    };
    let stored: Option<_> = places.into_iter().map(&mut next).collect();
    stored.ok_or_else(|| Error::config("ackord.append did not answer for every message"))
}

/// What `ackord.append` found for each arrival, for as many as it has answered.
fn found(row: &Row, arrivals: &[&Arrival]) -> Result<Vec<Stored>, Error> {
    let mut held = held(row)?;
    let mut new = row.array(0)?.into_iter().zip(row.array::<bool>(1)?);
    let outcome = |arrival: &&Arrival| {
        held.remove(&*arrival.message.id).or_else(|| {
            let ((seq, leased), progress) = (new.next()?, arrival.dead.clone().unwrap_or_default());
            Some(Stored::New(Entry { token: Token { seq, version: leased.into() }, progress, leased }))
        })
    };
    Ok(arrivals.iter().map_while(outcome).collect())
}

/// The messages whose ids were not new.
fn held(row: &Row) -> Result<HashMap<&str, Stored>, Error> {
    let closed = row.array::<&str>(2)?.into_iter().zip(row.array(3)?);
    let mut held: HashMap<_, _> =
        closed.map(|(id, discarded)| (id, if discarded { Stored::Discarded } else { Stored::Finished })).collect();
    let tokens = row.array(5)?.into_iter().zip(row.array(6)?).map(|(seq, version)| Token { seq, version });
    let entries = tokens.zip(row.array(7)?).zip(row.progresses(8)?);
    let open = entries.map(|((token, leased), progress)| Stored::Open(Entry { token, progress, leased }));
    held.extend(row.array::<&str>(4)?.into_iter().zip(open));
    Ok(held)
}

pub(crate) async fn submit(database: &Database, messages: &[Message]) -> Result<(), Error> {
    messages.iter().try_for_each(Message::validate)?;
    let (distinct, places) = by_id(messages, |message| &message.id);
    for (message, place) in messages.iter().zip(places) {
        if !std::ptr::eq(message, distinct[place]) && !message.repeats(distinct[place], true) {
            return Err(Error::Conflict { id: message.id.clone() });
        }
    }
    until_unraced(|| async {
        let session = database.begin().await?;
        let mut rest = &distinct[..];
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(chunk_length(rest));
            match submit_chunk(&session, chunk).await {
                Err(conflict @ Error::Conflict { .. }) => return session.end("ROLLBACK").await.and(Err(conflict)),
                outcome => outcome?,
            }
        }
        session.end("COMMIT").await
    })
    .await
}

async fn submit_chunk(session: &Session, messages: &[&Message]) -> Result<(), Error> {
    let delays = messages.iter().map(|message| micros(message.delay.unwrap_or_default())).collect();
    let how = [Arg::mailbox(&Mailbox::Outbox), Arg::Bool(false), Arg::span(None)];
    let row = only(session.run(append(how, messages, delays, &[])).await?)?;
    let held = held(&row)?;
    let mut taken: HashMap<_, _> =
        messages.iter().map(|message| (&*message.id, *message)).filter(|(id, _)| held.contains_key(id)).collect();
    if taken.is_empty() {
        return Ok(());
    }
    for row in session.run(Held::call(taken.keys().copied())).await? {
        let held = Held::read(&row)?;
        taken.remove(&*held.message.id).map_or(Ok(()), |message| held.check(message))?;
    }
    // The caller was never told that these were held, and now they are not.
    if taken.is_empty() { Ok(()) } else { Err(Error::unavailable("clean-up met this submit, so nothing was stored")) }
}

fn chunk_length(messages: &[&Message]) -> usize {
    let mut bytes = 0;
    let fits = |message: &&&Message| {
        let had_room = bytes < CHUNK.1;
        bytes += message.size();
        had_room
    };
    messages.iter().take(CHUNK.0).take_while(fits).count()
}

fn append<'a>(
    how: [Arg<'a>; 3],
    messages: &[&'a Message],
    delays: Vec<i64>,
    dead: &[Option<&'a Progress>],
) -> Call<'a> {
    let content = [
        Arg::texts(messages.iter().map(|message| &message.id)),
        Arg::texts(messages.iter().map(|message| &message.topic)),
        Arg::optionals(messages.iter().map(|message| message.key.as_ref())),
        Arg::optionals(messages.iter().map(|message| message.envelope())),
        Arg::Blobs(messages.iter().map(|message| &message.body[..]).collect()),
        Arg::Ints(delays),
    ];
    Call::new(APPEND, how.into_iter().chain(content).chain(Arg::progresses(dead.iter().copied())))
}

/// The first item with each id, and for every item the place of that one.
fn by_id<T>(items: &[T], id: fn(&T) -> &String) -> (Vec<&T>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::with_capacity(items.len()), HashMap::with_capacity(items.len()));
    let place = |item| {
        *known.entry(id(item)).or_insert_with(|| {
            distinct.push(item);
            distinct.len() - 1
        })
    };
    let places = items.iter().map(place).collect();
    (distinct, places)
}
