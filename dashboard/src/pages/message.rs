//! One message: how it stands, what it holds, and its story.

use super::{body, timeline};
use crate::link::Link;
use crate::page::{Answer, Page, Params, Trouble};
use crate::selection::Selection;
use crate::{Shared, text, widgets};
use ackord::admin::{Action, Record};
use ackord::core::{Cause, Timestamp};
use ackord::{Mailbox, Message, ReceiptStatus, State, Value};
use maud::{Markup, html};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Which {
    mailbox: Mailbox,
    id: String,
    /// Whether to keep reloading until an attempt has ended.
    #[serde(default)]
    follow: bool,
}

pub(crate) async fn show(dashboard: Shared, Params(Which { mailbox, id, follow }): Params<Which>) -> Answer {
    let store = dashboard.ackord.store();
    let record = store.get(&mailbox, &id).await?.ok_or_else(Trouble::no_such_message)?;
    let now = store.now().await?;
    let Record { message, progress, .. } = &record;
    let is_live = follow && progress.state == State::Retried;
    let content = html! {
        (widgets::trail(Some(&mailbox)))
        div.heading { div.title { h1.mono { (text::inline(&id)) } (widgets::state(progress.state)) } }
        (standing(&mailbox, &record, now))
        @if is_live {
            p.aside { "This page reloads until the attempt ends. " a href=(Link::message(&mailbox, &id)) { "Stop" } }
        }
        div.columns {
            div {
                section.card { h2 { "Message" } (facts(&mailbox, &record, now)) }
                @if !message.headers.is_empty() { section.card { h2 { "Headers" } (headers(message)) } }
                section.card { (body::show(&record)) }
            }
            div {
                @if !message.expect.is_empty() { section.card { h2 { "Receipts" } (receipts(&record)) } }
                section.card { h2 { "Timeline" } (timeline::show(&mailbox, &record, now)) }
            }
        }
    };
    Ok(Page { is_live, ..Page::new("Message", content) })
}

/// What has become of the message, and what the operator can do about it.
fn standing(mailbox: &Mailbox, Record { message, progress, due, blocker, .. }: &Record, now: Timestamp) -> Markup {
    let this = Selection::one(mailbox, &message.id);
    let (tone, headline) = match (progress.state, progress.detail.cause) {
        (State::Dead, Some(Cause::Broker)) => ("bad", "The broker dead-lettered it".into()),
        (State::Dead, Some(Cause::NoReceipt)) => ("bad", "It died for want of a receipt".into()),
        (State::Dead, _) if progress.attempts == 0 => ("bad", "It could not be used as it arrived".into()),
        (State::Dead, _) => ("bad", format!("It died after {}", text::count(progress.attempts.into(), "attempt"))),
        (State::Confirmed, _) if progress.detail.receipts.values().any(|status| *status == ReceiptStatus::Dead) => {
            ("warn", "It was delivered, and died in a consumer's inbox. Replay it there.".into())
        }
        (State::Confirmed, _) if matches!(mailbox, Mailbox::Inbox(_)) => ("good", "It was handled".into()),
        (State::Confirmed, _) if *mailbox == Mailbox::Outbox => ("good", "The broker confirmed it".into()),
        (State::Confirmed, _) => ("good", "It is done".into()),
        _ if blocker.is_some() => ("warn", "It waits for an earlier message of its key".into()),
        (State::Pending, _) => ("calm", "It waits for its first attempt".into()),
        (State::Returned, _) => ("warn", "It failed, and will be tried again".into()),
        (State::Retried, _) => ("warn", String::from("It is being tried again")),
    };
    html! {
        section.card.standing.(tone) {
            h2 { (headline) }
            @if let Some(error) = progress.error.as_ref().filter(|_| progress.state != State::Confirmed) {
                (text::block(error))
            }
            @if let Some(blocker) = blocker {
                p { "Blocked by " a.mono href=(Link::message(mailbox, blocker)) { (text::inline(blocker)) } "." }
            } @else if let Some(due) = due.filter(|_| progress.state.is_waiting()) {
                p { "Due " (text::relative(due, now)) "." }
            }
            @if progress.state == State::Dead {
                div.actions {
                    form method="post" action=(this.link(Action::Replay)) { button.primary { "Replay" } }
                    a.button.risky href=(this.link(Action::Discard)) { "Discard…" }
                    @if let Some(key) = message.key.as_ref().filter(|_| progress.holds_key()) {
                        span.aside {
                            "Until then, " a href=(Link::list(mailbox, None).with("key", key)) { "later messages of its key" } " wait."
                        }
                    }
                }
            }
        }
    }
}

fn facts(mailbox: &Mailbox, Record { message, created, .. }: &Record, now: Timestamp) -> Markup {
    let properties = serde_json::to_value(&message.properties).unwrap_or_default();
    html! {
        dl.facts {
            dt { "Topic" }
            dd.mono { a href=(Link::list(mailbox, None).with("topic", &message.topic)) { (text::inline(&message.topic)) } }
            @if let Some(key) = &message.key {
                dt { "Key" } dd.mono { a href=(Link::list(mailbox, None).with("key", key)) { (text::inline(key)) } }
            }
            @if let Some(exchange) = &message.exchange { dt { "Exchange" } dd.mono { (text::inline(exchange)) } }
            dt { "Stored" } dd { (text::clock(*created)) ", " (text::relative(*created, now)) }
            @if let Some(delay) = message.delay { dt { "Delay" } dd { (text::span(delay)) } }
            @if message.broadcast { dt { "Broadcast" } dd { "It needs no listener." } }
            @for (name, property) in properties.as_object().into_iter().flatten() {
                dt { (name.replace('_', " ")) } dd.mono { (value(&property.into())) }
            }
        }
        p { a href=(Link::to("search").with("q", &message.id)) { "Find this id in other mailboxes" } }
    }
}

fn headers(message: &Message) -> Markup {
    html! {
        dl.facts.verbatim.mono {
            @for (name, header) in &message.headers { dt { (text::inline(name)) } dd { (value(header)) } }
        }
    }
}

fn value(value: &Value) -> Markup {
    match value.as_str() {
        Some(text) => text::inline(text),
        None => text::inline(&serde_json::to_string(value).unwrap_or_default()),
    }
}

fn receipts(Record { message, progress, .. }: &Record) -> Markup {
    html! {
        dl.facts.verbatim {
            @for consumer in &message.expect {
                @let status = progress.detail.receipts.get(consumer).unwrap_or(&ReceiptStatus::Awaited).as_str();
                dt.mono { (text::inline(consumer)) } dd { span.pill.(status) { (status) } }
            }
        }
    }
}
