//! Every mailbox, with those in trouble first.

use crate::link::Link;
use crate::page::{Answer, Page};
use crate::survey::{AT_ONCE, Survey, is_internal};
use crate::text::{self, count, number};
use crate::{Shared, widgets};
use axum::extract::State;
use futures::{StreamExt, TryStreamExt, stream};
use maud::{Markup, html};

pub(crate) async fn show(State(dashboard): Shared) -> Answer {
    let ackord = &dashboard.ackord;
    let (mut stats, now) = tokio::try_join!(ackord.store().stats(), ackord.store().now())?;
    let health = ackord.health();
    // An inbox whose broker has never been reached is empty, and so unknown to the store.
    for problem in health.problems {
        stats.entry(problem.mailbox).or_default();
    }
    let surveys = stream::iter(stats).map(|(mailbox, stats)| Survey::take(ackord, mailbox, stats, now));
    let mut surveys: Vec<_> = surveys.buffered(AT_ONCE).try_collect().await?;
    surveys.sort_by_key(|survey| (!survey.has_trouble(), is_internal(&survey.mailbox), !survey.is_stalled()));
    let (prominent, modest): (Vec<_>, Vec<_>) =
        surveys.iter().partition(|survey| survey.has_trouble() || !is_internal(&survey.mailbox));
    let content = html! {
        div.heading {
            h1 { (verdict(&surveys)) }
            a.aside href="overview" title="Reload" { "as of " (text::clock(now)) }
        }
        @if health.stopped {
            p.notice.bad { b { "This process has stopped its work." } " The figures are the store's, and are current." }
        }
        @for survey in prominent { (card(survey)) }
        @if !modest.is_empty() {
            p.internal {
                "Internal mailboxes, all fine: "
                @for survey in modest {
                    span {
                        a href=(Link::mailbox(&survey.mailbox)) { (text::mailbox(&survey.mailbox)) }
                        @if survey.waiting() > 0 { " (" (number(survey.waiting())) " waiting)" }
                    }
                }
            }
        }
    };
    Ok(Page::new("Overview", content))
}

fn verdict(surveys: &[Survey]) -> String {
    let dead: u64 = surveys.iter().map(Survey::dead).sum();
    let stalled = surveys.iter().filter(|survey| survey.is_stalled()).count() as u64;
    let stalled_text = format!("{} stalled {}", number(stalled), if stalled == 1 { "mailbox" } else { "mailboxes" });
    match (dead, stalled) {
        _ if surveys.is_empty() => "No messages yet".into(),
        (0, 0) if surveys.iter().any(Survey::has_trouble) => "Some messages are held up".into(),
        (0, 0) => "Nothing needs you".into(),
        (_, 0) => count(dead, "dead message"),
        (0, _) => stalled_text,
        _ => format!("{}, {stalled_text}", count(dead, "dead message")),
    }
}

fn card(survey: &Survey) -> Markup {
    html! {
        section.card.bad[survey.dead() > 0 || survey.is_stalled()] {
            div.title {
                h2 { a href=(Link::mailbox(&survey.mailbox)) { (text::mailbox(&survey.mailbox)) } }
                (widgets::condition(survey))
            }
            (widgets::vitals(survey))
            @if survey.dead() > 0 { (widgets::dead_groups(survey, 3)) }
        }
    }
}
