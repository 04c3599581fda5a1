//! How far an action on a group has got, and at its end what is left.

use crate::jobs::Tally;
use crate::link::Link;
use crate::page::{Answer, Page, Params};
use crate::selection::Selection;
use crate::text::{self, count, number};
use crate::{Shared, widgets};
use ackord::admin::Action;
use ackord::{Mailbox, State};
use maud::{Markup, html};
use serde::Deserialize;

/// The group is named beside the job, so that a process which does not know the job can still say what is left.
#[derive(Deserialize)]
pub(crate) struct Which {
    job: String,
    mailbox: Mailbox,
    error: Option<String>,
}

pub(crate) async fn show(dashboard: Shared, Params(Which { job, mailbox, error }): Params<Which>) -> Answer {
    let group = Selection::group(&mailbox, error.as_deref());
    let tally = dashboard.jobs.tally(&job);
    let is_live = tally.as_ref().is_some_and(|tally| tally.end.is_none());
    let left = match tally.as_ref().map(|tally| &tally.end) {
        // If the store is what cut the job short, the account of it must not depend on the store.
        Some(None | Some(Err(_))) => None,
        Some(Some(Ok(()))) | None => group.size(&**dashboard.ackord.store()).await?,
    };
    let content = html! {
        section.card.dialog {
            @if let Some(tally) = &tally { (account(tally, &group)) } @else {
                h1 { "This process does not know that action" }
                (group.describe())
                p.notice.warn {
                    "Another copy of the service is running it, or a restart has cut it short. Reload to see whether \
                    the count of dead messages still falls. If it does not, start the action again: that is safe."
                }
            }
            @match left {
                Some(0) => p { "No such message is dead now." },
                Some(left) => p {
                    "Dead now: "
                    a href=(Link::list(&mailbox, Some(State::Dead)).with_any("error", error.as_ref())) {
                        (count(left, "such message"))
                    } "."
                },
                None => {},
            }
            div.actions { a.button href=(Link::mailbox(&mailbox)) { "Back to the mailbox" } }
        }
    };
    Ok(Page { is_live, ..Page::new("Group action", content) })
}

fn account(tally: &Tally, group: &Selection) -> Markup {
    let verb = if tally.action == Action::Replay { "Replayed" } else { "Discarded" };
    let (needs_force, not_dead) = (tally.needs_force as u64, (tally.skipped - tally.needs_force) as u64);
    html! {
        h1 { (verb) " " (count(tally.done as u64, "message")) @if tally.end != Some(Ok(())) { " so far" } }
        (group.describe())
        @match &tally.end {
            None => {
                progress max=[tally.expected] value=[tally.expected.map(|_| tally.done + tally.skipped)] {}
                p.aside { "It goes on even if you leave this page." }
            },
            Some(Err(error)) => div.notice.bad {
                b { "It stopped before the end." } " The rest are still dead. "
                a href=(group.link(tally.action)) { "Carry on with the rest…" }
                (text::block(error))
            },
            Some(Ok(())) => {},
        }
        @if not_dead > 0 { p { "Left alone, as someone else acted first: " (number(not_dead)) "." } }
        @if needs_force > 0 {
            p {
                "Left dead, as the replay has to be forced: " (number(needs_force)) ". "
                a href=(Selection { force: true, ..group.clone() }.link(Action::Replay)) { "Force the replay…" }
            }
            (widgets::force_warning())
        }
    }
}
