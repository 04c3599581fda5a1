//! Servers, a faulty proxy and child processes for ackord's own tests.
//!
//! `scripts/test` starts one server of each kind, which tests share: see [`amqp_url`] and its
//! neighbours. A test that harms a server starts its own [`Server`]. Everything here panics on
//! failure, since only tests call it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod process;
mod proxy;
mod server;
mod shared;

use std::time::Duration;

use tokio::time::{sleep, timeout};

pub use process::Process;
pub use proxy::Proxy;
pub use server::Server;
pub use shared::{
    Tls, amqp_url, amqps_url, nats_tls_url, nats_url, postgres_url, rabbitmqctl, redis_url, rediss_url, tls,
};

/// A name that no other test uses: the prefix, an underscore and 16 hexadecimal digits.
pub fn unique(prefix: &str) -> String {
    let (_time, random) = uuid::Uuid::now_v7().as_u64_pair();
    format!("{prefix}_{random:016x}")
}

/// Waits until `check` holds. After `limit`, panics with `what`.
pub async fn eventually(what: &str, limit: Duration, mut check: impl AsyncFnMut() -> bool) {
    let holds = async {
        // A check may be a query, and many tests wait at once.
        let mut pause = Duration::from_millis(20);
        while !check().await {
            sleep(pause).await;
            pause = (pause + Duration::from_millis(2)).min(Duration::from_millis(100));
        }
    };
    assert!(timeout(limit, holds).await.is_ok(), "waited {limit:?} in vain: {what}");
}
