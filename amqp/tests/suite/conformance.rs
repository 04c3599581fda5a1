macro_rules! conforms {
    ($module:ident, $broker:ty) => {
        mod $module {
            ackord_conformance::broker_suite!(
                async { <$broker>::new(&ackord_testkit::amqp_url()).unwrap() },
                Capabilities {
                    durable_queues: true,
                    inner_hash: true,
                    dead_letters: true,
                    queue_ttl: true,
                    message_ttl: true,
                    reject_when_full: true,
                    drop_oldest: true,
                }
            );
        }
    };
}

conforms!(on_lapin, ackord_backend_lapin::LapinBroker);
conforms!(on_amqprs, ackord_backend_amqprs::AmqprsBroker);
