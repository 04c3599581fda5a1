//! Mailboxes, states and binding patterns.

use crate::seeded;
use ackord_core::broker::Binding;
use ackord_core::{Mailbox, State};
use proptest::prelude::*;

fn matches(pattern: &str, topic: &str) -> bool {
    Binding { exchange: "orders".into(), pattern: pattern.into() }.matches(topic)
}

/// The rule as it is stated, however long it takes.
fn matches_by_definition(pattern: &[&str], topic: &[&str]) -> bool {
    match (pattern, topic) {
        (["#", rest @ ..], _) => (0..=topic.len()).any(|n| matches_by_definition(rest, &topic[n..])),
        ([part, rest @ ..], [word, words @ ..]) => (*part == "*" || part == word) && matches_by_definition(rest, words),
        _ => pattern.is_empty() && topic.is_empty(),
    }
}

#[test]
fn patterns_match_as_in_a_topic_exchange() {
    for (pattern, topic) in [("", ""), ("#", ""), ("a.#", "a"), ("#.b", "a.b"), ("a.*.c", "a..c"), ("*", "#")] {
        assert!(matches(pattern, topic), "{pattern:?} takes {topic:?}");
    }
    for (pattern, topic) in [("", "a"), ("*", ""), ("a.*", "a"), ("a*", "ab"), ("a", "A"), ("a", "#"), ("a", "a.")] {
        assert!(!matches(pattern, topic), "{pattern:?} does not take {topic:?}");
    }
}

#[test]
fn a_pattern_of_many_hashes_does_not_backtrack() {
    assert!(!matches(&format!("{}b", "#.".repeat(127)), &["a"; 128].join(".")));
}

#[test]
fn fixed_names_read_back_and_near_misses_are_refused_with_the_choices() {
    let mailboxes = ["outbox", "receipts-out", "receipts-in"].map(|text| text.parse::<Mailbox>().unwrap());
    assert_eq!(mailboxes, [Mailbox::Outbox, Mailbox::ReceiptsOut, Mailbox::ReceiptsIn]);
    assert_eq!(mailboxes.map(String::from), ["outbox", "receipts-out", "receipts-in"]);
    assert_eq!(State::ALL.map(|state| state.to_string()), ["pending", "confirmed", "returned", "retried", "dead"]);
    for state in State::ALL {
        assert_eq!(state.as_str().parse::<State>().unwrap(), state);
        assert_eq!(serde_json::to_value(state).unwrap(), state.as_str());
    }
    for text in ["", "inbox", "Outbox", "outbox:", ":inbox", "Dead", "dead "] {
        assert!(text.parse::<Mailbox>().unwrap_err().to_string().contains("inbox:NAME"));
        assert!(text.parse::<State>().unwrap_err().to_string().contains("pending"));
    }
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn matching_follows_its_definition(
        pattern in prop::collection::vec(prop::sample::select(&["a", "b", "*", "#"][..]), 0..6),
        topic in prop::collection::vec(prop::sample::select(&["a", "b"][..]), 0..6),
    ) {
        prop_assert_eq!(matches(&pattern.join("."), &topic.join(".")), matches_by_definition(&pattern, &topic));
    }

    #[test]
    fn a_mailbox_of_any_name_reads_back(name in "(?s)(outbox|inbox:|:)?.{0,8}") {
        for mailbox in [Mailbox::inbox(&name), Mailbox::Alerts(name.clone())] {
            prop_assert_eq!(mailbox.to_string().parse::<Mailbox>().unwrap(), mailbox);
        }
    }

    #[test]
    fn a_refused_name_is_quoted_without_its_control_characters(text in "(?s).{0,4}[\\x00\\x1b\\n].{0,4}") {
        for error in [text.parse::<Mailbox>().unwrap_err(), text.parse::<State>().unwrap_err()] {
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }
}
