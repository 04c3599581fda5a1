//! A running engine with its dashboard on loopback, and a client for it.

use ackord::testing::MemoryStore;
use ackord::{Ackord, Builder, Failure, LocalBroker, Mailbox, Message, Queue, State, Value};
use ackord_testkit::eventually;
use axum::Router;
use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder, StatusCode, header::HeaderMap, redirect::Policy};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::TcpListener;
use url::Url;

pub const TOKEN: &str = "correct-horse-battery-staple";
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The consumer `dispatch`. Until it is repaired, a message with a `fail` header dies with that as its error.
#[derive(Clone, Default)]
pub struct Dispatch {
    is_repaired: Arc<AtomicBool>,
    handled: Arc<Mutex<Vec<String>>>,
}

impl Dispatch {
    pub fn join(&self, builder: Builder) -> Builder {
        let this = self.clone();
        builder.consume(Queue::new("dispatch").bind("orders", "#"), async move |message: Message| {
            match message.headers.get("fail").and_then(Value::as_str) {
                Some(error) if !this.is_repaired.load(Ordering::SeqCst) => Err(Failure::permanent(error)),
                _ => {
                    this.handled.lock().push(message.id);
                    Ok(())
                }
            }
        })
    }

    pub fn repair(&self) {
        self.is_repaired.store(true, Ordering::SeqCst);
    }

    pub fn handled(&self) -> Vec<String> {
        self.handled.lock().clone()
    }
}

pub fn order(id: impl Into<String>) -> Message {
    Message::with_id(id, "order.placed", r#"{"items":["dal","rice"]}"#).exchange("orders")
}

pub fn doomed(id: impl Into<String>, error: &str) -> Message {
    order(id).header("fail", error)
}

pub fn inbox() -> Mailbox {
    Mailbox::inbox("dispatch")
}

pub fn memory() -> Builder {
    Ackord::builder(MemoryStore::new(), LocalBroker::new())
}

pub fn client() -> Client {
    let tls = ackord_tls::TlsFiles::default().client_config().unwrap();
    Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(Policy::none())
        .timeout(PATIENCE)
        .build()
        .unwrap()
}

/// Serves until the test's runtime ends.
pub async fn serve(router: Router) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url.parse().unwrap()
}

pub struct Site {
    pub ackord: Ackord,
    pub dispatch: Dispatch,
    /// Where the dashboard is mounted, with a trailing slash.
    pub base: Url,
    client: Client,
}

impl Site {
    /// A site where each of `messages` has got as far as it can.
    pub async fn with(messages: impl IntoIterator<Item = Message>) -> Self {
        let site = Self::on(memory()).await;
        site.send(messages).await;
        site
    }

    pub async fn on(builder: Builder) -> Self {
        let dispatch = Dispatch::default();
        let ackord = dispatch.join(builder).start().await.unwrap();
        Self { dispatch, ..Self::of(ackord, TOKEN).await }
    }

    pub async fn of(ackord: Ackord, token: &str) -> Self {
        let router = Router::new().nest_service("/ops", ackord_dashboard::router(ackord.clone(), token.into()));
        let base = serve(router).await.join("ops/").unwrap();
        Self { ackord, dispatch: Dispatch::default(), base, client: client() }
    }

    pub async fn send(&self, messages: impl IntoIterator<Item = Message>) {
        self.ackord.store().submit(&Vec::from_iter(messages)).await.unwrap();
        self.settle().await;
    }

    pub async fn settle(&self) {
        tokio::time::timeout(PATIENCE, self.ackord.idle(Duration::ZERO)).await.unwrap().unwrap();
    }

    pub async fn state(&self, id: &str) -> Option<State> {
        self.ackord.store().get(&inbox(), id).await.unwrap().map(|record| record.progress.state)
    }

    /// A request with no credentials.
    pub fn request(&self, method: Method, link: &str) -> RequestBuilder {
        self.client.request(method, self.base.join(link).unwrap())
    }

    pub async fn get(&self, link: &str) -> Reply {
        Reply::to(self.request(Method::GET, link).bearer_auth(TOKEN)).await
    }

    /// Posts, follows the redirect if there is one, and waits for the end of an action on a group.
    pub async fn post(&self, link: &str) -> Reply {
        let reply = Reply::to(self.request(Method::POST, link).bearer_auth(TOKEN)).await;
        if !reply.status.is_redirection() {
            return reply;
        }
        let next = async || self.get(reply.header("location")).await;
        eventually("the action ends", PATIENCE, async || !next().await.html.contains("<progress")).await;
        next().await
    }

    pub fn login(&self, link: &str, token: &str) -> RequestBuilder {
        let request = self.request(Method::POST, link).header("content-type", "application/x-www-form-urlencoded");
        request.body(format!("token={}", encode(token)))
    }

    /// The cookie of a new session, as a browser would send it back.
    pub async fn session(&self) -> String {
        Reply::to(self.login("login", TOKEN)).await.header("set-cookie").split(';').next().unwrap().into()
    }
}

pub fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub html: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self { status: response.status(), headers: response.headers().clone(), html: response.text().await.unwrap() }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).to_str().unwrap()
    }

    /// The words on the page, with a space for each tag.
    pub fn text(&self) -> String {
        let pieces = self.html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    /// Asserts that the page says these things, in this order.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Self {
        let text = self.text();
        phrases.iter().fold(&text[..], |rest, phrase| {
            rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is missing or out of order in: {text}")).1
        });
        self
    }

    /// The values of one attribute throughout the page.
    pub fn all(&self, attribute: &str) -> Vec<String> {
        let start = format!(" {attribute}=\"");
        self.html.split(&start).skip(1).map(|rest| rest.split('"').next().unwrap().replace("&amp;", "&")).collect()
    }

    /// The first link that has `part` in it.
    #[track_caller]
    pub fn link(&self, part: &str) -> String {
        self.all("href").into_iter().find(|link| link.contains(part)).unwrap_or_else(|| panic!("no {part} in {self:?}"))
    }

    /// Where the page's main form posts.
    pub fn form(&self) -> String {
        self.all("action").pop().unwrap()
    }
}
