use crate::mock::Mock;
use crate::service::{Service, deliver};
use ackord::{Mailbox, State};
use ackord_testkit::{amqp_url, postgres_url, unique};
use futures::future::join_all;
use serde_json::json;

const KEYS: usize = 10;
const ROUNDS: usize = 12;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_side_by_side_deliver_each_message_once_and_in_order() {
    let (mock, queue, database) = (Mock::closed().open(|_, _| async {}), unique("copies"), postgres_url().await);
    let config = deliver(&queue, &mock.url);
    let start = async |_| {
        Service::on(ackord::store(&database).await.unwrap(), ackord::broker(&amqp_url()).unwrap(), &config).await
    };
    let mut copies = join_all((0..3).map(start)).await;

    for round in 0..ROUNDS {
        let line = |key| json!({ "id": format!("{key}-{round}"), "key": format!("{key}"), "topic": queue, "body": "" });
        // A sender that missed its answer asks another copy.
        let batch: serde_json::Value = (0..KEYS).map(line).collect();
        join_all(copies.iter().map(|copy| copy.send(batch.clone()))).await;
        if round == ROUNDS / 2 {
            mock.heard(1).await;
            copies.remove(0).stop().await;
        }
    }
    copies[0].counts(&Mailbox::inbox(&queue), State::Confirmed, (KEYS * ROUNDS) as u64).await;
    join_all(copies.into_iter().map(Service::stop)).await;

    let seen = mock.seen();
    for key in (0..KEYS).map(|key| key.to_string()) {
        let ids =
            seen.iter().filter(|seen| seen.header("ackord-key") == key).map(|seen| seen.header("idempotency-key"));
        assert_eq!(ids.collect::<Vec<_>>(), (0..ROUNDS).map(|round| format!("{key}-{round}")).collect::<Vec<_>>());
    }
}
