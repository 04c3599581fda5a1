//! One mailbox: its figures, its dead by error, and its blocked keys.

use crate::link::Link;
use crate::page::{Answer, Page, Params};
use crate::selection::Selection;
use crate::survey::{LISTED, Survey};
use crate::text::{self, number};
use crate::{Shared, widgets};
use ackord::{Mailbox, State};
use maud::{Markup, html};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Which {
    mailbox: Mailbox,
}

pub(crate) async fn show(dashboard: Shared, Params(Which { mailbox }): Params<Which>) -> Answer {
    let ackord = &dashboard.ackord;
    let (mut stats, now) = tokio::try_join!(ackord.store().stats(), ackord.store().now())?;
    let survey = Survey::take(ackord, mailbox.clone(), stats.remove(&mailbox).unwrap_or_default(), now).await?;
    let is_empty = survey.stats.counts.is_empty();
    let content = html! {
        (widgets::trail(None))
        div.heading {
            div.title {
                h1 { (text::mailbox(&mailbox)) }
                @if is_empty && !survey.has_trouble() { span.pill { "empty" } } @else { (widgets::condition(&survey)) }
            }
            span.aside { "as of " (text::clock(now)) }
        }
        nav.tabs aria-label="Lists" {
            a href=(Link::list(&mailbox, None)) { "all messages" }
            @for state in State::ALL {
                a href=(Link::list(&mailbox, Some(state))) { (state) " " b { (number(survey.stats.count(state))) } }
            }
        }
        section.card { (widgets::vitals(&survey)) }
        @if survey.dead() > 0 {
            section.card {
                div.heading {
                    h2 { "Dead messages, by last error" }
                    (widgets::group_actions(&Selection::group(&mailbox, None), " all"))
                }
                (widgets::dead_groups(&survey, LISTED))
            }
        }
        @if survey.stats.blocked_keys > 0 { (blocked_keys(&survey)) }
    };
    Ok(Page::new("Mailbox", content))
}

fn blocked_keys(Survey { mailbox, stats, overview, .. }: &Survey) -> Markup {
    let listed = overview.blocked_keys.len() as u64;
    html! {
        section.card {
            h2 { "Blocked keys" }
            p.aside {
                "Later messages of a key wait until its dead message is replayed or discarded."
                @if listed < stats.blocked_keys {
                    " These are the oldest " (listed) " of " (number(stats.blocked_keys)) "; search finds any other."
                }
            }
            table {
                thead { tr { th { "Key" } th { "Blocked by" } th.end { "Behind it" } } }
                tbody {
                    @for held in &overview.blocked_keys {
                        tr {
                            td.mono { a href=(Link::list(mailbox, None).with("key", &held.key)) { (text::inline(&held.key)) } }
                            td.mono { a href=(Link::message(mailbox, &held.blocker)) { (text::inline(&held.blocker)) } }
                            td.end { (number(held.followers)) }
                        }
                    }
                }
            }
        }
    }
}
