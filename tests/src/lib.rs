//! What the fault tests and the soak share: the roles of the `player` program, its business tables, and their checker.
//!
//! The player is a small takeaway. Its sender commits orders, and its consumer writes a dispatch for each.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod books;
mod player;
mod role;
mod tally;

pub use books::Books;
pub use player::{Player, Usage};
pub use role::{Cue, Event, Mishap, Moment, Role, Sending, Style, Trap, order};
pub use tally::Tally;
