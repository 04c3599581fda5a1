//! Text for people to read.

use ackord::core::Timestamp;
use comfy_table::{Table, presets::NOTHING};
use std::borrow::Cow;
use std::time::Duration;

/// Escapes what would move the cursor, end the line, reorder the text or hide in it.
///
/// The escapes are JSON's, so compact JSON keeps its value.
pub fn inert(text: &str) -> Cow<'_, str> {
    // With no early exit, this first test runs on many bytes at a time.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_active) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => safe.extend(character.escape_default()),
            _ if is_active(character) => safe.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => safe.push(character),
        }
    }
    safe.into()
}

fn is_active(character: char) -> bool {
    let is_bidi =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || is_bidi || matches!(character, '\u{200b}' | '\u{2028}' | '\u{2029}' | '\u{feff}')
}

/// Aligns rows in columns, one line to a row. The last column is not padded, and so may be of any length.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let (mut table, mut ends) = (Table::new(), Vec::new());
    table.load_style(NOTHING);
    for row in rows {
        let Some((end, cells)) = row.split_last() else { continue };
        table.add_row(cells.iter().map(|cell| inert(cell)));
        ends.push(end.clone());
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().zip(ends).map(|(start, end)| (start + &inert(&end)).trim_end().into()).collect()
}

/// A duration in its two largest units, down to seconds.
pub fn span(duration: Duration) -> String {
    let exact = humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string();
    exact.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// How long before `now` something happened.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    span(ackord::core::age(then, now))
}

/// A time in UTC, to the millisecond.
pub fn time(at: Timestamp) -> String {
    format!("{at:.3}")
}

/// A number of messages.
pub fn messages(count: impl TryInto<u64>) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => "1 message".into(),
        count => format!("{count} messages"),
    }
}
