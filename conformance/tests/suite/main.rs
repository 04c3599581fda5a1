#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod memory_store {
    ackord_conformance::store_suite!(async { ackord::testing::MemoryStore::new() });
}
