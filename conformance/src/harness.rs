//! Runs a case, and bounds its waits.

use std::time::Duration;

/// How long a case waits for what must happen. It is long because the servers may be starved; only a failure spends it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(40);

/// Runs `case` on a runtime of its own, so that a backend's tasks end with it.
pub(crate) fn run(case: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE * 6, case).await.expect("the case never ended") });
}

/// Waits for `future`, and fails if `what` does not happen in time.
pub(crate) async fn promptly<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// Asks `probe` until it has an answer.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    promptly(what, async {
        loop {
            match probe().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    })
    .await
}

/// `count` ids that sort as they are numbered.
pub(crate) fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n:05}")).collect()
}
