//! What the in-memory store promises beyond the suite.

use ackord::testing::MemoryStore;
use ackord_core::broker::Limit;
use ackord_core::store::{Coordinator, MailboxStore};
use ackord_core::{Mailbox, Message};
use std::time::Duration;

#[tokio::test(start_paused = true)]
async fn the_memory_store_wakes_exactly_when_a_delay_or_a_lease_ends() {
    let (store, day) = (MemoryStore::new(), Duration::from_secs(86_400));
    assert_eq!(store.now().await.unwrap().to_string(), "2030-01-01T00:00:00Z");
    store.submit(&[Message::with_id("a", "topic", "").delay(day)]).await.unwrap();
    for (at, abandoned) in [("2030-01-02T00:00:00Z", false), ("2030-01-03T00:00:00Z", true)] {
        store.wait(&Mailbox::Outbox).await.unwrap();
        let claimed = store.claim(&Mailbox::Outbox, Limit { messages: 1, bytes: 1 }, day).await.unwrap().remove(0);
        assert_eq!((claimed.at.to_string().as_str(), claimed.abandoned), (at, abandoned));
    }
}
