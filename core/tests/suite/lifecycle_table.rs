//! Each transition, with its exact result.

use crate::secs;
use ackord_core::State::{Confirmed, Dead, Pending, Retried, Returned};
use ackord_core::lifecycle::{Event, Next, Rules, Step, arrive_dead, step};
use ackord_core::message::MAX_EXPECTED;
use ackord_core::receipt::ReceiptStatus::{self, Awaited, Handled, Stored};
use ackord_core::retry::Exponential;
use ackord_core::{Cause, Detail, Failure, Progress, State, Timestamp};
use std::sync::Arc;
use std::time::Duration;

const SENT: Timestamp = Timestamp::constant(1_800_000_000, 0);
const RECEIPT_TIMEOUT: Duration = secs(60);
const RETENTION: Duration = secs(9000);
const AT_ONCE: Next = Next::After(Duration::ZERO);
const RECORDED: bool = true;
const UNRECORDED: bool = false;

fn rules() -> Rules {
    let retry = Arc::new(Exponential::new(3, secs(8)).with_jitter(0.5));
    Rules { retry, receipt_timeout: RECEIPT_TIMEOUT, resends: 2, retention: RETENTION }
}

/// A `Progress` from its state, attempts, last error (or ""), and the fields of its detail that are set.
macro_rules! progress {
    ($state:expr, $attempts:expr, $error:expr $(, $field:ident: $value:expr)*) => {{
        #[allow(unused_mut)]
        let mut detail = Detail::default();
        $(detail.$field = $value;)*
        let error = Some(String::from($error)).filter(|error| !error.is_empty());
        Progress { state: $state, attempts: $attempts, error, detail }
    }};
}

/// `progress` once it was sent to the consumers `a` and `b`.
fn sent(mut progress: Progress, a: ReceiptStatus, b: ReceiptStatus) -> Progress {
    progress.detail.sent = Some(SENT);
    progress.detail.receipts = [("a".into(), a), ("b".into(), b)].into();
    progress
}

fn receipt(consumer: &str, status: ReceiptStatus) -> Event<'_> {
    Event::Receipt { consumer, status }
}

#[track_caller]
fn check(old: &Progress, event: Event<'_>, progress: Progress, next: Next, record: bool) {
    assert_eq!(step(old, event, &rules(), 0.5), Some(Step { progress, next, record }));
}

#[track_caller]
fn check_ignored(old: &Progress, event: Event<'_>) {
    assert_eq!(step(old, event, &rules(), 0.5), None, "{event:?} in {old:?}");
}

#[test]
fn default_rules_are_the_documented_ones() {
    let rules = Rules::default();
    assert_eq!((rules.receipt_timeout, rules.resends, rules.retention), (secs(600), 3, secs(604_800)));
    assert_eq!([19, 20].map(|attempt| rules.retry.next_delay(attempt, &"busy".into())), [Some(secs(300)), None]);
}

#[test]
fn a_dead_arrival_has_its_cause_and_a_storable_reason() {
    assert_eq!(arrive_dead(Cause::Broker, "a\0b"), progress!(Dead, 0, "a\u{FFFD}b", cause: Some(Cause::Broker)));
}

#[test]
fn a_claim_changes_only_a_returned_message() {
    let claimed = Event::Claimed { abandoned: false };
    check(&progress!(Returned, 1, "busy"), claimed, progress!(Retried, 1, "busy"), Next::Keep, UNRECORDED);
    for state in [Pending, Retried, Confirmed, Dead] {
        check_ignored(&progress!(state, 1, "", alone: true), claimed);
    }
}

#[test]
fn a_crash_in_company_costs_no_attempt() {
    let crashed = Event::Claimed { abandoned: true };
    let after = |crashes| progress!(Retried, 0, "", crashes: crashes, doubtful: true);
    check(&progress!(Pending, 0, ""), crashed, after(1), Next::Keep, RECORDED);
    check(&progress!(Returned, 0, ""), crashed, after(1), Next::Keep, RECORDED);
    check(&after(1), crashed, after(2), Next::Keep, UNRECORDED);
    check(&after(u8::MAX), crashed, after(u8::MAX), Next::Keep, UNRECORDED);
}

