//! The parts that several pages share.

use crate::link::Link;
use crate::selection::Selection;
use crate::stall::Stall;
use crate::survey::Survey;
use crate::text::{self, count, number};
use ackord::admin::{Action, Summary};
use ackord::core::Timestamp;
use ackord::{Mailbox, State};
use maud::{Markup, html};

const MINUTES: i64 = 60;

pub(crate) fn state(state: State) -> Markup {
    html! { span.pill.(state.as_str()) { (state.as_str()) } }
}

/// The way back up from a page.
pub(crate) fn trail(mailbox: Option<&Mailbox>) -> Markup {
    html! {
        nav.trail aria-label="Breadcrumb" {
            a href="overview" { "Overview" }
            @if let Some(mailbox) = mailbox { " / " a href=(Link::mailbox(mailbox)) { (text::mailbox(mailbox)) } }
        }
    }
}

/// A mailbox's condition, in a word or two.
pub(crate) fn condition(survey: &Survey) -> Markup {
    html! {
        @if survey.is_stalled() { span.pill.dead { "stalled" } }
        @else if survey.stall.is_some() { span.pill.returned { "held up" } }
        @if survey.dead() > 0 { span.pill.dead { (number(survey.dead())) " dead" } }
        @if !survey.has_trouble() { span.pill.confirmed { "fine" } }
    }
}

/// The figures and the plot, and under them why the mailbox is stalled.
pub(crate) fn vitals(survey: &Survey) -> Markup {
    let Survey { mailbox, stats, .. } = survey;
    let figure = |label, value: u64, is_bad: bool, link: Link| {
        html! { a.figure.zero[value == 0].alarm[is_bad && value > 0] href=(link) { b { (number(value)) } (label) } }
    };
    let fullest = State::ALL.into_iter().filter(|state| state.is_waiting()).max_by_key(|state| stats.count(*state));
    html! {
        div.vitals {
            div.figures {
                (figure("dead", survey.dead(), true, Link::list(mailbox, Some(State::Dead))))
                (figure(if stats.blocked_keys == 1 { "blocked key" } else { "blocked keys" }, stats.blocked_keys, true, Link::mailbox(mailbox)))
                (figure("waiting", survey.waiting(), false, Link::list(mailbox, fullest)))
                span.figure.zero[stats.oldest_waiting.is_none()] {
                    b { (stats.oldest_waiting.map_or("–".into(), text::span)) } "oldest waiting"
                }
                (figure("confirmed", stats.count(State::Confirmed), false, Link::list(mailbox, Some(State::Confirmed))))
            }
            (plot(survey))
        }
        @if let Some(why) = &survey.stall { (stall(mailbox, why)) }
    }
}

fn plot(Survey { overview, now, .. }: &Survey) -> Markup {
    let first_minute = now.as_second() / 60 - (MINUTES - 1);
    let bars = overview.throughput.iter().map(|(at, finished)| (at.as_second() / 60 - first_minute, at, *finished));
    let bars: Vec<_> = bars.filter(|(column, ..)| (0..MINUTES).contains(column)).collect();
    let peak = bars.iter().map(|(.., finished)| *finished).max().unwrap_or(0);
    let total = count(bars.iter().map(|(.., finished)| finished).sum(), "message");
    html! {
        figure.plot {
            svg viewBox={ "0 0 " (MINUTES) " 100" } preserveAspectRatio="none" role="img"
                aria-label={ (total) " finished in the last hour" } {
                @for (column, at, finished) in bars {
                    @let height = (finished.saturating_mul(100) / peak.max(1)).max(3);
                    rect x=(column) y=(100 - height) width="0.75" height=(height) {
                        title { (number(finished)) " finished at " (at.strftime("%H:%M UTC")) }
                    }
                }
            }
            figcaption {
                span { "1 h ago" }
                span { @if peak == 0 { "none finished" } @else { "finished, peak " (number(peak)) "/min" } }
                span { "now" }
            }
        }
    }
}

