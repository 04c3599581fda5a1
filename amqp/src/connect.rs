//! Opening a connection to the first node that answers, and closing one.

use crate::{Connection, Endpoint, Fault};
use ackord_core::Error;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// How long one node has to accept a login.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// How long a node is tried alone before the next one is tried too.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long the broker has to answer a goodbye.
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

/// Tries each host in turn, from the one at `preferred`, which it sets to the one that worked.
pub(crate) async fn connect<C: Connection>(endpoint: &Endpoint, preferred: &AtomicUsize) -> Result<C, Error> {
    let mut untried: Vec<_> = endpoint.hosts.iter().enumerate().collect();
    untried.rotate_left(preferred.load(Ordering::Relaxed));
    untried.reverse();
    let mut attempts = FuturesUnordered::new();
    let mut failures = Vec::new();
    loop {
        attempts.extend(untried.pop().map(|(index, host)| async move {
            (index, host, within(CONNECT_DEADLINE, C::open(endpoint, host)).await)
        }));
        let finished = tokio::select! {
            finished = attempts.next() => finished,
            () = sleep(HEAD_START), if !untried.is_empty() => continue,
        };
        match finished {
            Some((index, _, Ok(connection))) => {
                preferred.store(index, Ordering::Relaxed);
                return Ok(connection);
            }
            Some((_, host, Err(fault))) => failures.push((host, fault)),
            None => break,
        }
    }
    let causes: Vec<_> = failures.iter().map(|(host, fault)| format!("at {host}: {fault}")).collect();
    let reason = format!("cannot connect to RabbitMQ {}", causes.join("; "));
    let lasting = failures.iter().any(|(_, fault)| fault.is_lasting());
    Err(if lasting { Error::config(reason) } else { Error::unavailable(reason) })
}

/// Gives `call` a deadline.
pub(crate) async fn within<T>(deadline: Duration, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silent = |_| Err(Fault::Lost(format!("the broker did not answer in {} s", deadline.as_secs())));
    timeout(deadline, call).await.unwrap_or_else(silent)
}

/// Runs `goodbye`, which owns a connection, for a short while. However that ends, the connection is then dropped.
pub(crate) async fn part(goodbye: impl Future<Output = ()>) {
    let _ = timeout(CLOSE_DEADLINE, goodbye).await;
}

/// [`part`], for a `Drop`. Outside a runtime the connection is dropped with no goodbye, which the broker only logs.
pub(crate) fn part_in_background(goodbye: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(part(goodbye));
    }
}
