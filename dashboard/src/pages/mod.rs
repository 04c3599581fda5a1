//! One module for each page.

pub(crate) mod act;
mod body;
pub(crate) mod job;
pub(crate) mod list;
pub(crate) mod login;
pub(crate) mod mailbox;
pub(crate) mod message;
pub(crate) mod overview;
pub(crate) mod search;
mod timeline;