fn stall(mailbox: &Mailbox, stall: &Stall) -> Markup {
    let link = |id: &str| html! { a.mono href=(Link::message(mailbox, id)) { (text::inline(id)) } };
    html! {
        div.notice.(if stall.is_total() { "bad" } else { "warn" }) {
            @match stall {
                Stall::Outage(reason) => {
                    b { "Waiting out an outage." } " Work goes on by itself when it ends." (text::block(reason))
                },
                Stall::Blocked => {
                    b { "Messages wait behind dead ones of their key." } " Replay or discard those to let them go on."
                },
                Stall::Failing { id, error } => {
                    b { "Attempts are failing." } " The oldest in line, " (link(id)) ", will be tried again."
                    (text::block(error))
                },
                Stall::Claimed { id } => {
                    b { "An attempt has not ended." } " A worker claimed " (link(id))
                    ". Its handler is slow, or its process has died and no other has taken over."
                },
                Stall::Behind { id } => {
                    b { "The workers are behind." } " They finish messages, but have not yet reached " (link(id)) "."
                },
                Stall::Unserved { id } => {
                    b { "Nothing seems to serve this mailbox." } " " (link(id))
                    " is due, and no worker has claimed it. Check that "
                    @match mailbox {
                        Mailbox::Inbox(_) => "its consumer is running.",
                        Mailbox::Outbox => "a relay is running and reaches the broker.",
                        _ => "the process that uses it is running.",
                    }
                },
            }
        }
    }
}

/// Links to the confirmations of both actions on a group.
pub(crate) fn group_actions(group: &Selection, what: &str) -> Markup {
    html! {
        div.actions {
            a.button href=(group.link(Action::Replay)) { "Replay" (what) "…" }
            a.button.risky href=(group.link(Action::Discard)) { "Discard" (what) "…" }
        }
    }
}

/// The commonest `limit` errors of a mailbox's dead messages.
pub(crate) fn dead_groups(survey: &Survey, limit: usize) -> Markup {
    let mailbox = &survey.mailbox;
    let groups = survey.overview.dead_errors.iter().take(limit);
    let others = survey.dead().saturating_sub(groups.clone().map(|(_, size)| size).sum());
    html! {
        ul.groups {
            @for (error, size) in groups {
                li {
                    b.size { (number(*size)) }
                    a.error.mono href=(Link::list(mailbox, Some(State::Dead)).with("error", error)) {
                        (text::excerpt(error))
                    }
                    (group_actions(&Selection::group(mailbox, Some(error)), ""))
                }
            }
            @if others > 0 {
                li {
                    b.size { (number(others)) }
                    a.error href=(Link::list(mailbox, Some(State::Dead))) { "with other errors" }
                }
            }
        }
    }
}

pub(crate) fn messages(mailbox: &Mailbox, messages: &[Summary], now: Timestamp) -> Markup {
    html! {
        table.messages {
            thead { tr { th { "Id" } th { "State" } th { "Key" } th { "Topic" } th.end { "Attempts" } th.end { "Stored" } } }
            @for Summary { id, topic, key, created, progress, .. } in messages {
                tbody {
                    tr {
                        td.mono.id { a href=(Link::message(mailbox, id)) { (text::inline(id)) } }
                        td { (state(progress.state)) }
                        td.mono { @if let Some(key) = key { (text::inline(key)) } }
                        td.mono { (text::inline(topic)) }
                        td.end.attempts { (progress.attempts) }
                        td.end.stored-at { (text::relative(*created, now)) }
                    }
                    @if let Some(error) = progress.error.as_ref().filter(|_| progress.state != State::Confirmed) {
                        tr { td.mono.why colspan="6" { (text::excerpt(error)) } }
                    }
                }
            }
        }
    }
}

/// Why some replays must be forced.
pub(crate) fn force_warning() -> Markup {
    html! {
        div.notice.warn {
            b { "A forced replay may have a message handled twice." }
            " It has to be forced when an earlier send may have arrived, and the message is older than the time for which \
            consumers remember ids. Check first that they did not handle it, or that a repeat does no harm."
        }
    }
}
