//! An HTTP endpoint that records what it is sent.

use crate::PATIENCE;
use ackord_testkit::eventually;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use std::{sync::Arc, time::Instant};
use tokio::net::TcpSocket;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers)).to_str().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Mock {
    pub url: String,
    socket: Option<TcpSocket>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    /// Holds a port, and refuses connections until it is opened.
    pub fn closed() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { url: format!("http://{}", socket.local_addr().unwrap()), socket: Some(socket), seen: Arc::default() }
    }

    /// `answer` gets each request, and how many came before it.
    pub fn open<F>(mut self, answer: impl Fn(Seen, usize) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let (all, answer) = (self.seen.clone(), Arc::new(answer));
        let record = move |method, uri, headers, body| -> BoxFuture<'static, Response> {
            let (seen, mut all) = (Seen { method, uri, headers, body, at: Instant::now() }, all.lock());
            all.push(seen.clone());
            answer(seen, all.len() - 1).map(IntoResponse::into_response).boxed()
        };
        let listener = self.socket.take().unwrap().listen(128).unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(record)).into_future());
        self
    }

    pub fn always(status: StatusCode) -> Self {
        Self::closed().open(move |_, _| async move { status })
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// Waits for at least `count` requests.
    pub async fn heard(&self, count: usize) -> Vec<Seen> {
        eventually("the endpoint is called", PATIENCE, async || self.seen.lock().len() >= count).await;
        self.seen()
    }
}
