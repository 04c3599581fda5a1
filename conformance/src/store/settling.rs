//! What each `Next` does, and follow-ups.

use super::fixture::*;
use crate::samples;
use ackord_core::lifecycle::{Next, Step};
use ackord_core::message::MAX_DELAY;
use ackord_core::store::{Change, Entry, Token};
use ackord_core::{Mailbox, Progress, State};

/// Applies `step` to a leased message, and checks that its lease ends and its version rises by one.
async fn end_lease(f: &Fixture, id: &str, step: Step) -> Span {
    let token = f.entry(id).await.token;
    let ((), span) = f.timed(f.apply(id, step.clone())).await;
    let token = Token { version: token.version + 1, ..token };
    assert_eq!(f.entry(id).await, Entry { token, progress: step.progress, leased: false });
    span
}

pub(super) async fn keep_changes_only_the_progress(f: &Fixture) {
    let token = f.hold(message("a")).await.token;
    let (due, keep) = (f.record("a").await.due, step(State::Retried, Next::Keep));
    f.apply("a", keep.clone()).await;
    assert_eq!(f.entry("a").await, Entry { token, progress: keep.progress.clone(), leased: true });
    assert_eq!(f.record("a").await.due, due);
    assert_eq!(f.claim_ids().await, NONE);
    f.expire(token).await;
    let again = f.claim_one().await;
    assert_eq!((again.abandoned, &again.progress), (true, &keep.progress));
    assert_eq!(f.history("a").await, [keep.progress]);
}

pub(super) async fn after_makes_a_message_due_later(f: &Fixture) {
    for (id, delay) in [("decade", MAX_DELAY), ("hour", HOUR)] {
        f.hold(message(id)).await;
        let span = end_lease(f, id, step(State::Returned, Next::After(delay))).await;
        span.plus(delay).assert_has(f.record(id).await.due);
    }
    f.hold(message("soon")).await;
    let span = end_lease(f, "soon", step(State::Returned, Next::After(MOMENT))).await;
    let claimed = f.claim_when_due().await;
    assert!(claimed.at >= span.start + MOMENT - TICK && !claimed.abandoned, "{claimed:?}");
    assert_eq!((claimed.message, claimed.progress.state), (message("soon"), State::Returned));
}

pub(super) async fn as_before_leaves_the_due_time(f: &Fixture) {
    f.put(["now", "later", "never"].map(message)).await;
    let first_due = f.record("now").await.due;
    f.claim_all().await;
    f.apply("later", step(State::Returned, Next::After(HOUR))).await;
    f.apply("never", step(State::Dead, Next::Never)).await;
    let later = f.record("later").await.due;
    for (id, state, due) in
        [("now", State::Pending, first_due), ("later", State::Returned, later), ("never", State::Dead, None)]
    {
        end_lease(f, id, step(state, Next::AsBefore)).await;
        assert_eq!(f.record(id).await.due, due, "{id}");
    }
    assert_eq!(f.claim_ids().await, ["now"]);
}

