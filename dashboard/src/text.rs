//! Users' text, numbers and times, as people read them.

use ackord::Mailbox;
use ackord::core::{Timestamp, age};
use maud::{Markup, html};
use std::time::Duration;

/// Whether a character would act on the text around it, or hide in it, rather than be seen.
pub(crate) fn is_unseen(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

fn spell_out(text: &str, is_spelled: impl Fn(char) -> bool + Copy) -> Markup {
    html! {
        @for piece in text.split_inclusive(is_spelled) {
            (piece.trim_end_matches(is_spelled))
            @if let Some(last) = piece.chars().next_back().filter(|last| is_spelled(*last)) {
                span.escape { (last.escape_default()) }
            }
        }
    }
}

/// Text from a message, within a line. Every page shows such text through this or [`block`].
pub(crate) fn inline(text: &str) -> Markup {
    html! { bdi { (spell_out(text, is_unseen)) } }
}

/// The start of a long text.
pub(crate) fn excerpt(text: &str) -> Markup {
    let end = text.floor_char_boundary(200);
    html! { (inline(&text[..end])) @if end < text.len() { "…" } }
}

/// Text that keeps its lines, in a box that it cannot leave.
pub(crate) fn block(text: &str) -> Markup {
    html! { pre { code { (spell_out(text, |character| is_unseen(character) && !matches!(character, '\n' | '\t'))) } } }
}

pub(crate) fn mailbox(mailbox: &Mailbox) -> Markup {
    inline(&mailbox.to_string())
}

/// `1,234,567`.
pub(crate) fn number(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", self::number(number / 1000), number % 1000) }
}

/// `1 dead message`, `2 dead messages`.
pub(crate) fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A length of time, as exactly as a glance needs.
pub(crate) fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..86400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{} d {} h", seconds / 86400, seconds % 86400 / 3600),
    }
}

pub(crate) fn clock(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// `5 min ago` or `in 5 min`, with the exact time on hover.
pub(crate) fn relative(at: Timestamp, now: Timestamp) -> Markup {
    html! {
        time datetime=(format!("{at:.3}")) title=(clock(at)) {
            @if at <= now { (span(age(at, now))) " ago" } @else { "in " (span(age(now, at))) }
        }
    }
}
