//! Which URLs, servers and stored formats are accepted.

use crate::support::*;
use ackord_core::store::{Coordinator, MailboxStore};
use ackord_core::{Error, State};
use ackord_store_redis::RedisStore;
use ackord_testkit::{Proxy, Server, eventually, redis_url};

fn with_login(server: &Server, login: &str) -> String {
    server.url().replace("://", &format!("://{login}@"))
}

#[tokio::test]
async fn bad_urls_are_refused_with_the_cause_and_without_the_password() {
    let proxy = Proxy::to(redis_url());
    let url = proxy.url();
    let host = url.trim_start_matches("redis://").split(['/', '?']).next().unwrap();
    for (url, cause) in [
        ("s3cret", "not of the form"),
        ("redis://", "not of the form"),
        ("redis://:s3cret@127.0.0.1:port", "port"),
        ("http://:s3cret@HOST", "redis://"),
        ("redis://:s3cret@HOST/first", "database"),
        ("redis://:s3cret@HOST?prefx=a", "\"prefx\""),
        ("redis://HOST?s3cret@HOST", "percent-encode"),
        ("redis://:s3cret@HOST#insecure", "fragment"),
        ("redis://:s3cret@HOST?prefix=", "prefix"),
        ("redis://:s3cret@HOST?prefix=a:b", "prefix"),
        ("redis://:s3cret@HOST?prefix=a&prefix=b", "twice"),
        ("redis://:s3cret@HOST?assume_fsync=maybe", "true or false"),
        ("redis://:s3cret@HOST?cacertfile=ca.pem", "rediss://"),
        #[cfg(not(feature = "tls"))]
        ("rediss://:s3cret@HOST", "feature `tls`"),
    ] {
        assert_refused(&url.replace("HOST", host), &[cause]).await;
    }
    assert_eq!(proxy.accepted(), 0);
}

#[tokio::test]
async fn a_server_that_could_lose_messages_is_refused_with_the_cure() {
    let server = Server::redis("");
    for (name, bad, good) in [
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
        ("maxmemory-policy", "volatile-ttl", "noeviction"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("appendonly", "no", "yes"),
    ] {
        server.ctl(["CONFIG", "SET", name, bad]);
        let url = format!("{}?assume_fsync=true", server.url());
        assert_refused(&url, &[&format!("`{name} {bad}`"), &format!("set `{name} {good}`")]).await;
        server.ctl(["CONFIG", "SET", name, good]);
    }
    assert_eq!(server.ctl(["DBSIZE"]).trim(), "0");
    assert_refused(&format!("{}/99", server.url()), &["database"]).await;
}

#[tokio::test]
async fn settings_are_checked_again_on_a_new_connection() {
    let (server, store) = private_store("").await;
    server.ctl(["CONFIG", "SET", "appendfsync", "no"]);
    server.ctl(["CLIENT", "KILL", "TYPE", "normal"]);
    eventually("a refusal", PATIENCE, async || matches!(store.now().await, Err(Error::Config { .. }))).await;
    server.ctl(["CONFIG", "SET", "appendfsync", "always"]);
    store.now().await.unwrap();
}

#[tokio::test]
async fn a_cluster_is_refused() {
    let server = Server::redis("cluster-enabled yes");
    assert_refused(&server.url(), &["Cluster", "cluster-enabled no"]).await;
}

#[tokio::test]
async fn a_server_that_hides_its_settings_must_be_vouched_for() {
    let server = Server::redis("rename-command CONFIG \"\"");
    assert_refused(&server.url(), &["appendfsync always", "assume_fsync=true"]).await;
    RedisStore::connect(&format!("{}?assume_fsync=true", server.url())).await.unwrap();
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_refused() {
    let server = Server::redis("user app on >s3cret@/ ~* &* +@all");
    assert_refused(&with_login(&server, "app:s3cret"), &["password"]).await;
    server.ctl(["CONFIG", "SET", "requirepass", "other"]);
    assert_refused(&server.url(), &["password"]).await;
    let store = RedisStore::connect(&with_login(&server, "app:s3cret%40%2F")).await.unwrap();
    assert!(!format!("{store:?}").contains("s3cret"));
}

#[tokio::test]
async fn a_user_needs_the_documented_rights_and_is_refused_at_start_without_them() {
    let rights = "~ackord:* &ackord:wake +@read +@write +@scripting +@pubsub +@connection -@dangerous +time +info";
    let server = Server::redis(&format!("user app on >s3cret {rights} +config|get"));
    let url = with_login(&server, "app:s3cret");
    let store = RedisStore::connect(&url).await.unwrap();
    store.submit(&messages("m", 0..1)).await.unwrap();
    store.wait(OUTBOX).await.unwrap();
    assert_eq!(finish(&store, 10).await, ["m-0"]);

    server.ctl(["ACL", "SETUSER", "app", "-zadd", "resetchannels"]);
    assert_refused(&url, &["ZADD", "PUBLISH", "&ackord:wake"]).await;
    server.ctl(["ACL", "SETUSER", "app", "-time"]);
    assert_refused(&url, &["grant"]).await;
}

#[tokio::test]
async fn a_server_out_of_reach_is_an_outage() {
    let proxy = Proxy::to(redis_url());
    proxy.refuse(true);
    assert_outage(RedisStore::connect(&proxy.url()).await, "Redis");
}

#[tokio::test]
async fn a_newer_format_works_unless_it_is_marked_incompatible() {
    let (server, first) = private_store("").await;
    server.ctl(["HSET", "ackord:store", "format", "2"]);
    let second = RedisStore::connect(&server.url()).await.unwrap();
    assert_eq!(first.identity(), second.identity());
    second.submit(&messages("m", 0..1)).await.unwrap();
    assert_eq!(server.ctl(["HGET", "ackord:store", "format"]).trim(), "2");

    server.ctl(["HSET", "ackord:store", "min-format", "2"]);
    assert_refused(&server.url(), &["incompatible", "upgrade"]).await;
}

#[tokio::test]
async fn prefixes_and_databases_keep_stores_apart() {
    let (server, store) = private_store("").await;
    store.submit(&messages("m", 0..1)).await.unwrap();
    for place in ["?prefix=other", "/1"] {
        let other = RedisStore::connect(&(server.url() + place)).await.unwrap();
        assert_ne!(other.identity(), store.identity());
        assert_eq!(count(&other, State::Pending).await, 0);
    }
    server.ctl(["SET", "taken:store", "by another program"]);
    assert_refused(&format!("{}?prefix=taken", server.url()), &["prefix"]).await;
}
