//! What the pages say.

use crate::site::{PATIENCE, Reply, Site, TOKEN, client, doomed, memory, order, serve};
use ackord::{Attempt, Failure, Fixed, Message, Queue};
use ackord_testkit::eventually;
use axum::Router;
use std::time::Duration;

#[tokio::test]
async fn a_mailbox_shows_its_figures_its_errors_and_its_blocked_keys() {
    let dead = [doomed("a", "no address"), doomed("b", "no rider"), doomed("c", "no rider").key("table-9")];
    let others = [order("d").key("table-9"), order("e").key("table-9"), order("f")];
    let site = Site::with(dead.into_iter().chain(others)).await;
    let figures = ["3 dead 1 blocked key", "2 waiting", "s oldest waiting", "1 confirmed", "peak 1/min"];
    site.get("overview").await.says(&["3 dead messages", "inbox:dispatch", "outbox", "6 confirmed"]).says(&figures);
    let mailbox = site.get("mailbox?mailbox=inbox:dispatch").await;
    mailbox.says(&figures).says(&["2 no rider", "1 no address", "Blocked keys", "table-9 c 2"]);
    site.get("message?mailbox=inbox:dispatch&id=e").await.says(&["It waits for an earlier message", "Blocked by c"]);
}

#[tokio::test]
async fn search_finds_an_id_a_key_a_topic_and_part_of_a_dead_message() {
    let mut refund = order("refund-1");
    refund.topic = "order.refunded".into();
    let followers = (0..20).map(|number| order(format!("later-{number}")).key("table-9"));
    let site = Site::with([doomed("order-1042", "no rider").key("table-9"), refund].into_iter().chain(followers)).await;
    for (wanted, answer) in [
        ("+order-1042+", &["inbox:dispatch has this id", "order-1042 dead", "outbox has this id"][..]),
        ("table-9", &["has this key", "order-1042 dead", "later-19 pending", "There are more"]),
        ("order.refunded", &["has this topic", "refund-1 confirmed"]),
        ("1042", &["order-1042 dead"]),
        ("%25", &["Nothing matches"]),
    ] {
        site.get(&format!("search?q={wanted}")).await.says(answer);
    }
}

#[tokio::test]
async fn the_pages_of_a_list_hold_each_message_once() {
    let error = |number| if number % 3 == 0 { "timeout at the bank" } else { "timeout" };
    let site = Site::with((0..180).map(|number| doomed(number.to_string(), error(number)))).await;
    let mut next = Some(String::from("messages?mailbox=inbox:dispatch&state=dead&error=timeout"));
    let mut listed = Vec::new();
    while let Some(link) = next {
        let links = site.get(&link).await.all("href");
        listed.extend(links.iter().filter_map(|link| link.split_once("&id=")?.1.parse::<u32>().ok()));
        next = links.into_iter().find(|link| link.contains("&after="));
    }
    assert_eq!(listed, Vec::from_iter((0..180).rev().filter(|number| number % 3 != 0)));
}

#[tokio::test]
async fn a_timeline_tells_of_attempts_and_receipts() {
    let flaky = async |(_, Attempt(attempt)): (Message, Attempt)| match attempt {
        1 | 2 => Err(Failure::retryable("the bank is busy")),
        3 => Err(Failure::retryable("the card is locked")),
        _ => Ok(()),
    };
    let queue = Queue::new("billing").bind("orders", "#").retry(Fixed::new(5, Duration::from_millis(1)));
    let site = Site::on(memory().consume(queue, flaky)).await;
    site.send([doomed("a", "no rider").expect("billing").expect("dispatch")]).await;
    site.get("message?mailbox=inbox:billing&id=a").await.says(&[
        "It was handled",
        "Attempts 1 to 2 failed",
        "the bank is busy",
        "Attempt 3 failed",
        "the card is locked",
        "Attempt 4 succeeded",
    ]);
    let sent = async || site.get("message?mailbox=outbox&id=a").await;
    eventually("the receipts arrive", PATIENCE, async || sent().await.text().contains("billing handled dispatch dead"))
        .await;
    sent().await.says(&[
        "died in a consumer's inbox",
        "Enqueued",
        "Attempt 1 succeeded",
        "Receipt from billing : handled",
    ]);
}

#[tokio::test]
async fn it_works_wherever_it_is_mounted() {
    let ackord = memory().start().await.unwrap();
    let dashboard = || ackord_dashboard::router(ackord.clone(), TOKEN.into());
    let router = Router::new().nest("/a/b", dashboard()).nest("/c/", dashboard()).nest_service("/d", dashboard());
    let (root, client) = (serve(router.merge(dashboard())).await, client());
    for (entry, mount) in [("/", "/"), ("/a/b", "/a/b/"), ("/c/", "/c/"), ("/d", "/d/"), ("/d/", "/d/")] {
        let mut url = root.join(entry).unwrap();
        let mut page = Reply::to(client.get(url.clone()).bearer_auth(TOKEN)).await;
        if page.status.is_redirection() {
            url = url.join(page.header("location")).unwrap();
            page = Reply::to(client.get(url.clone()).bearer_auth(TOKEN)).await;
        }
        for name in ["style.css", "overview"] {
            let link = url.join(&page.link(name)).unwrap();
            assert_eq!(link.path(), format!("{mount}{name}"));
            assert_eq!(Reply::to(client.get(link).bearer_auth(TOKEN)).await.status, 200);
        }
    }
}
