//! Why a mailbox is stalled, and what is said when the store or the broker is out of reach.

use crate::site::{PATIENCE, Site, TOKEN, doomed, inbox, memory, order};
use ackord::core::lifecycle::{Next, Step};
use ackord::core::store::{Arrival, Change};
use ackord::core::{Progress, broker::Limit};
use ackord::{Ackord, Failure, Fixed, LocalBroker, Message, Queue, testing::MemoryStore};
use ackord_testkit::{Proxy, Server, amqp_url, eventually};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);
const PASSWORD: &str = "open-sesame";

async fn five_minutes_pass() {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(300)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_backlog_that_nobody_serves_is_a_stall() {
    let site = Site::of(memory().relay(false).start().await.unwrap(), TOKEN).await;
    site.ackord.send(order("a")).await.unwrap();
    site.get("overview").await.says(&["Nothing needs you"]);
    five_minutes_pass().await;
    site.get("overview").await.says(&["1 stalled mailbox", "5 min oldest waiting", "Check that a relay is running"]);
}

#[tokio::test]
async fn a_delayed_message_is_no_stall() {
    let site = Site::on(memory()).await;
    site.ackord.send(order("a").delay(HOUR)).await.unwrap();
    five_minutes_pass().await;
    site.get("overview").await.says(&["Nothing needs you", "1 waiting"]);
}

#[tokio::test]
async fn a_wait_behind_a_dead_message_is_told_from_a_stall() {
    let site = Site::with([doomed("a", "no rider").key("k"), order("b").key("k")]).await;
    five_minutes_pass().await;
    site.get("overview").await.says(&["held up", "Messages wait behind dead ones of their key"]);
}

#[tokio::test]
async fn a_long_back_off_shows_its_error() {
    let busy = async |_: Message| Err::<(), _>(Failure::retryable("the bank is busy"));
    let site = Site::on(memory().consume(Queue::new("billing").retry(Fixed::new(5, HOUR)), busy)).await;
    site.ackord.send(Message::with_id("a", "billing", "")).await.unwrap();
    let page = async || site.get("message?mailbox=inbox:billing&id=a").await.text();
    eventually("it fails", PATIENCE, async || page().await.contains("will be tried again")).await;
    five_minutes_pass().await;
    site.get("overview").await.says(&["Attempts are failing", "the bank is busy"]);
}

#[tokio::test]
async fn a_claim_that_never_ends_is_named() {
    let site = Site::of(memory().start().await.unwrap(), TOKEN).await;
    site.ackord.store().store(&inbox(), &[Arrival::from(order("a"))], None).await.unwrap();
    site.ackord.store().claim(&inbox(), Limit { messages: 1, bytes: 1000 }, HOUR).await.unwrap();
    five_minutes_pass().await;
    site.get("overview").await.says(&["An attempt has not ended. A worker claimed a"]);
}

#[tokio::test]
async fn a_backlog_that_moves_is_told_from_a_stall() {
    let site = Site::of(memory().start().await.unwrap(), TOKEN).await;
    let store = site.ackord.store();
    store.store(&inbox(), &["a", "b"].map(|id| order(id).into()), None).await.unwrap();
    five_minutes_pass().await;
    let token = store.claim(&inbox(), Limit { messages: 1, bytes: 1000 }, HOUR).await.unwrap()[0].token;
    let finish = Step { progress: Progress::first_try(), next: Next::Finish, record: false };
    store.settle(&inbox(), &[Change::new(token, finish)]).await.unwrap();
    site.get("overview").await.says(&["held up", "The workers are behind", "not yet reached b"]);
}

#[tokio::test]
async fn a_broker_out_of_reach_is_named_without_its_password() {
    let proxy = Proxy::to(amqp_url());
    proxy.refuse(true);
    let broker = ackord::broker(&with_password(&proxy.url())).unwrap();
    let site = Site::on(Ackord::builder(MemoryStore::new(), broker)).await;
    eventually("the outage is met", PATIENCE, async || site.ackord.health().stalled(&inbox()).is_some()).await;
    for link in ["overview", "mailbox?mailbox=inbox:dispatch"] {
        assert!(!site.get(link).await.says(&["stalled", "Waiting out an outage"]).html.contains(PASSWORD));
    }
}

#[tokio::test]
async fn a_store_out_of_reach_is_named_without_its_password() {
    let server = Server::postgres();
    server.ctl(["-c", &format!("ALTER ROLE ackord PASSWORD '{PASSWORD}'")]);
    let store = ackord::store(&with_password(&server.url())).await.unwrap();
    let site = Site::on(Ackord::builder(store, LocalBroker::new())).await;
    site.send([doomed("a", "no rider")]).await;
    site.get("overview").await.says(&["1 dead message", "no rider"]);
    server.kill();
    let page = site.get("overview").await;
    assert_eq!(page.says(&["The store is not answering"]).status, 503);
    assert!(!page.html.contains(PASSWORD), "{}", page.html);
}

fn with_password(url: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    url.set_password(Some(PASSWORD)).unwrap();
    url.into()
}
