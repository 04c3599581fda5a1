//! A message's body, as text if it is text and as hexadecimal if not.

use crate::text::{self, count, number};
use ackord::admin::Record;
use maud::{Markup, html};

const MAX_TEXT: usize = 64 * 1024;
const MAX_BINARY: usize = 4 * 1024;
const ROW: usize = 16;

pub(super) fn show(Record { message, finished, .. }: &Record) -> Markup {
    let body = &message.body[..];
    let (form, shown, content) = match str::from_utf8(body).ok().filter(|text| !text.contains('\0')) {
        Some(whole) => {
            let end = whole.floor_char_boundary(MAX_TEXT);
            ("text", end, text::block(&whole[..end]))
        }
        None => {
            let end = body.len().min(MAX_BINARY);
            ("hex", end, text::block(&hex(&body[..end])))
        }
    };
    html! {
        div.title {
            h2 { "Body" }
            span.aside {
                @if shown < body.len() { "the first " (number(shown as u64)) " of " }
                (count(body.len() as u64, "byte"))
                @if shown > 0 { ", as " (form) }
            }
        }
        @if shown > 0 { div.body.(form) { (content) } }
        @else if finished.is_some() { p.aside { "It was empty, or clean-up has dropped it." } }
    }
}

fn hex(bytes: &[u8]) -> String {
    let row = |(index, row): (usize, &[u8])| {
        let digits: String = row.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String = row.iter().map(|&byte| if byte.is_ascii_graphic() { byte.into() } else { '.' }).collect();
        format!("{:04x}  {digits:width$} {letters}\n", index * ROW, width = 3 * ROW)
    };
    bytes.chunks(ROW).enumerate().map(row).collect()
}
