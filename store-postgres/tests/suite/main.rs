#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod connecting;
mod drivers;
mod durability;
mod keys;
mod lab;
mod merging;
mod outages;
mod plans;
mod repeats;
mod sql_function;
mod waking;

mod direct {
    ackord_conformance::store_suite!(async { crate::lab::Lab::new().await.store });
}

mod through_pgbouncer {
    ackord_conformance::store_suite!(guarded: async {
        let pooler = ackord_testkit::Server::pgbouncer(&ackord_testkit::postgres_url().await);
        (ackord_store_postgres::PostgresStore::connect(&pooler.url()).await.unwrap(), pooler)
    });
}
