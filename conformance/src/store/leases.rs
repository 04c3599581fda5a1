//! Claiming, renewing and fencing.

use super::fixture::*;
use crate::harness::{eventually, numbered};
use ackord_core::broker::Limit;
use ackord_core::lifecycle::Next;
use ackord_core::store::{Change, Claimed, Entry, Token};
use ackord_core::{Message, Progress, State};
use futures::future::join_all;
use std::time::Duration;

pub(super) async fn a_claim_leases_a_message_and_changes_only_its_version(f: &Fixture) {
    f.put([message("a")]).await;
    let before = f.entry("a").await;
    assert!(!before.leased);
    let (claimed, span) = f.timed(f.claim_one()).await;
    span.assert_has(claimed.at);
    let (token, progress) = (Token { version: before.token.version + 1, ..before.token }, Progress::default());
    assert_eq!(f.entry("a").await, Entry { token, progress: progress.clone(), leased: true });
    let at = claimed.at;
    assert_eq!(claimed, Claimed { token, message: message("a"), progress, abandoned: false, at, damage: None });
    assert_eq!(f.history("a").await, []);
}

pub(super) async fn claims_go_by_due_time_then_by_number(f: &Fixture) {
    let sent: Vec<_> = numbered("m", 12).into_iter().rev().collect();
    f.put(sent.iter().map(message)).await;
    let five = Limit { messages: 5, ..MANY };
    assert_eq!(ids(&f.claim(five, HOUR).await), sent[..5]);
    f.pass(TICK).await;
    f.apply(&sent[0], step(State::Retried, Next::After(Duration::ZERO))).await;
    f.apply(&sent[1], step(State::Retried, Next::AsBefore)).await;
    assert_eq!(ids(&f.claim(five, HOUR).await), [&sent[1..2], &sent[5..9]].concat());
    assert_eq!(ids(&f.claim(five, HOUR).await), [&sent[9..], &sent[..1]].concat());
}

pub(super) async fn a_claim_ends_with_the_message_that_reaches_a_limit(f: &Fixture) {
    f.put(numbered("m", 12).iter().map(|id| Message::with_id(id, "topic", vec![7; 1000]))).await;
    for (messages, bytes, expected) in [(9, 1, 1), (9, 2000, 2), (9, 2001, 3), (2, 9000, 2), (1, usize::MAX, 1)] {
        assert_eq!(f.claim(Limit { messages, bytes }, HOUR).await.len(), expected, "{messages} or {bytes} bytes");
    }
    let rest = f.claim_all().await;
    assert_eq!(ids(&rest), numbered("m", 12)[9..], "what a claim leaves out is not leased");
    assert!(rest.iter().all(|claimed| !claimed.abandoned));
}

pub(super) async fn concurrent_claims_never_share_a_message(f: &Fixture) {
    let sent = numbered("m", 200);
    f.put(sent.iter().map(message)).await;
    let claimers = (0..4).map(|_| {
        let f = f.clone();
        tokio::spawn(async move {
            let mut mine = Vec::new();
            for _ in 0..10 {
                mine.extend(ids(&f.claim(Limit { messages: 7, ..MANY }, HOUR).await));
            }
            mine
        })
    });
    let mut claimed: Vec<_> = join_all(claimers).await.into_iter().flat_map(Result::unwrap).collect();
    claimed.extend(f.claim_ids().await);
    claimed.sort();
    assert_eq!(claimed, sent);
}

pub(super) async fn a_lease_that_runs_out_is_claimed_again_as_abandoned(f: &Fixture) {
    f.put([message("a")]).await;
    let first = f.claim(MANY, MOMENT).await.remove(0);
    let second = f.claim_when_due().await;
    assert!(second.at >= first.at + MOMENT - TICK, "the lease was cut short");
    assert!(second.abandoned);
    assert_eq!(second.token, Token { version: first.token.version + 1, ..first.token });
    assert_eq!(second.progress, Progress::default(), "a store never chooses a state");
    f.apply("a", step(State::Retried, Next::AsBefore)).await;
    assert!(!f.claim_one().await.abandoned, "a change ended that lease");
}

