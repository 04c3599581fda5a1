//! What holds after any sequence of events.

use crate::{secs, seeded};
use ackord_core::State::{Confirmed, Dead, Pending, Retried, Returned};
use ackord_core::lifecycle::{Event, Next, Rules, Step, arrive_dead, step};
use ackord_core::receipt::ReceiptStatus::{self, Awaited, Handled, Stored};
use ackord_core::retry::Fixed;
use ackord_core::{Cause, Detail, Failure, FailureKind, Progress, Timestamp};
use proptest::prelude::*;
use proptest::sample::Index;
use std::sync::Arc;

/// A message, its rules, and the choices that decide what happens to it.
#[derive(Clone, Debug)]
struct Life {
    attempts: u32,
    resends: u32,
    expect: Vec<String>,
    arrives_dead: bool,
    choices: Vec<(Index, f64)>,
}

fn life() -> impl Strategy<Value = Life> {
    let expect = prop::sample::subsequence(vec!["a".to_owned(), "b".to_owned()], 0..=2);
    let choices = prop::collection::vec((any::<Index>(), 0.0..=1.0), 1..120);
    (1..5_u32, 0..3_u32, expect, prop::bool::weighted(0.1), choices).prop_map(
        |(attempts, resends, expect, arrives_dead, choices)| Life { attempts, resends, expect, arrives_dead, choices },
    )
}

impl Life {
    fn start(&self) -> Progress {
        if self.arrives_dead { arrive_dead(Cause::Broker, "expired") } else { Progress::default() }
    }

