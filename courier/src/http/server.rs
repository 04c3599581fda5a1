//! Serves connections within bounds. `axum::serve` has neither a limit on them nor a deadline for their headers.

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::{pin::pin, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

/// Half of the usual limit on open files, which the store and the deliveries need too. More wait to be accepted.
const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD: usize = 64 << 10;
/// For a request's headers to arrive, counted from the last answer.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// After this long a connection is asked to end, and after as long again it is ended. This is what bounds a client
/// that never reads its answers.
const LIFETIME: Duration = Duration::from_secs(600);
/// Closing with unread input resets the connection, and a client that is still sending would miss its refusal.
const LINGER: Duration = Duration::from_secs(2);

/// Serves until `stop`, and then gives the requests that are under way `grace` to end.
pub async fn serve(mut listener: TcpListener, router: Router, stop: &CancellationToken, grace: Duration) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            // axum's `accept` waits out errors, such as a lack of file descriptors.
            (stream, _) = Listener::accept(&mut listener), if connections.len() < MAX_CONNECTIONS => {
                let _ = stream.set_nodelay(true);
                connections.spawn(converse(stream, router.clone(), stop.clone()));
            }
        }
    }
    drop(listener);
    let _ = timeout(grace, async { while connections.join_next().await.is_some() {} }).await;
}

async fn converse(mut stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, stop: CancellationToken) {
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        if stop.run_until_cancelled(timeout(LIFETIME, connection.as_mut())).await.is_none_or(|ended| ended.is_err()) {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(LIFETIME, connection).await;
        }
    }
    let _ = stop.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::intake::{self, Intake};
    use ackord::testing::MemoryStore;
    use std::sync::Arc;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
    use tokio::task::JoinHandle;

    async fn stalled_after(sent: &str, pipe: usize) -> (DuplexStream, JoinHandle<()>) {
        let intake = Arc::new(Intake::new(Arc::new(MemoryStore::new())));
        let router = Router::new().route("/", axum::routing::post(intake::accept)).with_state(intake);
        let (mut client, server) = tokio::io::duplex(pipe);
        let served = tokio::spawn(converse(server, router, CancellationToken::new()));
        client.write_all(sent.as_bytes()).await.unwrap();
        (client, served)
    }

    async fn heard(sent: &str) -> String {
        let (mut client, mut text) = (stalled_after(sent, 4096).await.0, String::new());
        timeout(Duration::from_secs(40), client.read_to_string(&mut text)).await.unwrap().unwrap();
        text
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_in_its_headers_is_dropped() {
        assert_eq!(heard("").await, "");
        assert_eq!(heard("POST / HTTP/1.1\r\nHost: lo").await, "");
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_in_its_body_is_told_so() {
        let answer = heard("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{").await;
        assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_never_reads_is_dropped() {
        let (_client, served) = stalled_after("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", 8).await;
        timeout(3 * LIFETIME, served).await.unwrap().unwrap();
    }
}
