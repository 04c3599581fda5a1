use crate::outages::Pair;
use crate::support::*;
use ackord_backend_amqprs::AmqprsBroker;
use ackord_backend_lapin::LapinBroker;
use ackord_core::Message;
use ackord_core::broker::{Broker, Link, Outcome};
use ackord_testkit::{Server, eventually};
use futures::future::join_all;

/// One test for both clients and all these faults, since a broker takes seconds to start.
#[tokio::test(flavor = "multi_thread")]
async fn both_clients_meet_the_brokers_limits_an_alarm_and_a_shutdown() {
    let server = Server::rabbitmq_with("max_message_size = 4096\nchannel_max = 16");
    let url = format!("{}?heartbeat=2", server.url());
    let brokers: [&dyn Broker; 2] = [&LapinBroker::new(&url).unwrap(), &AmqprsBroker::new(&url).unwrap()];
    let plain = Plain::connect(&server.url()).await;
    let mut pairs = join_all(brokers.map(async |broker| Pair::open(broker, plain.queue().await).await)).await;

    for Pair { publisher, messages, .. } in &pairs {
        let outcomes = publish(&**publisher, &[Message::new(&messages[0].topic, vec![0; 5000])]).await;
        assert!(matches!(&outcomes[..], [Outcome::Suspect(why)] if why.contains("max size 4096")), "{outcomes:?}");
    }

    // Each refusal costs a channel. Running out of them may cost the connection, and no more.
    for broker in brokers {
        let mut publisher = broker.publisher().await.unwrap();
        for _ in 0..40 {
            match &publish(&*publisher, &[Message::new("topic", "").exchange("nowhere")]).await[..] {
                [Outcome::Suspect(_)] => {}
                [Outcome::Unknown(why)] if why.contains("channel ids") => {
                    assert!(matches!(publisher.link(), Link::Closed(_)));
                    publisher = broker.publisher().await.unwrap();
                }
                other => panic!("{other:?}"),
            }
        }
    }

    server.ctl(["set_vm_memory_high_watermark", "0"]);
    soon(join_all(pairs.iter_mut().map(async |pair| {
        Pair::expect_unknown(&*pair.publisher, &pair.messages).await;
        let link = pair.publisher.link();
        assert!(matches!(&link, Link::Blocked(why) if why.contains("alarm")), "{link:?}");
    })))
    .await;
    server.ctl(["set_vm_memory_high_watermark", "0.6"]);
    for Pair { publisher, subscriber, messages } in &mut pairs {
        eventually("the same connection works again", LIMIT, async || publisher.link() == Link::Open).await;
        confirm(&**publisher, messages).await;
        soon(take(&mut **subscriber, messages.len())).await;
    }

    server.stop();
    for (mut pair, broker) in pairs.into_iter().zip(brokers) {
        // The call that was given up may have been published after all.
        while soon(pair.subscriber.next(ANY)).await.is_ok() {}
        pair.expect_closed().await;
        assert_outage(broker.publisher().await, "cannot connect");
    }
}
