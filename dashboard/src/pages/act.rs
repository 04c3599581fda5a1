//! Replay and discard. A GET only asks; a POST to the same address acts.

use crate::jobs::MAX_RUNNING;
use crate::link::Link;
use crate::page::{Answer, Page, Params, Trouble};
use crate::selection::Selection;
use crate::{Dashboard, Shared, text, widgets};
use ackord::admin::{Action, Filter, Skip};
use ackord::{Mailbox, State, Store};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use maud::html;
use std::{sync::Arc, time::Duration};

/// Most groups are done within this, and then the first page that the operator sees is the result.
const SHORT_JOB: Duration = Duration::from_millis(500);

pub(crate) fn route(action: Action) -> MethodRouter<Arc<Dashboard>> {
    get(move |dashboard, selection| confirm(action, dashboard, selection))
        .post(move |dashboard, selection| perform(action, dashboard, selection))
}

async fn confirm(action: Action, dashboard: Shared, Params(selection): Params<Selection>) -> Answer {
    let store = &**dashboard.ackord.store();
    if let Some(id) = &selection.id {
        let record = store.get(&selection.mailbox, id).await?.ok_or_else(Trouble::no_such_message)?;
        let is_dead = record.progress.state == State::Dead;
        return Ok(if is_dead { question(action, &selection, "this message", None) } else { not_dead(&selection) });
    }
    ask_about_group(action, store, selection, None).await
}

async fn ask_about_group(action: Action, store: &dyn Store, mut selection: Selection, notice: Option<&str>) -> Answer {
    let newest = Filter { state: Some(State::Dead), newest_first: true, limit: 1, ..Filter::default() };
    let (size, newest) = tokio::try_join!(selection.size(store), store.list(&selection.mailbox, &newest))?;
    let Some(newest) = newest.first().filter(|_| size != Some(0)) else { return Ok(not_dead(&selection)) };
    selection.through = Some(newest.seq);
    selection.count = size.and_then(|size| size.try_into().ok());
    let what = size.map_or("every dead message with this error".into(), |size| text::count(size, "dead message"));
    Ok(question(action, &selection, &what, notice))
}

async fn perform(action: Action, dashboard: Shared, Params(selection): Params<Selection>) -> Answer<Response> {
    if let Some(id) = &selection.id {
        return perform_on_one(&dashboard, action, &selection, id).await;
    }
    if action == Action::Discard && selection.has_changed(&dashboard.ackord).await? {
        let notice = "The group has changed since you were asked. Nothing was discarded.";
        let again = ask_about_group(action, &**dashboard.ackord.store(), selection, Some(notice)).await?;
        return Ok(Page { status: StatusCode::CONFLICT, ..again }.into_response());
    }
    let Some((job, mut tally)) = dashboard.jobs.start(&dashboard.ackord, action, &selection) else {
        let cure = format!("Nothing was changed. At most {MAX_RUNNING} run at once; try again when one has ended.");
        return Err(Trouble::new(StatusCode::TOO_MANY_REQUESTS, "Too many group actions are running", &cure));
    };
    let _ = tokio::time::timeout(SHORT_JOB, tally.wait_for(|tally| tally.end.is_some())).await;
    Ok(selection.link_to("job").with("job", job).redirect().into_response())
}

async fn perform_on_one(dashboard: &Dashboard, action: Action, selection: &Selection, id: &str) -> Answer<Response> {
    let mailbox = &selection.mailbox;
    let report = selection.operation(&dashboard.ackord, action).on_ids(&[id]).await?;
    let refusal = match report.skipped.first() {
        None => {
            let name = mailbox.to_string();
            tracing::info!(?action, mailbox = ?name, ?id, selection.force, "an operator acted on a message");
            return Ok(match action {
                Action::Replay => Link::message(mailbox, id).with("follow", true).redirect().into_response(),
                Action::Discard => discarded(mailbox, id).into_response(),
            });
        }
        Some((_, Skip::NotFound)) => return Err(Trouble::no_such_message()),
        Some((_, Skip::NeedsForce)) => {
            question(action, &Selection { force: true, ..selection.clone() }, "this message", None)
        }
        Some(_) => not_dead(selection),
    };
    Ok(Page { status: StatusCode::CONFLICT, ..refusal }.into_response())
}

fn question(action: Action, selection: &Selection, what: &str, notice: Option<&str>) -> Page {
    let is_forced = selection.force && action == Action::Replay;
    let verb = match action {
        Action::Replay if is_forced => "Force the replay of",
        Action::Replay => "Replay",
        Action::Discard => "Discard",
    };
    let back = selection.link_to(if selection.id.is_some() { "message" } else { "mailbox" });
    let content = html! {
        form.card.dialog method="post" action=(selection.link(action)) {
            h1 { (verb) " " (what) "?" }
            @if let Some(notice) = notice { p.notice.bad { (notice) } }
            (selection.describe())
            @match action {
                Action::Replay if is_forced => (widgets::force_warning()),
                Action::Replay => p {
                    "A replayed message is tried again at once, under the same id and with fresh attempts. \
                    If the cause has not been fixed, it will die again."
                },
                Action::Discard => p.notice.bad {
                    b { "This cannot be undone." }
                    " A discarded message is deleted with its history, and later messages of its key go on without it."
                    @if matches!(selection.mailbox, Mailbox::Inbox(_)) {
                        " The inbox remembers its id, so sending it again will not bring it back."
                    }
                },
            }
            div.actions {
                button.primary.risky[is_forced || action == Action::Discard] { (verb) " " (what) }
                a.button href=(back) { "Cancel" }
            }
        }
    };
    Page::new("Confirm", content)
}

fn not_dead(selection: &Selection) -> Page {
    let content = html! {
        section.card.dialog {
            h1 { "Nothing here is dead" }
            (selection.describe())
            p { "Someone may have just replayed or discarded it. Nothing was changed." }
        }
    };
    Page::new("Nothing to do", content)
}

fn discarded(mailbox: &Mailbox, id: &str) -> Page {
    let content = html! {
        section.card.dialog.good {
            h1 { "Discarded " span.mono { (text::inline(id)) } }
            div.actions { a.button href=(Link::mailbox(mailbox)) { "Back to the mailbox" } }
        }
    };
    Page::new("Discarded", content)
}
