//! One box that looks for an id, a key or a topic in every mailbox.

use crate::link::Link;
use crate::page::{Answer, Page, Params};
use crate::survey::AT_ONCE;
use crate::text::{self, number};
use crate::{Shared, widgets};
use ackord::admin::{Filter, Record, Summary};
use ackord::{Error, Mailbox, State, Store};
use futures::{StreamExt, TryStreamExt, stream};
use maud::html;
use serde::Deserialize;

/// The most messages shown for each mailbox and kind of match.
const SHOWN: usize = 10;
/// How many of each mailbox's newest dead messages are looked through for part of a text. No index can do that.
const RECENT_DEAD: usize = 1000;

#[derive(Deserialize)]
pub(crate) struct Search {
    q: String,
    /// Whether to look for a topic even though the text has matched as something else.
    #[serde(default)]
    topics: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum By {
    Id,
    Key,
    PartOfDead,
    Topic,
}

struct Matches {
    mailbox: Mailbox,
    by: By,
    messages: Vec<Summary>,
}

pub(crate) async fn show(dashboard: Shared, Params(search): Params<Search>) -> Answer {
    let (store, wanted) = (&**dashboard.ackord.store(), search.q.trim());
    let (stats, now) = tokio::try_join!(store.stats(), store.now())?;
    let look = |by| {
        let has_dead = |mailbox: &Mailbox| stats.get(mailbox).is_some_and(|stats| stats.count(State::Dead) > 0);
        let mailboxes = stats.keys().filter(|mailbox| by != By::PartOfDead || has_dead(mailbox));
        look_in(store, mailboxes.cloned().collect(), by, wanted)
    };
    let (mut found, keys) = tokio::try_join!(look(By::Id), look(By::Key))?;
    found.extend(keys);
    if found.is_empty() {
        found = look(By::PartOfDead).await?;
    }
    // To learn that no message has a topic, a store reads them all. An order number should not wait for that.
    let is_topic = found.iter().flat_map(|matches| &matches.messages).any(|summary| summary.topic == wanted);
    let by_topic = search.topics || is_topic || found.is_empty();
    if by_topic {
        found.extend(look(By::Topic).await?);
    }
    let is_dead = |summary: &Summary| summary.progress.state == State::Dead;
    found.sort_by_key(|matches| !matches.messages.iter().any(is_dead));
    let content = html! {
        (widgets::trail(None))
        h1 { @if found.is_empty() { "Nothing matches " } @else { "Matches for " } span.mono { (text::excerpt(wanted)) } }
        @for Matches { mailbox, by, messages } in &found {
            @let (how, all) = match by {
                By::Id => ("has this id", None),
                By::Key => ("has this key", Some(Link::list(mailbox, None).with("key", wanted))),
                By::Topic => ("has this topic", Some(Link::list(mailbox, None).with("topic", wanted))),
                By::PartOfDead => ("dead, and contains the text", Some(Link::list(mailbox, Some(State::Dead)))),
            };
            section.card {
                div.title { h2 { a href=(Link::mailbox(mailbox)) { (text::mailbox(mailbox)) } } span.aside { (how) } }
                (widgets::messages(mailbox, &messages[..messages.len().min(SHOWN)], now))
                @if let Some(all) = all.filter(|_| messages.len() > SHOWN) { p { a href=(all) { "There are more" } } }
            }
        }
        p.aside {
            "An id, a key or a topic must match whole. If no id or key does, any part of the id, key, topic or error \
            of a mailbox's " (number(RECENT_DEAD as u64)) " newest dead messages will do. Bodies are not searched. "
            @if !by_topic {
                a href=(Link::to("search").with("q", wanted).with("topics", true)) { "Look for it as a topic too" }
            }
        }
    };
    Ok(Page { query: wanted.into(), ..Page::new("Search", content) })
}

async fn look_in(store: &dyn Store, mailboxes: Vec<Mailbox>, by: By, wanted: &str) -> Result<Vec<Matches>, Error> {
    let each = stream::iter(mailboxes).map(|mailbox| async move {
        find(store, &mailbox, by, wanted).await.map(|messages| Matches { mailbox, by, messages })
    });
    let mut found: Vec<_> = each.buffered(AT_ONCE).try_collect().await?;
    found.retain(|matches| !matches.messages.is_empty());
    Ok(found)
}

async fn find(store: &dyn Store, mailbox: &Mailbox, by: By, wanted: &str) -> Result<Vec<Summary>, Error> {
    let newest = Filter { newest_first: true, limit: SHOWN + 1, ..Filter::default() };
    match by {
        By::Id => Ok(store.get(mailbox, wanted).await?.into_iter().map(summarize).collect()),
        By::Key => {
            let filter = Filter { key: Some(wanted.into()), ..newest };
            let mut found = store.list(mailbox, &filter).await?;
            if found.len() > SHOWN {
                // The dead message that blocks a key is older than all that wait behind it, and matters most.
                found.retain(|summary| summary.progress.state != State::Dead);
                found.splice(..0, store.list(mailbox, &Filter { state: Some(State::Dead), ..filter }).await?);
            }
            Ok(found)
        }
        By::Topic => store.list(mailbox, &Filter { topic: Some(wanted.into()), ..newest }).await,
        By::PartOfDead => {
            let mut dead =
                store.list(mailbox, &Filter { state: Some(State::Dead), limit: RECENT_DEAD, ..newest }).await?;
            let wanted = wanted.to_lowercase();
            dead.retain(|Summary { id, key, topic, progress, .. }| {
                let texts = [Some(id), key.as_ref(), Some(topic), progress.error.as_ref()];
                texts.into_iter().flatten().any(|text| text.to_lowercase().contains(&wanted))
            });
            Ok(dead)
        }
    }
}

fn summarize(Record { message, progress, created, .. }: Record) -> Summary {
    Summary { seq: 0, id: message.id, topic: message.topic, key: message.key, created, progress }
}
