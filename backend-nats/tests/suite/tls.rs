use ackord_testkit::{Server, nats_tls_url, nats_url, tls};

use crate::support::*;

#[tokio::test]
async fn private_ca_is_trusted_under_either_scheme() {
    let url = format!("{}?cacertfile={}", nats_tls_url(), tls().ca.display());
    round_trip(&url).await;
    round_trip(&format!("nats+{url}")).await;
}

#[tokio::test]
async fn certificate_of_an_unknown_ca_is_refused() {
    for url in [format!("{}?cacertfile={}", nats_tls_url(), tls().other_ca.display()), nats_tls_url()] {
        let reason = connection_refusal(&url).await;
        assert!(reason.contains("certificate"), "{reason}");
    }
}

#[tokio::test]
async fn scheme_must_match_the_server() {
    assert!(connection_refusal(&nats_tls_url().replace("tls://", "nats://")).await.contains("use tls://"));
    assert!(connection_refusal(&nats_url().replace("nats://", "tls://")).await.contains("does not offer"));
}

#[tokio::test]
async fn client_certificate_is_presented() {
    let files = tls();
    let (ca, cert, key) = (&files.ca, files.ca.with_file_name("server.pem"), files.ca.with_file_name("server.key"));
    let server =
        Server::nats_with(&format!("tls {{ ca_file: {ca:?}, cert_file: {cert:?}, key_file: {key:?}, verify: true }}"));
    let url = format!("{}?cacertfile={}", server.url().replace("nats://", "tls://"), ca.display());
    round_trip(&format!("{url}&certfile={}&keyfile={}", files.cert.display(), files.key.display())).await;
    connection_refusal(&url).await;
}
