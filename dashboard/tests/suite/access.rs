//! Who gets in, and who may act.

use crate::site::{Reply, Site, TOKEN, doomed, memory};
use ackord::core::Timestamp;
use ackord::{Ackord, LocalBroker, State, testing::MemoryStore};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;

const PAGES: [&str; 9] = [
    "./",
    "overview",
    "mailbox?mailbox=inbox:dispatch",
    "messages?mailbox=inbox:dispatch",
    "message?mailbox=inbox:dispatch&id=order-1",
    "search?q=order-1",
    "replay?mailbox=inbox:dispatch",
    "discard?mailbox=inbox:dispatch&id=order-1",
    "job?mailbox=inbox:dispatch&job=1",
];
const ACTIONS: [&str; 4] = [
    "replay?mailbox=inbox:dispatch",
    "replay?mailbox=inbox:dispatch&id=order-1",
    "discard?mailbox=inbox:dispatch",
    "discard?mailbox=inbox:dispatch&id=order-1",
];

/// One dead message, which any action would take out of that state for good.
async fn site() -> Site {
    let site = Site::with([doomed("order-1", "no rider")]).await;
    site.dispatch.repair();
    site
}

async fn status(site: &Site, cookie: &str) -> u16 {
    Reply::to(site.request(Method::GET, "overview").header("cookie", cookie)).await.status.as_u16()
}

#[tokio::test]
async fn nothing_is_read_or_done_without_the_token() {
    let site = site().await;
    let wrong =
        ["".into(), "Bearer ".into(), format!("Bearer {TOKEN}x"), format!("Bearer {}", &TOKEN[1..]), TOKEN.into()];
    let requests = PAGES.map(|page| (Method::GET, page)).into_iter().chain(ACTIONS.map(|link| (Method::POST, link)));
    for (method, link) in requests {
        let bare = || site.request(method.clone(), link).header("sec-fetch-site", "same-origin");
        for request in wrong.iter().map(|offer| bare().header("authorization", offer)).chain([bare()]) {
            let reply = Reply::to(request).await;
            assert_eq!(reply.status, 401, "{method} {link}");
            assert!(!reply.html.contains("no rider"));
        }
    }
    assert_eq!(Reply::to(site.request(Method::GET, &format!("overview?token={TOKEN}"))).await.status, 401);
    assert_eq!(site.state("order-1").await, Some(State::Dead));
}

#[tokio::test]
async fn an_empty_token_admits_nobody() {
    let site = Site::of(memory().start().await.unwrap(), "").await;
    assert_eq!(Reply::to(site.request(Method::GET, "overview").bearer_auth("")).await.status, 401);
    assert_eq!(Reply::to(site.login("login", "")).await.status, 401);
    assert_eq!(status(&site, &signed("", 60)).await, 401);
}

#[tokio::test]
async fn a_login_leads_to_the_page_that_was_asked_for() {
    let site = site().await;
    let form = Reply::to(site.request(Method::GET, PAGES[4])).await.form();
    let refusal = Reply::to(site.login(&form, "a mistyped secret")).await;
    assert_eq!(refusal.says(&["That is not the admin token"]).status, 401);
    assert!(!refusal.headers.contains_key("set-cookie") && !refusal.html.contains("mistyped"));

    let welcome =
        Reply::to(site.login(&form, TOKEN).header("origin", format!("https://{}", site.base.authority()))).await;
    assert_eq!(welcome.header("location"), "message?mailbox=inbox%3Adispatch&id=order-1");
    assert!(welcome.header("set-cookie").ends_with("; HttpOnly; SameSite=Strict; Secure"));
    assert!(!format!("{welcome:?}").contains(TOKEN));
}

/// A session that the holder of `token` would have issued to end in `seconds`.
fn signed(token: &str, seconds: i64) -> String {
    let end = Timestamp::now().as_second() + seconds;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(token.as_bytes()).unwrap();
    let mac = mac.chain_update(format!("ackord-memory until {end}")).finalize();
    format!("ackord-memory={end}.{}", BASE64_URL_SAFE_NO_PAD.encode(mac.into_bytes()))
}

#[tokio::test]
async fn a_session_holds_only_for_its_token_its_store_and_its_time() {
    let site = site().await;
    let session = site.session().await;
    assert_eq!(status(&site, &format!("theme=dark; {session}")).await, 200);
    assert_eq!(status(&site, &session.replacen('=', "=9", 1)).await, 401);
    assert_eq!(status(&site, &signed(TOKEN, 60)).await, 200);
    assert_eq!(status(&site, &signed(TOKEN, -1)).await, 401);

    assert_eq!(status(&Site::of(site.ackord.clone(), TOKEN).await, &session).await, 200);
    assert_eq!(status(&Site::of(site.ackord.clone(), "rotated").await, &session).await, 401);
    let elsewhere = Site::on(Ackord::builder(MemoryStore::named("other"), LocalBroker::new())).await;
    assert_eq!(status(&elsewhere, &session.replace("ackord-memory", "ackord-other")).await, 401);
}

#[tokio::test]
async fn another_site_cannot_act_with_an_operators_session() {
    let site = site().await;
    let session = site.session().await;
    let post = |link| site.request(Method::POST, link).header("cookie", &session);
    let signs = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://shop.example"),
        ("origin", "http://127.0.0.1"),
        ("origin", "null"),
        ("accept", "*/*"),
    ];
    for link in ACTIONS.into_iter().chain(["logout"]) {
        for (name, value) in signs {
            assert_eq!(Reply::to(post(link).header(name, value)).await.status, 403, "{link} with {name}: {value}");
        }
    }
    assert_eq!(Reply::to(site.login("login", TOKEN).header("sec-fetch-site", "cross-site")).await.status, 403);
    assert_eq!(site.state("order-1").await, Some(State::Dead));

    let own = post(ACTIONS[3]).header("origin", site.base.origin().ascii_serialization());
    assert_eq!(Reply::to(own).await.status, 200);
    assert_eq!(site.state("order-1").await, None);
}

#[tokio::test]
async fn a_page_changes_nothing_shows_no_token_and_is_confined() {
    let site = site().await;
    for link in PAGES.into_iter().chain(ACTIONS).chain(["login", "style.css"]) {
        let reply = site.get(link).await;
        assert_eq!(reply.status, 200, "{link}");
        assert!(!format!("{reply:?}").contains(TOKEN));
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"));
        assert_eq!(reply.header("cache-control"), "no-store");
        assert!(!reply.html.contains("//") && !reply.html.contains("@import"), "{link} names another host");
    }
    assert_eq!(site.state("order-1").await, Some(State::Dead));
}

#[tokio::test]
async fn a_request_that_is_too_big_or_malformed_is_refused() {
    let site = site().await;
    assert_eq!(Reply::to(site.login("login", &"x".repeat(5000))).await.status, 413);
    assert_eq!(site.get(&format!("search?q={}", "x".repeat(20_000))).await.status, 414);
    assert_eq!(site.get("mailbox?mailbox=orders").await.says(&["is not a mailbox; use outbox"]).status, 400);
    // Ignoring the field would discard every dead message.
    assert_eq!(site.post("discard?mailbox=inbox:dispatch&ID=order-2").await.says(&["unknown field"]).status, 400);
    assert_eq!(site.state("order-1").await, Some(State::Dead));
}

#[tokio::test]
async fn spaces_before_a_bearer_token_are_not_part_of_it() {
    let site = Site::with([]).await;
    let request = site.request(Method::GET, "overview").header("authorization", format!("bearer   {TOKEN}"));
    assert_eq!(Reply::to(request).await.status, 200);
}
