//! A running courier, and a client for it.

use crate::PATIENCE;
use ackord::admin::Record;
use ackord::core::{broker::IntoBroker, store::IntoStore};
use ackord::{Error, LocalBroker, Mailbox, State, Store, testing::MemoryStore};
use ackord_courier::{Config, Courier};
use ackord_testkit::eventually;
use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use std::sync::{Arc, Once};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Every secret that a test gives a courier has this in it.
pub const SECRET: &str = "S3CRET";
pub const SEND: &str = "send-S3CRET";
pub const ADMIN: &str = "admin-S3CRET";
pub const SIGNING: &str = "whsec_S3CRETS3CRETS3CRETS3CRETS3CRETAA";

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct LogWriter;

impl std::io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn record_logs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing_subscriber::fmt().with_env_filter("info,ackord=trace").with_ansi(false).with_writer(|| LogWriter).init()
    });
}

/// The lines that any test has logged with `text` in them.
pub fn logged(text: &str) -> Vec<String> {
    str::from_utf8(&LOG.lock()).unwrap().lines().filter(|line| line.contains(text)).map(Into::into).collect()
}

pub fn environment(name: &str) -> Option<String> {
    let all = [("ACKORD_SEND_TOKEN", SEND), ("ACKORD_ADMIN_TOKEN", ADMIN), ("ACKORD_SIGNING_SECRET", SIGNING)];
    all.into_iter().find(|(variable, _)| *variable == name).map(|(_, value)| value.into())
}

/// A `[[deliver]]` table, to which more settings can be appended.
pub fn deliver(queue: &str, url: &str) -> String {
    format!("[[deliver]]\nqueue = {}\nurl = {}\n", json!(queue), json!(url))
}

pub struct Service {
    pub url: String,
    pub store: Arc<dyn Store>,
    client: Client,
    stop: CancellationToken,
    served: JoinHandle<Result<(), Error>>,
}

impl Service {
    /// In memory, on the local broker.
    pub async fn start(config: &str) -> Self {
        Self::on(MemoryStore::new(), LocalBroker::new(), config).await
    }

    pub async fn on(store: impl IntoStore, broker: impl IntoBroker, config: &str) -> Self {
        Self::with(environment, store, broker, config).await
    }

    pub async fn with(
        env: fn(&str) -> Option<String>,
        store: impl IntoStore,
        broker: impl IntoBroker,
        config: &str,
    ) -> Self {
        record_logs();
        let config = Config::parse(&format!("listen = \"127.0.0.1:0\"\n{config}"), env).unwrap();
        let (store, stop) = (store.into_store(), CancellationToken::new());
        let courier = Courier::start(config, store.clone(), broker).await.unwrap();
        let client = Client::builder()
            .tls_backend_preconfigured(ackord_tls::TlsFiles::default().client_config().unwrap())
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .timeout(PATIENCE);
        let url = format!("http://{}", courier.address());
        let served = tokio::spawn(courier.serve(stop.clone().cancelled_owned()));
        Self { url, store, client: client.build().unwrap(), stop, served }
    }

    pub async fn stop(self) {
        self.stop.cancel();
        tokio::time::timeout(PATIENCE, self.served).await.unwrap().unwrap().unwrap();
    }

    /// A request with no token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn post(&self, body: impl ToString) -> RequestBuilder {
        self.request(Method::POST, "/v1/messages").bearer_auth(SEND).body(body.to_string())
    }

    /// Posts what must be accepted.
    pub async fn send(&self, body: Value) {
        let (status, answer) = answer(self.post(body)).await;
        assert_eq!(status, 200, "{answer}");
    }

    pub async fn metrics(&self) -> String {
        let response = self.request(Method::GET, "/metrics").bearer_auth(ADMIN).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    pub async fn outbox(&self, id: &str) -> Option<Record> {
        self.store.get(&Mailbox::Outbox, id).await.unwrap()
    }

    /// How many messages the outbox holds.
    pub async fn enqueued(&self) -> u64 {
        self.store.stats().await.unwrap().get(&Mailbox::Outbox).map_or(0, |stats| stats.counts.values().sum())
    }

    /// Waits until the message is in `state` in this consumer's inbox.
    pub async fn reaches(&self, consumer: &str, id: &str, state: State) -> Record {
        let look = async || self.store.get(&Mailbox::inbox(consumer), id).await.unwrap();
        let mut found = None;
        let arrived = async || {
            found = look().await.filter(|record| record.progress.state == state);
            found.is_some()
        };
        eventually(&format!("{id:?} is {state}"), PATIENCE, arrived).await;
        found.unwrap()
    }

    /// Waits until `mailbox` has `count` messages in `state`.
    pub async fn counts(&self, mailbox: &Mailbox, state: State, count: u64) {
        let now = async || self.store.stats().await.unwrap().get(mailbox).map_or(0, |stats| stats.count(state));
        eventually(&format!("{mailbox} has {count} {state}"), PATIENCE, async || now().await == count).await;
    }
}

/// The status, and the body if it is JSON.
pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}
