#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod direct {
    ackord_conformance::store_suite!(async {
        ackord_store_postgres::PostgresStore::connect(&ackord_testkit::postgres_url().await).await.unwrap()
    });
}
