//! A mailbox's messages, a page at a time. Pages follow a cursor, so a deep one costs what the first does.

use crate::link::Link;
use crate::page::{Answer, Page, Params};
use crate::selection::Selection;
use crate::{Shared, text, widgets};
use ackord::admin::{Filter, Summary};
use ackord::{Error, Mailbox, State, Store};
use maud::html;
use serde::Deserialize;

const PAGE: usize = 50;
/// How many messages are looked through at a time for those whose error is exactly the one asked for.
const SIFTED: usize = 1000;

#[derive(Clone, Deserialize)]
pub(crate) struct Listing {
    mailbox: Mailbox,
    state: Option<State>,
    key: Option<String>,
    topic: Option<String>,
    error: Option<String>,
    after: Option<i64>,
    #[serde(default)]
    oldest_first: bool,
}

impl Listing {
    /// The first page.
    fn link(&self) -> Link {
        Link::list(&self.mailbox, self.state)
            .with_any("key", self.key.as_ref())
            .with_any("topic", self.topic.as_ref())
            .with_any("error", self.error.as_ref())
            .with_any("oldest_first", self.oldest_first.then_some(true))
    }

    /// One page, and where the next begins if there may be one.
    async fn read(&self, store: &dyn Store) -> Result<(Vec<Summary>, Option<i64>), Error> {
        let Self { mailbox, state, key, topic, error, after, oldest_first } = self.clone();
        let limit = if error.is_some() { SIFTED } else { PAGE + 1 };
        let filter =
            Filter { state, key, topic, error, after, limit, newest_first: !oldest_first, ..Filter::default() };
        let mut found = store.list(&mailbox, &filter).await?;
        let unread = found.get(limit - 1).map(|last| last.seq);
        // The store matches any error that contains the text, but a group is one error exactly.
        found.retain(|summary| self.error.is_none() || summary.progress.error == self.error);
        let next = if found.len() > PAGE { found.get(PAGE - 1).map(|last| last.seq) } else { unread };
        found.truncate(PAGE);
        Ok((found, next))
    }
}

pub(crate) async fn show(dashboard: Shared, Params(listing): Params<Listing>) -> Answer {
    let store = &**dashboard.ackord.store();
    let ((found, next), now) = tokio::try_join!(listing.read(store), store.now())?;
    let Listing { mailbox, key, topic, error, oldest_first, .. } = &listing;
    let is_group = listing.state == Some(State::Dead) && key.is_none() && topic.is_none() && !found.is_empty();
    let filters = [("Key", key), ("Topic", topic), ("Last error", error)];
    let content = html! {
        (widgets::trail(Some(mailbox)))
        div.heading {
            h1 { "Messages" }
            @if is_group {
                (widgets::group_actions(&Selection::group(mailbox, error.as_deref()), if error.is_some() { " group" } else { " all" }))
            }
        }
        nav.tabs aria-label="State" {
            @for state in [None].into_iter().chain(State::ALL.map(Some)) {
                a href=(Listing { state, ..listing.clone() }.link()) aria-current=[(state == listing.state).then_some("page")] {
                    (state.map_or("all", State::as_str))
                }
            }
        }
        @for (name, value) in filters {
            @if let Some(value) = value {
                p.filter {
                    (name) " is " span.mono { (text::excerpt(value)) } " "
                    a href=(Link::list(mailbox, listing.state)) { "Clear" }
                }
            }
        }
        section.card {
            @if !found.is_empty() { (widgets::messages(mailbox, &found, now)) }
            @else if next.is_some() { p.aside { "None so far. The next page looks further." } }
            @else { p.aside { "No messages here." } }
        }
        nav.heading aria-label="Pages" {
            span.aside {
                (if *oldest_first { "Oldest first. " } else { "Newest first. " })
                a href=(Listing { oldest_first: !oldest_first, ..listing.clone() }.link()) { "Reverse" }
            }
            div.actions {
                @if listing.after.is_some() { a.button href=(listing.link()) { "First page" } }
                @if let Some(after) = next { a.button rel="next" href=(listing.link().with("after", after)) { "Next page" } }
            }
        }
    };
    Ok(Page::new("Messages", content))
}
