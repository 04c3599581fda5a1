//! The store suite.

mod admin;
mod arrivals;
mod content;
mod coordination;
mod fixture;
mod keys;
mod leases;
mod model;
mod pruning;
mod settling;
mod submitting;
mod waiting;

use ackord_core::Mailbox;
use ackord_core::store::Store;
use fixture::Fixture;
use futures::future::LocalBoxFuture;
use std::sync::Arc;

/// Makes a `#[test]` of each case of the store suite.
///
/// The argument is a future that gives a fresh, empty store. It is evaluated once for each test, on that test's own
/// multi-threaded runtime. To keep something alive while a case runs, such as a temporary folder, write
/// `store_suite!(guarded: async { (store, guard) })`.
///
/// ```
/// mod conformance {
///     ackord_conformance::store_suite!(async { ackord::testing::MemoryStore::new() });
/// }
/// ```
#[macro_export]
macro_rules! store_suite {
    (guarded: $make:expr $(,)?) => {
        $crate::__store_tests!($make);
    };
    ($make:expr $(,)?) => {
        $crate::__store_tests!(async { ($make.await, ()) });
    };
}

/// Runs the case `name` of the store suite on the store that `make` gives, and keeps the guard beside it alive.
///
/// # Panics
///
/// If the store fails the case, or there is no such case.
pub fn run_store_case<S: Store, Guard>(name: &str, make: impl Future<Output = (S, Guard)>) {
    let (mailboxes, case) = find(name);
    crate::harness::run(async {
        let (store, _guard) = make.await;
        let store: Arc<dyn Store> = Arc::new(store);
        for mailbox in mailboxes {
            println!("in {mailbox}");
            case(&Fixture { store: store.clone(), mailbox: mailbox.parse::<Mailbox>().unwrap() }).await;
        }
    });
}

type Case = fn(&Fixture) -> LocalBoxFuture<'_, ()>;

const INBOX: &[&str] = &["inbox:dispatch"];
const OUTBOX: &[&str] = &["outbox"];
/// Messages enter the outbox and an inbox by different calls, so most cases run in each.
const BOTH: &[&str] = &["outbox", "inbox:dispatch"];

/// Lists the cases once, for the tests and for the look-up. `$d` is a dollar sign, which the inner macro needs.
macro_rules! cases {
    ($d:tt $($module:ident in $mailboxes:ident { $($case:ident)* })*) => {
        fn find(name: &str) -> (&'static [&'static str], Case) {
            match name {
                $($(stringify!($case) => ($mailboxes, |f| Box::pin($module::$case(f))),)*)*
                _ => panic!("the store suite has no case {name:?}"),
            }
        }

        #[doc(hidden)]
        #[macro_export]
        macro_rules! __store_tests {
            ($d make:expr) => {$($(
                #[test]
                fn $case() {
                    $crate::run_store_case(stringify!($case), $d make);
                }
            )*)*};
        }
    };
}

cases! { $
    arrivals in INBOX {
        a_batch_stores_each_id_once
        a_repeat_changes_nothing
        a_repeat_finds_the_state_of_the_first
        concurrent_copies_are_new_once
        mailboxes_share_nothing
        an_arrival_can_be_leased_as_it_is_stored
        a_lease_taken_at_storing_runs_out
        storing_never_leases_a_blocked_arrival
        a_dead_arrival_waits_for_a_replay
        a_dead_arrival_blocks_its_key
        a_dead_arrival_keeps_its_place_in_its_key
        an_arrival_that_breaks_the_limits_is_kept_and_due
    }
    submitting in OUTBOX {
        submitting_the_same_message_again_does_nothing
        a_different_message_under_a_held_id_is_a_conflict
        a_long_batch_is_stored_whole_and_in_order_or_not_at_all
        one_of_several_rivals_for_an_id_wins
        a_repeat_is_known_after_its_body_is_pruned
        a_forgotten_id_can_be_submitted_anew
        a_message_over_a_limit_refuses_its_batch
        a_message_is_due_after_its_delay
        a_delayed_message_holds_its_key
        a_delayed_message_ages_from_the_end_of_its_delay
    }
    content in BOTH {
        every_field_and_header_type_survives
        odd_ids_topics_and_keys_stay_exact_and_distinct
        empty_binary_and_large_bodies_survive
        progress_is_kept_as_given
        empty_calls_and_unknown_ids_find_nothing
    }
    leases in BOTH {
        a_claim_leases_a_message_and_changes_only_its_version
        claims_go_by_due_time_then_by_number
        a_claim_ends_with_the_message_that_reaches_a_limit
        concurrent_claims_never_share_a_message
        a_lease_that_runs_out_is_claimed_again_as_abandoned
        a_renewal_keeps_a_message_even_after_its_lease_ran_out
        a_renewal_reports_stale_tokens_and_leaves_their_messages
        a_change_with_a_stale_token_is_refused
        a_lease_that_ran_out_unnoticed_still_settles
        one_of_several_concurrent_changes_is_applied
        a_cancelled_call_is_applied_whole_or_not_at_all
    }
    settling in BOTH {
        keep_changes_only_the_progress
        after_makes_a_message_due_later
        as_before_leaves_the_due_time
        never_keeps_a_message_whole_and_unclaimed
        finish_closes_a_message_and_leaves_it_readable
        remember_hides_a_message_and_keeps_its_id
        forget_leaves_no_trace_and_frees_no_number
        the_history_has_the_recorded_steps_in_order
        a_batch_of_changes_is_answered_one_by_one
        follow_ups_are_stored_only_with_their_change
        a_follow_up_whose_id_is_held_is_skipped
    }
    keys in BOTH {
        one_message_of_a_key_is_in_flight_at_a_time
        followers_wait_through_retries_and_lost_leases
        a_dead_message_blocks_only_its_own_key
        discarding_a_dead_message_unblocks_its_key
        a_message_that_was_ever_confirmed_blocks_nothing
        a_change_to_a_blocked_message_leaves_it_blocked
        a_refused_change_unblocks_nothing
        a_message_added_while_its_predecessor_settles_is_not_stranded
        keys_stay_in_order_under_concurrent_writers_and_workers
    }
    waiting in BOTH {
        a_wait_ends_whenever_there_is_work_already
        a_wait_ends_for_a_new_message_even_after_one_was_cancelled
        a_wait_ends_when_a_back_off_or_a_lease_does
        a_wait_ends_for_a_replay_an_unblocked_key_or_a_follow_up
        an_idle_worker_is_not_kept_busy
    }
    pruning in BOTH {
        pruning_never_touches_an_open_message_or_another_mailbox
        pruning_goes_by_when_a_message_was_closed
        pruning_bodies_keeps_the_rest
        pruning_messages_forgets_their_ids_and_histories
        pruning_works_in_bounded_batches_from_several_callers
    }
    admin in BOTH {
        stats_count_each_state
        stats_give_the_age_of_the_oldest_waiting_message
        a_mailbox_is_busy_while_work_needs_no_operator
        a_list_summarizes_open_and_finished_messages
        a_list_filters_by_state_and_error
        a_list_filters_by_age
        a_list_is_paged_in_both_directions
        peek_answers_for_each_id_in_order
        the_overview_counts_finished_messages_by_the_minute
        the_overview_ranks_errors_and_names_blockers
    }
    coordination in INBOX {
        the_identity_is_short_and_plain
        a_named_lease_has_one_holder_until_it_is_given_up
        a_named_lease_runs_out_unless_it_is_renewed
        one_of_several_rivals_gets_a_named_lease
        a_mark_only_rises_and_is_exact
    }
    model in INBOX {
        random_operations_agree_with_the_model
    }
}