pub(super) async fn never_keeps_a_message_whole_and_unclaimed(f: &Fixture) {
    let token = f.hold(message("a")).await.token;
    f.expire(token).await;
    end_lease(f, "a", step(State::Dead, Next::Never)).await;
    let record = f.record("a").await;
    assert_eq!((record.message, record.due, record.finished), (message("a"), None, None));
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn finish_closes_a_message_and_leaves_it_readable(f: &Fixture) {
    for (id, step) in [("plain", success()), ("recorded", step(State::Confirmed, Next::Finish))] {
        let token = f.hold(message(id)).await.token;
        let ((), span) = f.timed(f.apply(id, step.clone())).await;
        let record = f.record(id).await;
        span.assert_has(record.finished);
        assert_eq!((record.message, &record.progress, record.due), (message(id), &step.progress, None));
        assert_eq!(f.history(id).await, Vec::from_iter(step.record.then_some(step.progress)));
        assert_eq!(f.peek(id).await, None);
        let tokens = [token, Token { version: token.version + 1, ..token }];
        for token in tokens {
            assert_eq!(f.settle([Change::new(token, success())]).await, [false], "a closed message has no token");
        }
        assert_eq!(f.renew(&tokens[..1], HOUR).await, [token]);
    }
}

pub(super) async fn remember_hides_a_message_and_keeps_its_id(f: &Fixture) {
    f.hold(message("a")).await;
    f.discard("a").await;
    assert_eq!((f.peek("a").await, f.get("a").await), (None, None));
    assert_eq!(f.listed().await, NONE);
    assert_eq!(f.store.stats().await.unwrap().get(&f.mailbox), Some(&Default::default()));
    assert_eq!(f.store.overview(&f.mailbox, 10).await.unwrap(), Default::default());
    f.put([message("a")]).await;
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn forget_leaves_no_trace_and_frees_no_number(f: &Fixture) {
    let old = f.hold(message("a")).await.token;
    f.kill("a", "no rider").await;
    f.apply("a", Step { record: false, ..step(State::Dead, Next::Forget) }).await;
    assert_eq!((f.peek("a").await, f.get("a").await), (None, None));
    assert_eq!(f.store.stats().await.unwrap().get(&f.mailbox), None);
    let again = f.hold(message("a")).await;
    assert!(again.token.seq > old.seq, "a number was used twice");
    assert_eq!((again.progress, f.history("a").await), (Progress::default(), Vec::new()));
    assert_eq!(f.settle([Change::new(old, success())]).await, [false]);
}

pub(super) async fn the_history_has_the_recorded_steps_in_order(f: &Fixture) {
    f.hold(message("a")).await;
    let mut recorded = Vec::new();
    for attempts in 1..=24 {
        let mut step = Step { record: attempts % 2 == 0, ..step(State::Retried, Next::AsBefore) };
        step.progress.attempts = attempts;
        let ((), span) = f.timed(f.apply("a", step.clone())).await;
        recorded.extend(step.record.then_some((step.progress, span)));
    }
    let history = f.record("a").await.history;
    assert_eq!(history.len(), recorded.len());
    for (moment, (progress, span)) in history.into_iter().zip(recorded) {
        assert_eq!(moment.progress, progress);
        span.assert_has(moment.at);
    }
}

pub(super) async fn a_batch_of_changes_is_answered_one_by_one(f: &Fixture) {
    f.put(["a", "b", "c", "d", "e"].map(message)).await;
    let tokens: Vec<_> = f.claim_all().await.iter().map(|claimed| claimed.token).collect();
    f.apply("b", step(State::Retried, Next::AsBefore)).await;
    f.apply("d", step(State::Retried, Next::AsBefore)).await;
    let dies = step(State::Dead, Next::Never);
    let changes = [(4, success()), (1, success()), (2, dies.clone()), (3, dies), (0, success())];
    let applied = f.settle(changes.map(|(n, step)| Change::new(tokens[n], step))).await;
    assert_eq!(applied, [true, false, true, false, true]);
    assert_eq!(f.stats().await.counts, [(State::Confirmed, 2), (State::Retried, 2), (State::Dead, 1)].into());
    assert_eq!(f.claim_ids().await, ["b", "d"]);
}

pub(super) async fn follow_ups_are_stored_only_with_their_change(f: &Fixture) {
    let alerts = Fixture { mailbox: Mailbox::Alerts(f.mailbox.to_string()), ..f.clone() };
    let receipts = f.beside("receipts");
    let token = f.hold(message("a")).await.token;
    let alert = |id| samples::with_properties(message(id)).exchange("alerts");
    let change = |id, next| {
        let follow_ups = vec![(alerts.mailbox.clone(), alert(id)), (receipts.mailbox.clone(), message(id))];
        Change { follow_ups, ..Change::new(token, step(State::Retried, next)) }
    };
    assert_eq!(f.settle([change("kept", Next::Keep)]).await, [true]);
    assert_eq!(alerts.claim_one().await.message, alert("kept"));
    assert_eq!(f.settle([Change { step: success(), ..change("finished", Next::Finish) }]).await, [true]);
    assert_eq!(f.settle([change("stale", Next::Never)]).await, [false]);
    assert_eq!(alerts.claim_ids().await, ["finished"]);
    assert_eq!(receipts.claim_ids().await, ["finished", "kept"]);
}

pub(super) async fn a_follow_up_whose_id_is_held_is_skipped(f: &Fixture) {
    let receipts = f.beside("receipts");
    receipts.hold(message("finished")).await;
    receipts.finish("finished").await;
    receipts.put([message("open")]).await;
    f.put(["a", "b"].map(message)).await;
    let follow_ups = ["finished", "open", "new"].map(|id| (receipts.mailbox.clone(), message(id).header("late", true)));
    let changes = f
        .claim_all()
        .await
        .into_iter()
        .map(|claimed| Change { follow_ups: follow_ups.to_vec(), ..Change::new(claimed.token, success()) });
    assert_eq!(f.settle(changes).await, [true, true]);
    assert_eq!(receipts.claim_ids().await, ["new", "open"]);
    assert_eq!(receipts.record("open").await.message, message("open"));
}