#[test]
fn a_crash_alone_costs_an_attempt_and_keeps_the_message_suspect() {
    let (crashed, error) = (Event::Claimed { abandoned: true }, "the process died while it handled this message alone");
    let alone = |attempts| progress!(Retried, attempts, "", crashes: 2, alone: true);
    check(&progress!(Retried, 0, "", crashes: 2), Event::Isolated, alone(0), Next::Keep, UNRECORDED);
    let returned = progress!(Returned, 1, error, crashes: 2, doubtful: true);
    check(&alone(0), crashed, returned, Next::After(secs(6)), RECORDED);
    let dead = progress!(Dead, 3, error, crashes: 2, doubtful: true, cause: Some(Cause::Failed));
    check(&alone(2), crashed, dead, Next::Never, RECORDED);
}

#[test]
fn a_release_only_ends_isolation() {
    for state in State::ALL {
        let old = progress!(state, 1, "busy", crashes: 2, alone: true);
        check(&old, Event::Released, progress!(state, 1, "busy", crashes: 2), Next::AsBefore, UNRECORDED);
    }
}

#[test]
fn only_a_success_with_no_past_goes_unrecorded() {
    let succeeded = Event::Succeeded { expect: &[], at: SENT };
    check(&Progress::default(), succeeded, progress!(Confirmed, 1, ""), Next::Finish, UNRECORDED);
    let troubled = progress!(Retried, 2, "busy", outages: 1, crashes: 2, alone: true, doubtful: true);
    check(&troubled, succeeded, progress!(Confirmed, 3, "busy"), Next::Finish, RECORDED);
    let interrupted = progress!(Retried, 0, "", crashes: 1, doubtful: true);
    check(&interrupted, succeeded, Progress::first_try(), Next::Finish, RECORDED);
}

#[test]
fn a_failure_backs_off_until_the_attempts_are_spent() {
    let (busy, bad) = (Failure::retryable("busy"), Failure::permanent("bad"));
    check(&Progress::default(), Event::Failed(&busy), progress!(Returned, 1, "busy"), Next::After(secs(6)), RECORDED);
    let troubled = progress!(Retried, 1, "down", outages: 3, crashes: 2, alone: true, doubtful: true);
    let returned = progress!(Returned, 2, "busy", doubtful: true);
    check(&troubled, Event::Failed(&busy), returned, Next::After(secs(12)), RECORDED);
    let dead = |attempts, error| progress!(Dead, attempts, error, cause: Some(Cause::Failed));
    check(&progress!(Retried, 2, ""), Event::Failed(&busy), dead(3, "busy"), Next::Never, RECORDED);
    check(&progress!(Retried, u32::MAX, ""), Event::Failed(&busy), dead(u32::MAX, "busy"), Next::Never, RECORDED);
    check(&Progress::default(), Event::Failed(&bad), dead(1, "bad"), Next::Never, RECORDED);
    let later = Failure::retry_after(secs(77), "later");
    check(
        &progress!(Returned, 1, ""),
        Event::Failed(&later),
        progress!(Returned, 2, "later"),
        Next::After(secs(77)),
        RECORDED,
    );
    check(&progress!(Retried, 2, ""), Event::Failed(&later), dead(3, "later"), Next::Never, RECORDED);
}

#[test]
fn an_outage_costs_no_attempt_and_is_recorded_once() {
    let down = Failure::unavailable("down");
    let after = |outages| progress!(Retried, 2, "down", outages: outages, crashes: 1, doubtful: true);
    let wait = |millis| Next::After(Duration::from_millis(millis));
    check(&progress!(Retried, 2, "", crashes: 1, alone: true), Event::Failed(&down), after(1), wait(90), RECORDED);
    check(&progress!(Pending, 2, "", crashes: 1), Event::Failed(&down), after(1), wait(90), RECORDED);
    check(&after(1), Event::Failed(&down), after(2), wait(180), UNRECORDED);
    check(&after(u8::MAX), Event::Failed(&down), after(u8::MAX), wait(9000), UNRECORDED);
}

#[test]
fn attempts_do_nothing_to_a_confirmed_or_dead_message() {
    let failures = [Failure::retryable("busy"), Failure::permanent("bad"), Failure::unavailable("down")];
    let attempts = [Event::Claimed { abandoned: true }, Event::Isolated, Event::Succeeded { expect: &[], at: SENT }];
    for event in failures.iter().map(Event::Failed).chain(attempts) {
        for (state, alone) in [(Confirmed, false), (Confirmed, true), (Dead, false), (Dead, true)] {
            check_ignored(&progress!(state, 1, "", alone: alone), event);
        }
    }
}

