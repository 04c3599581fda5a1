//! Any text as a subject or a stream's name.
//!
//! A byte that could mean something to NATS becomes `~` and two hexadecimal digits. It is not `%`, which the server
//! takes for a format verb when it builds the subjects of acks.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':').remove(b'@').remove(b'=').remove(b'+');
const EMPTY: &str = "~";

/// One word of a subject, which is also fit to name a stream.
pub(crate) fn word(text: &str) -> String {
    if text.is_empty() { EMPTY.into() } else { utf8_percent_encode(text, ESCAPED).to_string().replace('%', "~") }
}

/// Undoes [`word`].
pub(crate) fn text(word: &str) -> String {
    if word == EMPTY { String::new() } else { percent_decode_str(&word.replace('~', "%")).decode_utf8_lossy().into() }
}

/// The subject of a queue. It keeps the dots, and is never a wildcard or one of the system's (`$…`, `_…`).
pub(crate) fn subject(queue: &str) -> String {
    let subject = queue.split('.').map(word).collect::<Vec<_>>().join(".");
    subject.strip_prefix('_').map(|rest| format!("~5F{rest}")).unwrap_or(subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_hold_nothing_that_nats_interprets() {
        for (queue, expected) in [
            ("order.placed_v-2", "order.placed_v-2"),
            ("a b\r\n", "a~20b~0D~0A"),
            ("*.>", "~2A.~3E"),
            (".a..", "~.a.~.~"),
            ("$JS.API.INFO", "~24JS.API.INFO"),
            ("_INBOX.x", "~5FINBOX.x"),
            ("~20%é", "~7E20~25~C3~A9"),
        ] {
            assert_eq!(subject(queue), expected);
            assert_eq!(text(&word(queue)), queue);
        }
        assert_eq!(text(&word("")), "");
    }
}
