use crate::support::*;
use ackord_core::store::MailboxStore;
use ackord_store_redis::RedisStore;
use ackord_testkit::{rediss_url, tls};

#[tokio::test]
async fn messages_pass_over_tls_with_a_private_ca_and_a_client_certificate() {
    let tls = tls();
    let certificate = format!("&certfile={}&keyfile={}", tls.cert.display(), tls.key.display());
    for client in ["", &certificate] {
        let url = format!("{}&cacertfile={}{client}", rediss_url(), tls.ca.display());
        let store = RedisStore::connect(&url).await.unwrap();
        store.submit(&messages("m", 0..1)).await.unwrap();
        store.wait(OUTBOX).await.unwrap();
        assert_eq!(finish(&store, 10).await, ["m-0"]);
    }
}

#[tokio::test]
async fn a_server_that_no_trusted_ca_signed_is_refused() {
    assert_refused(&format!("{}&cacertfile={}", rediss_url(), tls().other_ca.display()), &["certificate"]).await;
    assert_refused(&rediss_url(), &["certificate"]).await;
}

#[tokio::test]
async fn missing_files_are_named() {
    assert_refused(&format!("{}&cacertfile=missing.pem", rediss_url()), &["missing.pem"]).await;
    assert_refused(&format!("{}&certfile={}", rediss_url(), tls().cert.display()), &["together"]).await;
}
