use crate::{secs, seeded};
use ackord_core::Failure;
use ackord_core::message::MAX_DELAY;
use ackord_core::retry::{Exponential, Fixed, RetryPolicy, decide, outage_delay};
use proptest::prelude::*;
use std::time::Duration;

fn busy() -> Failure {
    Failure::retryable("busy")
}

/// Each delay, until the policy gives up.
fn schedule(policy: &dyn RetryPolicy, random: f64) -> Vec<Duration> {
    (1..100).map_while(|attempt| decide(policy, attempt, &busy(), random)).collect()
}

#[test]
fn the_default_is_twenty_attempts_in_about_an_hour() {
    let expected = [&[1, 2, 4, 8, 16, 32, 64, 128, 256][..], &[300; 10]].concat();
    assert_eq!(schedule(&Exponential::default(), 0.0), Vec::from_iter(expected.iter().map(|delay| secs(*delay))));
    assert_eq!(
        schedule(&Exponential::default(), 1.0),
        Vec::from_iter(expected.iter().map(|delay| secs(*delay) * 4 / 5))
    );
}

#[test]
fn a_fixed_policy_allows_exactly_its_attempts_with_no_jitter() {
    assert_eq!(schedule(&Fixed::new(5, secs(2)), 0.7), [secs(2); 4]);
    for attempts in [0, 1] {
        assert_eq!(schedule(&Fixed::new(attempts, secs(2)), 0.7), []);
        assert_eq!(schedule(&Exponential::new(attempts, secs(2)), 0.7), []);
    }
}

#[test]
fn each_setting_of_an_exponential_policy_shows_in_its_schedule() {
    let policy = Exponential::new(4, secs(4));
    assert_eq!(schedule(&policy, 0.5), [4, 8, 16].map(secs));
    assert_eq!(schedule(&policy.factor(1.5), 0.5), [4, 6, 9].map(secs));
    assert_eq!(schedule(&policy.cap(secs(7)), 0.5), [4, 7, 7].map(secs));
    assert_eq!(schedule(&policy.attempts(2), 0.5), [secs(4)]);
    assert_eq!(schedule(&policy.with_jitter(0.5), 0.5), [3, 6, 12].map(secs));
    assert_eq!(schedule(&Exponential::new(3, secs(900)), 0.5), [secs(900); 2], "the cap is at least the first delay");
}

#[test]
fn the_last_attempt_number_gets_the_cap() {
    assert_eq!(Exponential::forever(secs(1)).next_delay(u32::MAX, &busy()), Some(secs(300)));
    assert_eq!(Exponential::forever(Duration::ZERO).next_delay(u32::MAX, &busy()), Some(Duration::ZERO));
    assert_eq!(Exponential::default().delay(u32::MAX), secs(300));
    assert_eq!(Exponential::default().delay(0), secs(1));
    assert_eq!(Exponential::default().next_delay(u32::MAX, &busy()), None);
}

#[test]
fn a_senseless_factor_or_jitter_leaves_the_delay_as_it_is() {
    let policy = Exponential::new(3, secs(4));
    for factor in [f64::NAN, f64::NEG_INFINITY, -2.0, 0.0, 0.5] {
        assert_eq!(schedule(&policy.factor(factor), 0.5), [secs(4); 2], "{factor}");
    }
    for jitter in [f64::NAN, f64::NEG_INFINITY, -0.5] {
        assert_eq!(schedule(&policy.with_jitter(jitter), 0.5), [4, 8].map(secs), "{jitter}");
    }
    assert_eq!(schedule(&policy.factor(f64::INFINITY), 0.5), [4, 300].map(secs));
    assert_eq!(schedule(&policy.with_jitter(f64::INFINITY), 0.5), [Duration::ZERO; 2]);
}

#[test]
fn a_failures_kind_amends_the_policy() {
    let policy = Exponential::new(2, secs(4)).with_jitter(0.5);
    assert_eq!(decide(&policy, 1, &Failure::permanent("bad"), 0.5), None);
    assert_eq!(decide(&policy, 1, &Failure::retry_after(secs(999), "later"), 0.5), Some(secs(999)));
    assert_eq!(decide(&policy, 2, &Failure::retry_after(secs(999), "later"), 0.5), None);
    assert_eq!(decide(&policy, 1, &Failure::retry_after(Duration::MAX, "never"), 0.5), Some(MAX_DELAY));
    assert_eq!(decide(&Fixed::new(2, Duration::MAX), 1, &busy(), 0.5), Some(MAX_DELAY));
}

#[test]
fn outages_back_off_from_a_tenth_of_a_second_to_ten() {
    let counts = [1, 2, 7, 8, u32::MAX];
    assert_eq!(counts.map(|count| outage_delay(count, 0.0).as_millis()), [100, 200, 6400, 10_000, 10_000]);
    assert_eq!(counts.map(|count| outage_delay(count, 1.0).as_millis()), [80, 160, 5120, 8000, 8000]);
}

fn duration() -> impl Strategy<Value = Duration> {
    prop_oneof![(0..1_000_000_u64).prop_map(Duration::from_millis), any::<Duration>()]
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn delays_never_fall_and_never_pass_the_cap(
        (first, cap) in (duration(), duration()),
        factor in prop_oneof![1.0..4.0, prop::num::f64::ANY],
        attempt in prop_oneof![0..70_u32, any::<u32>()],
    ) {
        let policy = Exponential::forever(first).factor(factor).cap(cap);
        let (delay, next) = (policy.delay(attempt), policy.delay(attempt.saturating_add(1)));
        prop_assert!(delay <= next && next <= cap);
        prop_assert_eq!(policy.next_delay(attempt, &busy()), Some(delay));
    }

    #[test]
    fn jitter_takes_off_no_more_than_its_share(millis in 0..1_000_000_u64, jitter in 0.0..=1.0, random in 0.0..=1.0) {
        let policy = Exponential::forever(Duration::from_millis(millis)).with_jitter(jitter);
        let (full, delay) = (policy.delay(1), decide(&policy, 1, &busy(), random).unwrap());
        prop_assert!(delay <= full && full - delay <= full.mul_f64(jitter));
    }

    #[test]
    fn no_setting_overflows_a_stores_clock(first in duration(), jitter in prop::num::f64::ANY, attempt: u32) {
        let policy = Exponential::forever(first).cap(Duration::MAX).with_jitter(jitter);
        prop_assert!(decide(&policy, attempt, &busy(), 0.5).unwrap() <= MAX_DELAY);
    }
}