#[test]
fn a_confirm_waits_for_the_slowest_expected_consumer() {
    let expect = ["a".into(), "b".into()];
    let succeeded = Event::Succeeded { expect: &expect, at: SENT };
    let awaiting = Next::After(RECEIPT_TIMEOUT);
    check(&Progress::default(), succeeded, sent(progress!(Confirmed, 1, ""), Awaited, Awaited), awaiting, RECORDED);
    let stored = Next::After(RETENTION);
    for (b, next) in [(Awaited, awaiting), (Stored, stored), (ReceiptStatus::Dead, stored), (Handled, Next::Finish)] {
        let mut resent = sent(progress!(Retried, 1, "lost", resends: 1), Handled, b);
        resent.detail.sent = Some(Timestamp::UNIX_EPOCH);
        let confirmed = progress!(Confirmed, 2, "lost", resends: 1, first_sent: Some(Timestamp::UNIX_EPOCH));
        check(&resent, succeeded, sent(confirmed, Handled, b), next, RECORDED);
    }
}

#[test]
fn a_receipt_raises_one_consumers_status() {
    let confirmed = |a, b| sent(progress!(Confirmed, 1, ""), a, b);
    check(&confirmed(Awaited, Awaited), receipt("a", Handled), confirmed(Handled, Awaited), Next::AsBefore, RECORDED);
    let stored = Next::After(RETENTION);
    check(&confirmed(Handled, Awaited), receipt("b", Stored), confirmed(Handled, Stored), stored, RECORDED);
    check(&confirmed(Handled, Stored), receipt("b", Handled), confirmed(Handled, Handled), Next::Finish, RECORDED);
    for event in [receipt("a", Handled), receipt("a", Stored), receipt("b", Awaited), receipt("stranger", Handled)] {
        check_ignored(&confirmed(Handled, Awaited), event);
    }
}

