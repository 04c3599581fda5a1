//! A message's text stays text.

use crate::site::{Reply, Site, doomed, encode, memory, order};
use ackord::{Failure, Message, Queue, State, Value};
use reqwest::Method;
use std::collections::BTreeSet;

pub const NASTY: &str = "\"'></pre><img src=x onerror=alert(1)>&lt;\u{1b}[31m\r\n\u{202e}../#?&id=%41 +";

pub fn nasty(field: &str) -> String {
    format!("{field}{NASTY}")
}

/// A dead message with [`NASTY`] in every field, one blocked behind it, and a consumer so named that meets an outage.
pub async fn site() -> Site {
    let down = async |_: Message| Err::<(), _>(Failure::unavailable(nasty("outage")));
    let site = Site::on(memory().consume(Queue::new("down").consumer(nasty("consumer")), down)).await;
    let mut dead = doomed(nasty("id"), &nasty("error"))
        .key(nasty("key"))
        .header(nasty("name"), nasty("header"))
        .header("list", Value::Array(vec![nasty("item").into()]))
        .correlation_id(nasty("correlation"))
        .expect(nasty("expected"));
    (dead.topic, dead.body) = (nasty("topic"), nasty("body").into());
    let mut binary = doomed("binary", "unreadable");
    binary.body = [b"\xff<img \0", NASTY.as_bytes()].concat().into();
    site.send([dead, order(nasty("follower")).key(nasty("key")), binary]).await;
    site.ackord.send(Message::new("down", "")).await.unwrap();
    let is_down = async || !site.ackord.health().problems.is_empty();
    ackord_testkit::eventually("the outage is met", crate::site::PATIENCE, is_down).await;
    site
}

#[track_caller]
fn assert_inert(reply: &Reply) {
    let html = &reply.html;
    assert!(!html.contains("<img") && !html.contains("\"'>") && !html.contains("&lt;<"), "{html}");
    assert!(!html.contains(['\u{1b}', '\r', '\u{202e}', '\0']), "{html:?}");
    assert_eq!(html.matches("<pre>").count(), html.matches("</pre>").count(), "{html}");
    let mut outside_boxes = html.split("<pre>").map(|piece| piece.rsplit("</pre>").next().unwrap());
    assert!(outside_boxes.all(|piece| !piece.contains('\n')), "{html:?}");
}

#[tokio::test]
async fn every_page_that_a_link_leads_to_keeps_text_inert() {
    let site = site().await;
    let searches = ["id", "key", "topic", "nothing"].map(|field| format!("search?q={}", encode(&nasty(field))));
    let mut to_visit = [&searches[..], &["overview".into(), "search?q=onerror".into()]].concat();
    let (mut seen, mut text) = (BTreeSet::new(), String::new());
    while let Some(link) = to_visit.pop() {
        if link != "data:," && link != "style.css" && seen.insert(link.clone()) {
            let page = site.get(&link).await;
            assert_eq!(page.status, 200, "{link}");
            assert_inert(&page);
            text += &page.text();
            to_visit.extend(page.all("href"));
        }
    }
    let kinds: BTreeSet<_> = seen.iter().map(|link| link.split('?').next().unwrap()).collect();
    assert_eq!(kinds, ["discard", "mailbox", "message", "messages", "overview", "replay", "search"].into());
    for field in
        ["id", "key", "topic", "name", "header", "body", "error", "correlation", "expected", "consumer", "outage"]
    {
        assert!(text.contains(&format!("{field}&quot;'&gt;&lt;/pre&gt;&lt;img")), "the {field} was never shown");
    }
}

#[tokio::test]
async fn refusals_and_the_results_of_actions_keep_text_inert() {
    let site = site().await;
    let [id, error, follower] = ["id", "error", "follower"].map(|field| encode(&nasty(field)));
    assert_inert(&Reply::to(site.request(Method::GET, &format!("message?mailbox=inbox:{id}&id={id}"))).await);
    for link in [
        format!("mailbox?mailbox={id}"),
        format!("messages?mailbox=outbox&state={id}"),
        format!("replay?mailbox=outbox&{id}=1"),
        format!("replay?mailbox=inbox:dispatch&id={follower}"),
        format!("job?mailbox=inbox:{id}&job={id}&error={error}"),
    ] {
        assert_inert(&site.get(&link).await);
    }
    for (link, result) in [
        (format!("replay?mailbox=inbox:dispatch&error={error}"), "Replayed 1 message"),
        (format!("replay?mailbox=inbox:dispatch&id={id}"), "Replayed"),
        (format!("discard?mailbox=inbox:dispatch&id={id}"), "Discarded"),
    ] {
        let is_dead = async || site.state(&nasty("id")).await == Some(State::Dead);
        ackord_testkit::eventually("it has died again", crate::site::PATIENCE, is_dead).await;
        assert_inert(site.post(&link).await.says(&[result]));
    }
}
