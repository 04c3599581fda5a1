#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod flawed_broker;
mod flawed_store;
mod paused_time;

mod memory_store {
    ackord_conformance::store_suite!(async { ackord::testing::MemoryStore::new() });
}

mod local_broker {
    ackord_conformance::broker_suite!(
        async { ackord::LocalBroker::new() },
        Capabilities {
            durable_queues: false,
            inner_hash: true,
            dead_letters: false,
            queue_ttl: false,
            message_ttl: false,
            reject_when_full: false,
            drop_oldest: false,
        }
    );
}
