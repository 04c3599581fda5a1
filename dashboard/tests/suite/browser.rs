//! An operator at a real browser.

use crate::chromium::Chromium;
use crate::inert::{self, nasty};
use crate::site::{Site, TOKEN, doomed, order, serve};
use ackord::{Ackord, LocalBroker, State};
use axum::{Router, response::Html, routing::get};

async fn log_in(site: &Site) -> Chromium {
    let browser = Chromium::start().await;
    browser.open(site.base.as_str().trim_end_matches('/')).await;
    browser.fill("token", TOKEN).await;
    browser.click("Log in").await;
    browser.sees("dead message").await;
    browser
}

#[tokio::test]
async fn an_operator_finds_a_dead_order_reads_why_replays_it_and_sees_it_handled() {
    let dir = tempfile::tempdir().unwrap();
    let store = ackord::store(&format!("sqlite://{}/shop.db", dir.path().display())).await.unwrap();
    let site = Site::on(Ackord::builder(store, LocalBroker::new())).await;
    let placed = doomed("order-1042-placed", "no rider covers postcode E14").key("order-1042");
    site.send([doomed("order-1041-placed", "no address"), placed, order("order-1042-paid").key("order-1042")]).await;

    let browser = log_in(&site).await;
    browser.fill("q", "1042").await;
    browser.click("Search").await;
    browser.click("order-1042-placed").await;
    browser.sees("It died after 1 attempt").await;
    browser.sees("no rider covers postcode E14").await;

    site.dispatch.repair();
    browser.click("Replay").await;
    browser.sees("It was handled").await;
    site.settle().await;
    assert_eq!(site.dispatch.handled(), ["order-1042-placed", "order-1042-paid"]);
    assert_eq!(site.state("order-1041-placed").await, Some(State::Dead));

    let loaded = browser.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)").await.unwrap();
    assert_eq!(loaded, serde_json::json!([site.base.join("style.css").unwrap().as_str()]));
    browser.click("Log out").await;
    browser.sees("Admin token").await;
    browser.open(site.base.as_str()).await;
    browser.sees("Admin token").await;
    browser.quit().await;
}

#[tokio::test]
async fn a_message_full_of_markup_is_discarded_by_the_dashboards_button_and_by_no_other() {
    let site = inert::site().await;
    let browser = log_in(&site).await;
    browser.click("error").await;
    browser.click("id").await;
    browser.sees("body\"'></pre><img src=x onerror=alert(1)>&lt;\\u{1b}[31m\\r").await;
    assert_eq!(browser.evaluate("document.images.length").await.unwrap(), 0);
    browser.click("Discard").await;
    browser.sees("This cannot be undone").await;
    let question = browser.evaluate("location.href").await.unwrap().as_str().unwrap().to_owned();

    // Another port of the same host, to which `SameSite` is no bar.
    let form =
        format!(r#"<form method="post" action="{}"><button>Send</button></form>"#, question.replace('&', "&amp;"));
    browser.open(serve(Router::new().route("/", get(Html(form)))).await.as_str()).await;
    browser.click("Send").await;
    browser.sees("This request did not come from the dashboard").await;
    assert_eq!(site.state(&nasty("id")).await, Some(State::Dead));

    browser.open(&question).await;
    browser.click("Discard this message").await;
    browser.sees("Discarded").await;
    assert_eq!(site.state(&nasty("id")).await, None);
    browser.quit().await;
}
