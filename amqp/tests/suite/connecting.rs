use crate::support::*;
use ackord_amqp::{AmqpBroker, Connection};
use ackord_core::broker::Broker;
use ackord_testkit::{Proxy, amqp_url, amqps_url, tls};

on_both_clients!(
    a_wrong_password_or_vhost_is_named,
    a_broker_that_hangs_up_is_an_outage,
    no_path_and_a_trailing_slash_mean_the_default_vhost,
    dead_and_silent_hosts_are_passed_over,
    tls_trusts_a_private_authority,
    tls_refuses_a_server_that_it_cannot_verify,
    a_client_certificate_logs_in,
);

async fn round_trip<C: Connection>(url: &str) {
    let (broker, queue) = (broker::<C>(url), classic_queue().await);
    let messages = numbered(&queue, 300);
    send(&broker, &messages).await;
    let received = take(&mut *broker.subscriber(&existing(&queue)).await.unwrap(), messages.len()).await;
    assert!(received.iter().map(|delivery| &delivery.message).eq(&messages));
}

async fn a_wrong_password_or_vhost_is_named<C: Connection>() {
    let address = address(&amqp_url());
    assert_config(broker::<C>(&format!("amqp://guest:s3cret@{address}")).publisher().await, "Login was refused");
    assert_config(broker::<C>(&format!("amqp://{address}/nowhere")).publisher().await, "vhost nowhere not found");
}

async fn a_broker_that_hangs_up_is_an_outage<C: Connection>() {
    let proxy = Proxy::to(amqp_url());
    proxy.refuse(true);
    assert_outage(broker::<C>(&proxy.url()).publisher().await, &address(&proxy.url()));
}

async fn no_path_and_a_trailing_slash_mean_the_default_vhost<C: Connection>() {
    for path in ["", "/"] {
        round_trip::<C>(&format!("amqp://guest:guest@{}{path}", address(&amqp_url()))).await;
    }
}

async fn dead_and_silent_hosts_are_passed_over<C: Connection>() {
    let (dead, silent) = (Proxy::to(amqp_url()), Proxy::to(amqp_url()));
    dead.refuse(true);
    silent.swallow(true);
    let hosts = [dead.url(), silent.url(), amqp_url()].map(|url| address(&url));
    round_trip::<C>(&format!("amqp://guest:guest@{}/", hosts.join(","))).await;
    assert_eq!(silent.accepted(), 1, "the second connection should start at the host that worked");
}

async fn tls_trusts_a_private_authority<C: Connection>() {
    round_trip::<C>(&format!("{}?cacertfile={}", amqps_url(), tls().ca.display())).await;
}

async fn tls_refuses_a_server_that_it_cannot_verify<C: Connection>() {
    for options in [String::new(), format!("?cacertfile={}", tls().other_ca.display())] {
        assert_config(broker::<C>(&(amqps_url() + &options)).publisher().await, "certificate");
    }
    let unreadable = format!("{}?cacertfile={}.missing", amqps_url(), tls().ca.display());
    assert_config(AmqpBroker::<C>::new(&unreadable), ".missing");
}

async fn a_client_certificate_logs_in<C: Connection>() {
    let files = tls();
    let [ca, cert, key] = [&files.ca, &files.cert, &files.key].map(|path| path.display());
    let url = format!("amqps://nobody:wrong@{}?cacertfile={ca}&certfile={cert}&keyfile={key}", address(&amqps_url()));
    round_trip::<C>(&format!("{url}&auth_mechanism=external")).await;
}
