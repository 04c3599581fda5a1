//! The broker suite.

mod content;
mod fixture;
mod limits;
mod publishing;
mod routing;
mod subscribing;

use ackord_core::broker::Broker;
use fixture::Fixture;
use futures::future::LocalBoxFuture;
use std::sync::Arc;

/// Makes a `#[test]` of each case of the broker suite that fits the broker's capabilities.
///
/// The first argument is a future that gives the broker. It is evaluated once for each test, on that test's own
/// multi-threaded runtime. Cases use names of their own, so they can share a server; they leave their queues on it.
///
/// Every capability is given, in this order, as `true` or `false`:
///
/// | Capability | `true` | `false` |
/// |---|---|---|
/// | `durable_queues` | A queue keeps messages while nobody subscribes. | Nothing is confirmed before it is acked. |
/// | `inner_hash` | `#` may stand anywhere in a pattern. | `#` before another word is refused. |
/// | `dead_letters` | A new queue has a place for dead letters. | `Broker::dead_letters` gives `None`. |
/// | `queue_ttl` | `Topology::ttl` dead-letters a message. | Such a queue is refused. |
/// | `message_ttl` | `Message::ttl` dead-letters a message. | The property is only carried. |
/// | `reject_when_full` | `Overflow::Reject` works. | Such a queue is refused. |
/// | `drop_oldest` | `Overflow::DropOldest` works. | Such a queue is refused. |
///
/// Without `dead_letters`, an expired message comes from the queue itself, with its reason in `Delivery::dead`.
/// A refusal is an `Error::Config`. A broker without durable queues has no queue to limit, so it need not refuse limits.
///
/// ```
/// mod conformance {
///     ackord_conformance::broker_suite!(
///         async { ackord::LocalBroker::new() },
///         Capabilities {
///             durable_queues: false,
///             inner_hash: true,
///             dead_letters: false,
///             queue_ttl: false,
///             message_ttl: false,
///             reject_when_full: false,
///             drop_oldest: false,
///         }
///     );
/// }
/// ```
#[macro_export]
macro_rules! broker_suite {
    ($make:expr, Capabilities { $($capability:ident: $has:tt),* $(,)? } $(,)?) => {
        $crate::__broker_tests!($make; $($capability $has)*);
    };
}

/// Makes one test if each pair, of what the broker has and what the case needs, agrees.
#[doc(hidden)]
#[macro_export]
macro_rules! __broker_test {
    ($case:ident, $make:expr;) => {
        #[test]
        fn $case() {
            $crate::run_broker_case(stringify!($case), $make);
        }
    };
    ($case:ident, $make:expr; true true $($rest:tt)*) => { $crate::__broker_test!($case, $make; $($rest)*); };
    ($case:ident, $make:expr; false false $($rest:tt)*) => { $crate::__broker_test!($case, $make; $($rest)*); };
    ($case:ident, $make:expr; true false $($rest:tt)*) => {};
    ($case:ident, $make:expr; false true $($rest:tt)*) => {};
}

/// Runs the case `name` of the broker suite on the broker that `make` gives.
///
/// # Panics
///
/// If the broker fails the case, or there is no such case.
pub fn run_broker_case<B: Broker>(name: &str, make: impl Future<Output = B>) {
    let case = find(name);
    crate::harness::run(async { case(&Fixture::new(Arc::new(make.await)).await).await });
}

/// Lists the cases once, for the tests and for the look-up. `$d` is a dollar sign, which the inner macro needs.
macro_rules! cases {
    ($d:tt [$($capability:ident)*] $($module:ident { $($case:ident $(($($needed:ident: $value:tt),*))?)* })*) => {
        fn find(name: &str) -> fn(&Fixture) -> LocalBoxFuture<'_, ()> {
            match name {
                $($(stringify!($case) => |f| Box::pin($module::$case(f)),)*)*
                _ => panic!("the broker suite has no case {name:?}"),
            }
        }

        #[doc(hidden)]
        #[macro_export]
        macro_rules! __broker_tests {
            ($d make:expr; $($capability $d $capability:tt)*) => {$($(
                $crate::__broker_test!($case, $d make; $($($d $needed $value)*)?);
            )*)*};
        }
    };
}

cases! { $
    [durable_queues inner_hash dead_letters queue_ttl message_ttl reject_when_full drop_oldest]
    publishing {
        a_message_is_confirmed_only_if_it_is_routed
        exactly_the_unroutable_of_ten_thousand_pipelined_are_refused
        overlapping_calls_may_share_ids
        a_message_sent_again_is_delivered_again
        a_broadcast_is_confirmed_with_or_without_a_listener
        a_missing_exchange_is_blamed_on_its_own_call
        a_good_message_is_never_refused_for_its_neighbour
        a_cancelled_call_leaves_nothing_for_the_next_to_find
        nothing_is_confirmed_before_every_queue_has_acked_it (durable_queues: false)
    }
    routing {
        patterns_take_one_word_for_a_star_and_any_number_for_a_hash
        a_hash_alone_takes_every_topic
        a_hash_may_come_before_other_words (inner_hash: true)
        a_hash_before_other_words_is_refused (inner_hash: false)
        each_bound_queue_gets_a_copy
        exchanges_and_queue_names_route_apart
        a_returned_message_gets_through_once_its_queue_is_there
        an_existing_queue_keeps_its_messages_and_gains_bindings (durable_queues: true)
        without_declaring_nothing_is_made_or_bound (durable_queues: true)
        declaring_makes_and_binds_a_queue_and_disturbs_no_consumer (durable_queues: true)
        declaring_only_looks_for_a_queue_that_must_exist (durable_queues: true)
        looking_for_a_place_tells_the_truth_and_changes_nothing
    }
    content {
        every_header_type_arrives_as_it_was_sent
        every_property_arrives_as_it_was_sent
        odd_ids_arrive_as_they_were_sent
        empty_binary_and_large_bodies_arrive_as_they_were_sent
        what_only_the_outbox_needs_is_not_sent
        an_awkward_message_arrives_exactly_or_is_blamed
    }
    subscribing {
        deliveries_come_in_the_order_of_publishing
        a_batch_ends_with_the_delivery_that_reaches_a_limit
        cancelling_next_loses_nothing
        a_queue_keeps_messages_while_nobody_subscribes (durable_queues: true)
        unacked_deliveries_come_back_in_order_after_a_drop_or_a_close (durable_queues: true)
        an_ack_covers_exactly_what_next_has_returned (durable_queues: true)
        many_lost_connections_lose_no_message (durable_queues: true)
        no_more_than_the_prefetch_is_unacked (durable_queues: true)
    }
    limits {
        a_new_queue_has_a_place_for_dead_letters (dead_letters: true)
        there_is_no_place_for_dead_letters (dead_letters: false)
        a_queues_ttl_dead_letters_a_message_whole (queue_ttl: true)
        a_dead_letter_stays_until_it_is_acked (queue_ttl: true)
        a_queue_with_a_ttl_is_refused (durable_queues: true, queue_ttl: false)
        a_messages_ttl_dead_letters_it_alone (message_ttl: true)
        a_full_queue_is_an_outage_and_drops_nothing (reject_when_full: true)
        an_existing_queue_keeps_its_own_limits (reject_when_full: true)
        a_queue_that_rejects_when_full_is_refused (durable_queues: true, reject_when_full: false)
        a_full_queue_dead_letters_its_oldest_messages (drop_oldest: true)
        a_queue_that_drops_its_oldest_is_refused (durable_queues: true, drop_oldest: false)
    }
}
