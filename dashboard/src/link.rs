//! Addresses. Pages are siblings and links are relative, so they work under any path and behind any proxy.
//!
//! Users' text goes only in the query. A path would lose an id such as `..`, and a form's field would have its
//! newlines rewritten by the browser.

use ackord::{Mailbox, State};
use axum::response::Redirect;
use maud::Render;
use url::form_urlencoded::byte_serialize;

#[derive(Clone)]
#[must_use]
pub(crate) struct Link(String);

impl Link {
    pub fn to(page: &'static str) -> Self {
        Self(page.into())
    }

    pub fn within(page: &'static str, mailbox: &Mailbox) -> Self {
        Self::to(page).with("mailbox", mailbox)
    }

    pub fn mailbox(mailbox: &Mailbox) -> Self {
        Self::within("mailbox", mailbox)
    }

    pub fn list(mailbox: &Mailbox, state: Option<State>) -> Self {
        Self::within("messages", mailbox).with_any("state", state)
    }

    pub fn message(mailbox: &Mailbox, id: &str) -> Self {
        Self::within("message", mailbox).with("id", id)
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.0.extend([if self.0.contains('?') { "&" } else { "?" }, name, "="]);
        self.0.extend(byte_serialize(value.to_string().as_bytes()));
        self
    }

    pub fn with_any(self, name: &'static str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |link, value| link.with(name, value))
    }

    pub fn redirect(&self) -> Redirect {
        Redirect::to(&self.0)
    }
}

impl Render for Link {
    fn render_to(&self, out: &mut String) {
        self.0.render_to(out);
    }
}