    /// Shows each step to `watch`, until the message is closed.
    fn live(&self, mut watch: impl FnMut(&Progress, Event<'_>, &Step)) {
        let rules =
            Rules { retry: Arc::new(Fixed::new(self.attempts, secs(2))), resends: self.resends, ..Rules::default() };
        let failures = [
            Failure::retryable("busy"),
            Failure::retry_after(secs(5), "later"),
            Failure::permanent("bad"),
            Failure::unavailable("down"),
        ];
        let mut events = vec![Event::Isolated, Event::Released, Event::StillAwaited, Event::LiveCopy];
        events.extend(failures.iter().map(Event::Failed));
        for flag in [true, false] {
            events.extend([Event::Claimed { abandoned: flag }, Event::Discarded { remember: flag }]);
        }
        for consumer in ["a", "b", "stranger"] {
            events.extend([Stored, ReceiptStatus::Dead, Handled].map(|status| Event::Receipt { consumer, status }));
        }
        // More often than the rest, or few lives would reach a second resend.
        let succeeded = Event::Succeeded { expect: &self.expect, at: Timestamp::UNIX_EPOCH };
        events.extend(
            [
                succeeded,
                Event::Overdue { at: Timestamp::UNIX_EPOCH },
                Event::Overtaken { at: Timestamp::UNIX_EPOCH },
                Event::Replayed,
            ]
            .repeat(8),
        );

        let mut progress = self.start();
        for (choice, random) in &self.choices {
            let event = *choice.get(&events);
            let Some(step) = step(&progress, event, &rules, *random) else { continue };
            watch(&progress, event, &step);
            if matches!(step.next, Next::Finish | Next::Remember | Next::Forget) {
                return;
            }
            progress = step.progress;
        }
    }
}

fn is_outage(event: Event<'_>) -> bool {
    matches!(event, Event::Failed(failure) if failure.kind() == FailureKind::Unavailable)
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_state_changes_only_for_its_reasons(life in life()) {
        life.live(|old, event, Step { progress: new, .. }| {
            let fails = matches!(event, Event::Failed(_) | Event::Claimed { abandoned: true }) && !is_outage(event);
            let is_receipt = matches!(event, Event::Receipt { .. });
            let is_allowed = match (old.state, new.state) {
                (from, to) if from == to => true,
                (_, Pending) | (Confirmed | Dead, Returned) => false,
                (Dead, Confirmed) => is_receipt && old.detail.sent.is_some(),
                (_, Confirmed) => matches!(event, Event::Succeeded { .. }) || (is_receipt && old.detail.sent.is_some()),
                (Confirmed, _) => matches!(event, Event::Overdue { .. } | Event::Overtaken { .. }) && old.detail.awaited().count() > 0,
                (Dead, Retried) => {
                    matches!((event, old.detail.cause), (Event::Replayed, _) | (Event::LiveCopy, Some(Cause::Broker)))
                }
                (_, Retried) => is_outage(event) || matches!(event, Event::Claimed { .. }),
                (_, Returned | Dead) => fails,
            };
            assert!(is_allowed, "{event:?} took {old:?} to {new:?}");
        });
    }

    #[test]
    fn outages_and_crashes_in_company_cost_nothing(life in life()) {
        life.live(|old, event, step| {
            if is_outage(event) || (matches!(event, Event::Claimed { .. }) && !old.detail.alone) {
                assert_eq!((step.progress.state, step.progress.attempts), (Retried, old.attempts));
            }
        });
    }

    #[test]
    fn failures_and_resends_are_bounded_between_replays(life in life()) {
        let (mut returns, mut resends) = (0, 0);
        life.live(|old, event, Step { progress: new, .. }| {
            if old.state == Dead && new.state == Retried {
                assert_eq!(new.attempts, 0);
                (returns, resends) = (0, 0);
            } else {
                assert!(new.attempts == old.attempts || new.attempts == old.attempts + 1);
            }
            returns += u32::from(new.state == Returned && new.attempts > old.attempts);
            resends += u32::from(matches!(event, Event::Overdue { .. } | Event::Overtaken { .. }) && new.state == Retried);
            assert!(returns < life.attempts && resends <= life.resends);
            if new.detail.cause == Some(Cause::NoReceipt) {
                assert_eq!(resends, life.resends, "it died before its last resend");
            }
        });
    }

    #[test]
    fn an_expected_consumers_status_only_rises(life in life()) {
        life.live(|old, _, step| {
            for consumer in &life.expect {
                let status = |progress: &Progress| progress.detail.receipts.get(consumer).copied().unwrap_or(Awaited);
                assert!(status(&step.progress) >= status(old));
            }
            let detail = &step.progress.detail;
            assert!(detail.sent.is_none() || detail.receipts.keys().eq(&life.expect), "{detail:?}");
        });
    }

    #[test]
    fn a_key_is_held_until_the_first_confirm_and_never_again(life in life()) {
        let mut was_confirmed = false;
        life.live(|_, _, step| {
            was_confirmed |= step.progress.state == Confirmed;
            assert_eq!(step.progress.holds_key(), !was_confirmed);
        });
    }

    #[test]
    fn a_message_is_never_dropped_or_stranded(life in life()) {
        let mut is_ever_due = !life.arrives_dead;
        life.live(|old, event, Step { progress: new, next, .. }| {
            match next {
                Next::Finish => return assert!(new.state == Confirmed && new.detail.awaited().count() == 0),
                Next::Remember | Next::Forget => assert!(old.state == Dead && matches!(event, Event::Discarded { .. })),
                Next::After(_) => is_ever_due = true,
                Next::Never => is_ever_due = false,
                Next::Keep | Next::AsBefore => {}
            }
            assert_eq!(is_ever_due, new.state != Dead);
            assert_eq!(new.detail.cause.is_some(), new.state == Dead);
            assert!(new.state != Dead || new.error.is_some());
        });
    }

    #[test]
    fn the_history_has_each_attempt_and_death_and_ends_as_the_message_did(life in life()) {
        let mut last = life.arrives_dead.then(|| life.start());
        life.live(|old, _, Step { progress: new, next, record }| {
            if *record {
                last = Some(new.clone());
            }
            if *next == Next::Finish {
                assert_eq!(last.clone().unwrap_or_else(Progress::first_try), *new);
            } else if new.attempts != old.attempts || (new.state == Dead) != (old.state == Dead) {
                assert!(record, "{old:?} became {new:?} unrecorded");
            }
        });
    }

    #[test]
    fn every_reachable_detail_survives_storage(life in life()) {
        life.live(|_, _, step| assert_eq!(Detail::decode(step.progress.detail.encode().as_deref()), step.progress.detail));
    }
}
