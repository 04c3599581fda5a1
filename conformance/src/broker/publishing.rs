//! What a publisher's outcomes prove.

use super::fixture::*;
use crate::harness::numbered;
use ackord_core::Message;
use ackord_core::broker::{Link, Outcome};
use futures::future::{join, join3};
use futures::{FutureExt, StreamExt};
use std::time::Duration;

pub(super) async fn a_message_is_confirmed_only_if_it_is_routed(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["bound"])).await;
    let direct = |id, queue| Message::with_id(id, f.name(queue), "");
    let batch = [f.routed("a", "bound"), f.routed("b", "unbound"), direct("c", "queue"), direct("d", "missing")];
    let publishing = async {
        let outcomes = f.publish(&batch).await;
        assert_eq!([&outcomes[0], &outcomes[2]], [&Outcome::Confirmed; 2]);
        assert_returned(&outcomes[1]);
        assert_returned(&outcomes[3]);
    };
    assert_eq!(ids(&f.receive(&mut consumer, publishing).await), ["a", "c"]);
    assert_eq!(f.publisher.link(), Link::Open);
    assert_eq!(f.publish(&[]).await, []);
}

pub(super) async fn exactly_the_unroutable_of_ten_thousand_pipelined_are_refused(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["bound"])).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut topic = || if random.u8(..10) == 0 { "unbound" } else { "bound" };
    let sent: Vec<_> = numbered("m", 10_000).iter().map(|id| f.routed(id, topic())).collect();
    let publishing = futures::stream::iter(sent.chunks(500)).for_each_concurrent(4, async |batch| {
        for (message, outcome) in batch.iter().zip(f.publish(batch).await) {
            match &*message.topic {
                "bound" => assert_eq!(outcome, Outcome::Confirmed, "{}", message.id),
                _ => assert_returned(&outcome),
            }
        }
    });
    let mut received = ids(&f.receive(&mut consumer, publishing).await);
    received.sort();
    let routable = sent.iter().filter(|message| message.topic == "bound").map(|message| &message.id);
    assert!(received.iter().eq(routable), "{} arrived, and not exactly the routable ones", received.len());
}

pub(super) async fn overlapping_calls_may_share_ids(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["bound"])).await;
    let sent = numbered("m", 200);
    let [bound, unbound] = ["bound", "unbound"].map(|topic| Vec::from_iter(sent.iter().map(|id| f.routed(id, topic))));
    let publishing = join(f.confirm(&bound), f.publish(&unbound));
    let publishing = publishing.map(|((), outcomes)| outcomes.iter().for_each(assert_returned));
    assert_eq!(ids(&f.receive(&mut consumer, publishing).await), sent);
}

pub(super) async fn a_message_sent_again_is_delivered_again(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let sent = consumer.messages(&["a"]);
    for _ in 0..2 {
        assert_eq!(f.receive(&mut consumer, f.confirm(&sent)).await, sent);
    }
}

pub(super) async fn a_broadcast_is_confirmed_with_or_without_a_listener(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["bound"])).await;
    let batch = [f.routed("a", "unbound").broadcast(), f.routed("b", "unbound"), f.routed("c", "bound").broadcast()];
    let publishing = async {
        let outcomes = f.publish(&batch).await;
        assert_eq!([&outcomes[0], &outcomes[2]], [&Outcome::Confirmed; 2]);
        assert_returned(&outcomes[1]);
    };
    assert_eq!(ids(&f.receive(&mut consumer, publishing).await), ["c"]);
}

pub(super) async fn a_missing_exchange_is_blamed_on_its_own_call(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let sent = numbered("m", 600);
    let (good, bad) = (consumer.messages(&sent), [f.routed("bad", "topic")]);
    let publishing = async {
        for batch in good.chunks(200) {
            let ((), alone, ()) = join3(f.confirm(&batch[..100]), f.publish(&bad), f.confirm(&batch[100..])).await;
            assert!(is_blamed(&alone[0]), "{alone:?}");
        }
    };
    let mut received = ids(&f.receive(&mut consumer, publishing).await);
    received.sort();
    assert_eq!(received, sent);
    assert_eq!(f.publisher.link(), Link::Open);
}

pub(super) async fn a_good_message_is_never_refused_for_its_neighbour(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &[])).await;
    let mut batch = consumer.messages(&numbered("m", 200));
    batch.insert(100, f.routed("bad", "topic"));
    let mut outcomes = Vec::new();
    let received = ids(&f.receive(&mut consumer, async { outcomes = f.publish(&batch).await }).await);
    for (message, outcome) in batch.iter().zip(outcomes) {
        match outcome {
            _ if message.id == "bad" => assert!(is_blamed(&outcome), "{outcome:?}"),
            Outcome::Confirmed => assert!(received.contains(&message.id), "{} was confirmed and lost", message.id),
            _ => assert!(matches!(outcome, Outcome::Suspect(_)), "{} was {outcome:?}", message.id),
        }
    }
}

pub(super) async fn a_cancelled_call_leaves_nothing_for_the_next_to_find(f: &Fixture) {
    let mut consumer = f.subscribe(&f.queue("queue", &["bound"])).await;
    let sent = numbered("m", 300);
    let [bound, unbound] = ["bound", "unbound"].map(|topic| Vec::from_iter(sent.iter().map(|id| f.routed(id, topic))));
    let publishing = async {
        for patience in [0, 1, 5] {
            let _ = tokio::time::timeout(Duration::from_millis(patience), f.publish(&unbound)).await;
            // A backend may give up the connection, as long as it says so.
            let outcomes = f.publish(&bound).await;
            assert!(!outcomes.iter().any(is_blamed), "a routable message got a stale return");
            if matches!(f.publisher.link(), Link::Closed(_)) {
                return;
            }
            assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Confirmed), "{outcomes:?}");
        }
    };
    let acking = async {
        loop {
            consumer.next(MANY).await;
            consumer.ack().await;
        }
    };
    tokio::select! { () = publishing => {}, () = acking => {} }
}

pub(super) async fn nothing_is_confirmed_before_every_queue_has_acked_it(f: &Fixture) {
    let mut quick = f.subscribe(&f.queue("quick", &["topic"])).await;
    let mut slow = f.subscribe(&f.queue("slow", &["topic"])).await;
    let sent = [f.routed("a", "topic")];
    let consuming = async {
        quick.take(1).await;
        quick.ack().await;
        slow.take(1).await;
        drop(slow);
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    let outcomes = tokio::select! {
        outcomes = f.publish(&sent) => Some(outcomes),
        () = consuming => None,
    };
    assert!(matches!(outcomes.as_deref(), None | Some([Outcome::Unknown(_)])), "an unacked message was {outcomes:?}");
}