#[test]
fn a_receipt_that_overtakes_the_confirm_is_kept_for_it() {
    let early = |names: &[&str]| progress!(Pending, 0, "", receipts: names.iter().map(|name| (name.to_string(), Handled)).collect());
    check(&Progress::default(), receipt("a", Handled), early(&["a"]), Next::AsBefore, RECORDED);
    let succeeded = Event::Succeeded { expect: &["a".into(), "b".into()], at: SENT };
    let confirmed = sent(progress!(Confirmed, 1, ""), Handled, Handled);
    check(&early(&["a", "b", "stranger"]), succeeded, confirmed, Next::Finish, RECORDED);

    let names: Vec<_> = (0..MAX_EXPECTED).map(|n| n.to_string()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    check(&early(&names[1..]), receipt("0", Handled), early(&names), Next::AsBefore, RECORDED);
    check_ignored(&early(&names), receipt("one too many", Handled));
}

#[test]
fn an_overdue_message_is_resent_until_it_dies() {
    let confirmed = |resends, a| sent(progress!(Confirmed, 1, "", resends: resends), a, Awaited);
    check(&confirmed(0, Stored), Event::StillAwaited, confirmed(0, Stored), Next::After(RECEIPT_TIMEOUT), UNRECORDED);
    for resends in [0, 1] {
        let resent = sent(progress!(Retried, 1, "no receipt from a, b", resends: resends + 1), Awaited, Awaited);
        check(&confirmed(resends, Awaited), Event::Overdue { at: SENT }, resent, AT_ONCE, RECORDED);
    }
    let dead = progress!(Dead, 1, "no receipt from b", resends: 2, cause: Some(Cause::NoReceipt));
    check(&confirmed(2, Stored), Event::Overdue { at: SENT }, sent(dead, Stored, Awaited), Next::Never, RECORDED);
}

#[test]
fn a_message_whose_id_consumers_may_soon_forget_dies_instead_of_being_resent() {
    let half = RETENTION / 2;
    let first_send = sent(progress!(Confirmed, 1, "", overtaken: true), Handled, Awaited);
    let mut later_send = first_send.clone();
    (later_send.detail.first_sent, later_send.detail.sent) = (Some(SENT), Some(SENT + half - secs(1)));
    for old in [first_send, later_send] {
        let (mut resent, mut dead) = (old.clone(), old.clone());
        (resent.state, resent.detail.resends, resent.error) = (Retried, 1, Some("no receipt from b".into()));
        check(&old, Event::Overdue { at: SENT + half - secs(1) }, resent, AT_ONCE, RECORDED);
        (dead.state, dead.detail.cause) = (Dead, Some(Cause::NoReceipt));
        dead.error = Some("no receipt from b, and it is too old to send again safely".into());
        check(&old, Event::Overdue { at: SENT + half }, dead.clone(), Next::Never, RECORDED);
        check(&old, Event::Overtaken { at: SENT + half }, dead, Next::Never, RECORDED);
    }
}

#[test]
fn an_overtaken_message_gets_one_grace_for_each_send() {
    let awaited = |progress| sent(progress, Stored, Awaited);
    let (confirmed, warned) =
        (awaited(progress!(Confirmed, 1, "")), awaited(progress!(Confirmed, 1, "", overtaken: true)));
    check(&confirmed, Event::Overtaken { at: SENT }, warned.clone(), Next::After(secs(15)), UNRECORDED);
    let resent = awaited(progress!(Retried, 1, "no receipt from b", resends: 1, overtaken: true));
    check(&warned, Event::Overtaken { at: SENT }, resent.clone(), AT_ONCE, RECORDED);
    let succeeded = Event::Succeeded { expect: &["a".into(), "b".into()], at: SENT };
    let again = awaited(progress!(Confirmed, 2, "no receipt from b", resends: 1, first_sent: Some(SENT)));
    check(&resent, succeeded, again, Next::After(RECEIPT_TIMEOUT), RECORDED);
}

#[test]
fn a_message_that_every_consumer_has_is_finished_when_its_time_is_up() {
    for event in [Event::StillAwaited, Event::Overtaken { at: SENT }, Event::Overdue { at: SENT }] {
        let arrived = |state| sent(progress!(state, 1, ""), Stored, ReceiptStatus::Dead);
        check(&arrived(Confirmed), event, arrived(Confirmed), Next::Finish, RECORDED);
        for state in [Pending, Returned, Retried, Dead] {
            check_ignored(&arrived(state), event);
        }
    }
}

#[test]
fn the_last_late_receipt_ends_a_death_or_a_resend() {
    let dead = |a| sent(progress!(Dead, 3, "lost", resends: 2, cause: Some(Cause::NoReceipt)), a, Awaited);
    let confirmed = |b| sent(progress!(Confirmed, 3, "lost", resends: 2), Handled, b);
    check(&dead(Awaited), receipt("a", Handled), dead(Handled), Next::AsBefore, RECORDED);
    check(&dead(Handled), receipt("b", Stored), confirmed(Stored), Next::After(RETENTION), RECORDED);
    let resent = sent(progress!(Retried, 3, "lost", resends: 2), Handled, Awaited);
    check(&resent, receipt("b", Handled), confirmed(Handled), Next::Finish, RECORDED);
}

#[test]
fn a_replay_starts_afresh_and_a_live_copy_undoes_only_the_brokers_kill() {
    let revived = progress!(Retried, 0, "why", doubtful: true);
    for cause in [Cause::Failed, Cause::NoReceipt, Cause::Broker] {
        let dead = progress!(Dead, 3, "why", crashes: 2, resends: 2, doubtful: true, cause: Some(cause));
        check(&dead, Event::Replayed, revived.clone(), AT_ONCE, RECORDED);
        match cause {
            Cause::Broker => check(&dead, Event::LiveCopy, revived.clone(), AT_ONCE, RECORDED),
            _ => check_ignored(&dead, Event::LiveCopy),
        }
    }
}

#[test]
fn operators_act_on_dead_messages_only() {
    let [remember, forget] = [true, false].map(|remember| Event::Discarded { remember });
    let dead = arrive_dead(Cause::Broker, "expired");
    check(&dead, remember, dead.clone(), Next::Remember, UNRECORDED);
    check(&dead, forget, dead.clone(), Next::Forget, UNRECORDED);
    for state in [Pending, Confirmed, Returned, Retried] {
        for event in [Event::Replayed, Event::LiveCopy, remember, forget] {
            check_ignored(&Progress { state, ..dead.clone() }, event);
        }
    }
}
