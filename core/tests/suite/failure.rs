use ackord_core::{Error, Failure, FailureKind};
use std::io;

#[test]
fn a_huge_reason_is_cut_on_a_character_boundary_and_has_no_nul() {
    for (shift, unit) in (0..4).flat_map(|shift| ["🍜", "\0", "語\0"].map(|unit| (shift, unit))) {
        let text = "x".repeat(shift) + &unit.repeat((1 << 20) / unit.len());
        let reason = Failure::retryable(text.clone()).reason();
        assert!((Failure::MAX_REASON - 3..=Failure::MAX_REASON).contains(&reason.len()), "{}", reason.len());
        assert!(!reason.contains('\0') && text.starts_with(&reason.replace('\u{FFFD}', "\0")));
    }
}

#[test]
fn a_reason_says_each_cause_once() {
    let error = Error::config("the file cannot be opened").because(io::Error::other("no permission"));
    assert_eq!(Failure::from(error).to_string(), "the file cannot be opened: no permission");
}

#[test]
fn only_an_outage_of_ackords_own_converts_to_unavailable() {
    assert_eq!(Failure::from(Error::unavailable("down")).kind(), FailureKind::Unavailable);
    assert_eq!(Failure::from(Error::config("wrong")).kind(), FailureKind::Retryable);
    let failure = Failure::from(Error::config("wrong").because(io::Error::other("why")));
    assert_eq!(failure.find::<io::Error>().unwrap().to_string(), "why");
    assert_eq!(Failure::from(io::Error::other("any")).kind(), FailureKind::Retryable);
}
