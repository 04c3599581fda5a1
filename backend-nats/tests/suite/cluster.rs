use std::time::Duration;

use ackord_backend_nats::NatsBroker;
use ackord_core::broker::{Broker, Outcome, Topology};
use ackord_core::{Error, Message};
use ackord_testkit::{Server, eventually};

use crate::support::*;

/// Room for several elections, and for requests that each one leaves unanswered.
const ELECTIONS: Duration = Duration::from_secs(120);

/// Retries as the engine does: through outages, and nothing else.
async fn through_outages(what: &str, mut attempt: impl AsyncFnMut() -> Result<(), Error>) {
    let succeeds = async || attempt().await.map_err(|error| assert!(error.is_outage(), "{what}: {error}")).is_ok();
    eventually(what, ELECTIONS, succeeds).await;
}

async fn deliver(broker: &NatsBroker, message: &Message) -> Result<(), Error> {
    match broker.publisher().await?.publish(&[message]).await.remove(0) {
        Outcome::Confirmed => Ok(()),
        Outcome::Unknown(reason) => Err(Error::unavailable(reason)),
        refused => panic!("{refused:?}"),
    }
}

/// Reads and acks until `ids` holds `count` different ids.
async fn gather(broker: &NatsBroker, queue: &Topology, ids: &mut Vec<String>, count: usize) -> Result<(), Error> {
    let mut subscriber = broker.subscriber(queue).await?;
    while ids.len() < count {
        for delivery in next(&mut *subscriber, 1).await? {
            if !ids.contains(&delivery.message.id) {
                ids.push(delivery.message.id);
            }
        }
        subscriber.ack().await?;
    }
    Ok(())
}

#[tokio::test]
async fn losing_a_node_loses_and_refuses_nothing() {
    let nodes = Server::nats_cluster(3);
    let others: Vec<_> = nodes[1..].iter().map(|node| host(&node.url()).to_owned()).collect();
    let broker = NatsBroker::new(&format!("{},{}", nodes[0].url(), others.join(","))).unwrap();
    let (queue, mut ids) = (bound("orders", "#"), Vec::new());
    let messages: Vec<_> = numbered("placed", 0..20).into_iter().map(|message| message.exchange("orders")).collect();

    through_outages("declaring", async || broker.subscriber(&queue).await.map(drop)).await;
    for message in &messages[..10] {
        through_outages("sending", async || deliver(&broker, message).await).await;
    }
    through_outages("reading", async || gather(&broker, &queue, &mut ids, 5).await).await;
    nodes[0].kill();
    for message in &messages[10..] {
        through_outages("sending on", async || deliver(&broker, message).await).await;
    }
    through_outages("reading on", async || gather(&broker, &queue, &mut ids, 20).await).await;
    assert_eq!(ids, messages.into_iter().map(|message| message.id).collect::<Vec<_>>());
}
