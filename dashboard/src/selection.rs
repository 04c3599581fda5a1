//! Which dead messages an action is for.

use crate::link::Link;
use crate::survey::LISTED;
use crate::text;
use ackord::admin::{Action, Filter, Operation};
use ackord::{Ackord, Error, Mailbox, State, Store};
use maud::{Markup, html};
use serde::Deserialize;

/// One message, those with one last error, or with neither given all the dead of the mailbox.
///
/// A misspelt field is refused, since leaving it out would widen the action.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    pub mailbox: Mailbox,
    pub id: Option<String>,
    pub error: Option<String>,
    #[serde(default)]
    pub force: bool,
    /// How many messages the operator was shown.
    pub count: Option<usize>,
    /// The number of the newest dead message at that time.
    pub through: Option<i64>,
}

impl Selection {
    pub fn group(mailbox: &Mailbox, error: Option<&str>) -> Self {
        let error = error.map(Into::into);
        Self { mailbox: mailbox.clone(), id: None, error, force: false, count: None, through: None }
    }

    pub fn one(mailbox: &Mailbox, id: &str) -> Self {
        Self { id: Some(id.into()), ..Self::group(mailbox, None) }
    }

    /// Where a GET asks for confirmation and a POST acts.
    pub fn link(&self, action: Action) -> Link {
        let page = if action == Action::Replay { "replay" } else { "discard" };
        self.link_to(page)
            .with_any("force", self.force.then_some(true))
            .with_any("count", self.count)
            .with_any("through", self.through)
    }

    pub fn link_to(&self, page: &'static str) -> Link {
        Link::within(page, &self.mailbox).with_any("id", self.id.as_ref()).with_any("error", self.error.as_ref())
    }

    pub fn operation<'a>(&self, ackord: &'a Ackord, action: Action) -> Operation<'a> {
        let operation = Operation::new(&**ackord.store(), self.mailbox.clone(), action);
        self.error.iter().fold(operation, Operation::exact_error).force(self.force).retention(ackord.retention())
    }

    /// How many messages of the group are dead now, or `None` if its error is not among the commonest.
    pub async fn size(&self, store: &dyn Store) -> Result<Option<u64>, Error> {
        let Some(error) = &self.error else {
            return Ok(Some(store.stats().await?.get(&self.mailbox).map_or(0, |stats| stats.count(State::Dead))));
        };
        let limit = 8 * LISTED;
        let groups = store.overview(&self.mailbox, limit).await?.dead_errors;
        let size = groups.iter().find(|(text, _)| text == error).map(|(_, size)| *size);
        Ok(size.or((groups.len() < limit).then_some(0)))
    }

    /// Whether the group, apart from messages stored since, is no longer of the size that the operator was shown.
    pub async fn has_changed(&self, ackord: &Ackord) -> Result<bool, Error> {
        let Some((count, through)) = self.count.zip(self.through) else { return Ok(false) };
        // These are counted first, so that a death between the two counts is a change and hides none.
        let newer = Filter { after: Some(through), limit: usize::MAX, ..Filter::default() };
        let newer = self.operation(ackord, Action::Discard).dry_run(true).on_all(newer, |_| ()).await?;
        let expected = count.saturating_add(newer.done.len() + newer.skipped.len());
        Ok(self.size(&**ackord.store()).await? != Some(expected as u64))
    }

    pub fn describe(&self) -> Markup {
        html! {
            dl.facts {
                dt { "Mailbox" } dd { a href=(Link::mailbox(&self.mailbox)) { (text::mailbox(&self.mailbox)) } }
                @if let Some(id) = &self.id {
                    dt { "Message" } dd.mono { a href=(Link::message(&self.mailbox, id)) { (text::inline(id)) } }
                } @else {
                    dt { "Last error" }
                    dd { @if let Some(error) = &self.error { (text::block(error)) } @else { "Any" } }
                }
            }
        }
    }
}