pub(super) async fn a_renewal_keeps_a_message_even_after_its_lease_ran_out(f: &Fixture) {
    let token = f.hold(message("a")).await.token;
    f.expire(token).await;
    assert!(f.entry("a").await.leased);
    assert_eq!(f.renew(&[token], HOUR).await, []);
    assert_eq!(f.claim_ids().await, NONE);
    assert_eq!(f.entry("a").await.token, token);
}

pub(super) async fn a_renewal_reports_stale_tokens_and_leaves_their_messages(f: &Fixture) {
    f.put(["kept", "taken", "released", "finished"].map(message)).await;
    let mut tokens: Vec<_> = f.claim_all().await.iter().map(|claimed| claimed.token).collect();
    tokens.push(Token { seq: tokens[3].seq + 1000, version: 1 });
    f.expire(tokens[1]).await;
    assert_eq!(f.claim_ids().await, ["taken"]);
    f.apply("released", step(State::Retried, Next::AsBefore)).await;
    f.finish("finished").await;
    assert_eq!(f.renew(&tokens, HOUR).await, tokens[1..]);
    assert_eq!(f.renew(&tokens[1..2], TICK).await, tokens[1..2]);
    f.pass(TICK * 2).await;
    assert_eq!(f.claim_ids().await, ["released"]);
}

pub(super) async fn a_change_with_a_stale_token_is_refused(f: &Fixture) {
    let stale = f.hold(message("a")).await.token;
    f.expire(stale).await;
    f.claim_one().await;
    let before = (f.entry("a").await, f.record("a").await);
    let nexts =
        [Next::Keep, Next::After(HOUR), Next::AsBefore, Next::Never, Next::Finish, Next::Remember, Next::Forget];
    for step in nexts.map(|next| step(State::Dead, next)).into_iter().chain([success()]) {
        assert_eq!(f.settle([Change::new(stale, step)]).await, [false], "a stale token was accepted");
    }
    assert_eq!((f.entry("a").await, f.record("a").await), before);
}

pub(super) async fn a_lease_that_ran_out_unnoticed_still_settles(f: &Fixture) {
    let token = f.hold(message("a")).await.token;
    f.expire(token).await;
    assert_eq!(f.settle([Change::new(token, success())]).await, [true]);
    assert_eq!(f.claim_ids().await, NONE);
}

pub(super) async fn one_of_several_concurrent_changes_is_applied(f: &Fixture) {
    for (id, next) in [("replayed", Next::After(HOUR)), ("finished", Next::Finish)] {
        let change = Change::new(f.hold(message(id)).await.token, step(State::Retried, next));
        let rivals = (0..6).map(|_| {
            let (f, change) = (f.clone(), change.clone());
            tokio::spawn(async move { f.settle([change]).await })
        });
        assert_eq!(join_all(rivals).await.into_iter().flat_map(Result::unwrap).filter(|won| *won).count(), 1);
        assert_eq!(f.history(id).await, [change.step.progress]);
    }
}

pub(super) async fn a_cancelled_call_is_applied_whole_or_not_at_all(f: &Fixture) {
    let sent = numbered("m", 300);
    let patience = [0, 1, 4].map(Duration::from_millis);
    for (batch, patience) in sent.chunks(100).zip(patience) {
        let _ = tokio::time::timeout(patience, f.put(batch.iter().map(message))).await;
        assert_eq!(f.listed().await.len() % 100, 0);
        f.put(batch.iter().map(message)).await;
    }
    let mut claimed = Vec::new();
    eventually("each message to be claimed once", async || {
        claimed.extend(f.claim_ids().await);
        (claimed.len() >= sent.len()).then_some(())
    })
    .await;
    claimed.sort();
    assert_eq!(claimed, sent);
}
