//! What a sender knows of each consumer.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::ReceiptStatus::{self, Awaited, Dead, Handled, Stored};
use ackord::admin::{Action, Record};
use ackord::{Ackord, Fixed, Mailbox, Message, Queue, State};
use serde_json::json;

trials! {
    BACKENDS => each_consumer_has_a_status_of_its_own;
    STORES => no_receipt_moves_a_status_backwards_however_it_comes;
}

fn statuses(record: &Record) -> Vec<ReceiptStatus> {
    record.progress.detail.receipts.values().copied().collect()
}

async fn each_consumer_has_a_status_of_its_own(lab: Lab) {
    let (failing, fault) = Seen::default().failing_on("order");
    let queue = |name| Queue::new(format!("{}_{name}", lab.name)).consumer(name).bind(&lab.name, "#");
    let builder = lab.builder().consume(queue("billing").retry(Fixed::new(2, MOMENT)), failing);
    let ackord = builder.consume(queue("dispatch"), Seen::default().handler()).start().await.unwrap();
    ackord.idle(MOMENT).await.unwrap();
    ackord.send(lab.event("order", "order.placed").expect("billing").expect("dispatch")).await.unwrap();

    let sent = lab.until_record(OUTBOX, "order", |sent| statuses(sent) == [Dead, Handled]).await;
    assert_eq!((sent.progress.state, sent.finished), (State::Confirmed, None));
    fault.mend();
    lab.act(Action::Replay, &Mailbox::inbox("billing"), "order").await;

    let sent = lab.until_record(OUTBOX, "order", |sent| sent.finished.is_some()).await;
    assert_eq!(statuses(&sent), [Handled, Handled]);
    for consumer in ["billing", "dispatch"] {
        let steps = sent.history.iter().filter_map(|moment| moment.progress.detail.receipts.get(consumer));
        assert!(steps.is_sorted(), "{sent:?}");
    }
}

/// Starts a sender whose message `order` is confirmed and awaits `a` and `b`, and returns where receipts go.
pub async fn awaiting(lab: &Lab) -> (Ackord, String) {
    let route = format!("{}_receipts", lab.name);
    let builder = lab.builder().receipt_queue(Queue::new(&route)).relay_retry(Fixed::new(1, MOMENT));
    let ackord = builder.consume(lab.queue(), Seen::default().handler()).start().await.unwrap();
    ackord.send(lab.message("order").expect("a").expect("b")).await.unwrap();
    lab.until_state(OUTBOX, "order", State::Confirmed).await;
    ackord.idle(MOMENT).await.unwrap();
    (ackord, route)
}

/// A receipt as a consumer in another language would write it.
pub fn receipt(route: &str, id: &str, consumer: &str, status: &str) -> Message {
    Message::json(route, &json!([{"id": id, "consumer": consumer, "status": status, "send": "1"}])).unwrap()
}

async fn no_receipt_moves_a_status_backwards_however_it_comes(lab: Lab) {
    let (ackord, route) = awaiting(&lab).await;
    let tell = async |id, consumer, status| {
        lab.publish([receipt(&route, id, consumer, status)]).await;
        ackord.idle(MOMENT).await.unwrap();
    };
    for (id, consumer, status, expected) in [
        ("unknown", "a", "handled", [Awaited, Awaited]),
        ("order", "stranger", "handled", [Awaited, Awaited]),
        ("order", "a", "handled", [Handled, Awaited]),
        ("order", "a", "handled", [Handled, Awaited]),
        ("order", "a", "stored", [Handled, Awaited]),
        ("order", "b", "stored", [Handled, Stored]),
        ("order", "b", "dead", [Handled, Dead]),
        ("order", "b", "stored", [Handled, Dead]),
        ("order", "a", "dead", [Handled, Dead]),
        ("order", "b", "awaited", [Handled, Dead]),
    ] {
        tell(id, consumer, status).await;
        assert_eq!(statuses(&lab.record(OUTBOX, "order").await.unwrap()), expected, "after {consumer} said {status}");
    }
    assert_eq!(lab.record(OUTBOX, "unknown").await, None);

    // Behind a dead message of its key, this one cannot be confirmed before its receipt comes.
    lab.submit([lab.event("blocker", "unbound").key("K"), lab.message("early").key("K").expect("a").expect("b")]).await;
    tell("early", "a", "handled").await;
    lab.until_record(OUTBOX, "early", |early| statuses(early) == [Handled]).await;
    lab.act(Action::Discard, OUTBOX, "blocker").await;
    assert_eq!(statuses(&lab.until_state(OUTBOX, "early", State::Confirmed).await), [Handled, Awaited]);
}
