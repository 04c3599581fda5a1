//! What the broker confirmed and a consumer never got.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::admin::{Action, Filter};
use ackord::core::Cause;
use ackord::testing::MemoryStore;
use ackord::{Ackord, Queue, ReceiptStatus, State};
use tokio::time::{Instant, sleep};

trials! {
    SERVERS =>
        only_probes_are_resent_to_a_stopped_consumer_and_none_stays_dead,
        a_purged_queues_messages_are_sent_again_and_handled_once;
    BACKENDS => a_binding_that_was_never_made_shows_as_a_death_that_names_its_consumer;
}

/// Has `count` messages that expect receipts confirmed into a queue with no consumer.
async fn confirm(lab: &Lab, count: usize, resends: u32) -> Ackord {
    lab.declare(lab.queue()).await;
    lab.submit((0..count).map(|n| lab.message(n).expect(&lab.name))).await;
    let sender = lab.builder().resends(resends, SECOND).start().await.unwrap();
    let is_sent = |stats: &ackord::admin::Stats| stats.count(State::Pending) == 0;
    until("every confirm", async || lab.stats(OUTBOX).await, is_sent).await;
    sender
}

/// Starts the consumer on a store of its own, and expects each message to be handled once and its sender to know.
async fn assert_all_handled(lab: &Lab, count: usize) {
    let seen = Seen::default();
    let consumer = Ackord::builder(MemoryStore::new(), lab.broker.clone()).relay(false);
    let _consumer = consumer.consume(lab.queue(), seen.handler()).start().await.unwrap();
    seen.until(count).await;
    let mut rest = Filter { limit: 1000, ..Filter::default() };
    let unanswered = async || {
        while let page @ [.., last] = &lab.store.list(OUTBOX, &rest).await.unwrap()[..] {
            let is_handled = |sent: &&ackord::admin::Summary| {
                sent.progress.detail.receipts.get(&lab.name) == Some(&ReceiptStatus::Handled)
            };
            match page.iter().find(|sent| !is_handled(sent)) {
                Some(sent) => return Some(sent.clone()),
                None => rest.after = Some(last.seq),
            }
        }
        None
    };
    until("every receipt", unanswered, Option::is_none).await;
    lab.until_counts(OUTBOX, &[(State::Confirmed, count)]).await;
    assert_eq!(sorted(seen.ids()), numbers(count));
}

async fn a_purged_queues_messages_are_sent_again_and_handled_once(lab: Lab) {
    const COUNT: usize = 1000;
    // A probe that died before the purge would need an operator, however slow the machine is.
    const RESENDS: u32 = 1000;
    stop(confirm(&lab, COUNT, RESENDS).await).await;
    assert!(lab.purge().await >= COUNT);

    let _sender = lab.builder().resends(RESENDS, 3 * SECOND).start().await.unwrap();
    assert_all_handled(&lab, COUNT).await;
}

async fn only_probes_are_resent_to_a_stopped_consumer_and_none_stays_dead(lab: Lab) {
    let (count, started) = (crowd(if lab.db == Db::Postgres { 10_000 } else { 500 }, 10_000), Instant::now());
    let sender = confirm(&lab, count, 3).await;
    sleep(10 * SECOND).await;
    until("a probe's death", async || lab.stats(OUTBOX).await, |stats| stats.count(State::Dead) > 0).await;

    let sent = lab.list(OUTBOX, None).await;
    let resends: u64 = sent.iter().map(|sent| u64::from(sent.progress.detail.resends)).sum();
    assert!((3..=started.elapsed().as_secs()).contains(&resends), "{resends} resends in {:?}", started.elapsed());
    for dead in sent.iter().filter(|sent| sent.progress.state == State::Dead) {
        assert_eq!((dead.progress.detail.cause, dead.progress.detail.resends), (Some(Cause::NoReceipt), 3));
    }

    assert_all_handled(&lab, count).await;
    stop(sender).await;
}

async fn a_binding_that_was_never_made_shows_as_a_death_that_names_its_consumer(lab: Lab) {
    let (dispatch, billing, billing_queue) = (Seen::default(), Seen::default(), format!("{}_billing", lab.name));
    let queue = lab.queue().consumer("dispatch").bind(&lab.name, "order.*");
    let ackord = lab.builder().resends(3, MOMENT * 4).consume(queue, dispatch.handler()).start().await.unwrap();
    let start_billing = async |pattern| {
        let queue = Queue::new(&billing_queue).consumer("billing").bind(&lab.name, pattern);
        let billing = lab.builder().relay(false).consume(queue, billing.handler()).start().await.unwrap();
        billing.idle(MOMENT).await.unwrap();
        billing
    };
    let unbound = start_billing("refund.*").await;
    ackord.send(lab.event("order", "order.placed").expect("dispatch").expect("billing")).await.unwrap();

    let dead = lab
        .until_record(OUTBOX, "order", |sent| {
            sent.progress.state == State::Dead && sent.progress.detail.receipts["dispatch"] == ReceiptStatus::Handled
        })
        .await;
    assert!(error(&dead).starts_with("no receipt from billing"), "{dead:?}");
    assert_eq!((dead.progress.detail.receipts["billing"], dead.progress.detail.resends), (ReceiptStatus::Awaited, 3));
    stop(unbound).await;

    let _bound = start_billing("order.*").await;
    lab.act(Action::Replay, OUTBOX, "order").await;
    lab.until_record(OUTBOX, "order", |sent| sent.finished.is_some()).await;
    assert_eq!([dispatch.ids(), billing.ids()], [["order"]; 2]);
}
