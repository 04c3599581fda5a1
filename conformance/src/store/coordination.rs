//! The `Coordinator` trait.

use super::fixture::*;
use crate::harness::eventually;
use crate::samples;
use ackord_core::Timestamp;
use futures::future::join_all;
use std::time::Duration;

pub(super) async fn the_identity_is_short_and_plain(f: &Fixture) {
    let identity = f.store.identity();
    assert!((1..=64).contains(&identity.len()), "{identity:?}");
    assert!(identity.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'), "{identity:?}");
}

pub(super) async fn a_named_lease_has_one_holder_until_it_is_given_up(f: &Fixture) {
    let lead = async |name, holder, ttl| f.store.lead(name, holder, ttl).await.unwrap();
    assert!(lead("intake", "a", HOUR).await);
    assert!(!lead("intake", "b", HOUR).await);
    assert!(lead("another", "b", HOUR).await);
    assert!(!lead("intake", "b", Duration::ZERO).await, "only the holder can give it up");
    assert!(!lead("intake", "c", HOUR).await);
    assert!(lead("intake", "a", HOUR).await, "the holder renews it");
    lead("intake", "a", Duration::ZERO).await;
    assert!(lead("intake", "b", HOUR).await);
    assert!(!lead("intake", "a", HOUR).await);
}

pub(super) async fn a_named_lease_runs_out_unless_it_is_renewed(f: &Fixture) {
    let lead = async |name, holder, ttl| f.store.lead(name, holder, ttl).await.unwrap();
    assert!(lead("renewed", "a", MOMENT).await && lead("renewed", "a", HOUR).await);
    let start = f.now().await;
    assert!(lead("left", "a", MOMENT).await);
    eventually("the lease to run out", async || lead("left", "b", HOUR).await.then_some(())).await;
    assert!(f.now().await >= start + MOMENT - TICK, "the lease was cut short");
    assert!(!lead("renewed", "b", HOUR).await);
}

pub(super) async fn one_of_several_rivals_gets_a_named_lease(f: &Fixture) {
    let rivals = (0..8).map(|n| {
        let store = f.store.clone();
        tokio::spawn(async move { store.lead("intake", &n.to_string(), HOUR).await.unwrap() })
    });
    assert_eq!(join_all(rivals).await.into_iter().map(Result::unwrap).filter(|won| *won).count(), 1);
}

pub(super) async fn a_mark_only_rises_and_is_exact(f: &Fixture) {
    let at = |micros: usize| Timestamp::from_microsecond(1_800_000_000_123_457 + micros as i64).unwrap();
    let raise = async |name: &str, to| f.store.raise(name, to).await.unwrap();
    assert_eq!(raise("mark", Timestamp::UNIX_EPOCH).await, Timestamp::UNIX_EPOCH);
    assert_eq!(raise("mark", at(1)).await, at(1));
    assert_eq!(raise("mark", at(0)).await, at(1));
    join_all([4, 9, 2, 7, 3].map(|micros| raise("mark", at(micros)))).await;
    assert_eq!(raise("mark", Timestamp::UNIX_EPOCH).await, at(9));
    for (n, name) in samples::odd_names().iter().enumerate().rev() {
        assert_eq!(raise(name, at(n)).await, at(n), "{name:?}");
    }
    assert!(f.store.lead("mark", "a", HOUR).await.unwrap(), "marks and leases have separate names");
}
