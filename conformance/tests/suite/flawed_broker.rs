//! The broker suite fails brokers that are broken on purpose.

use ackord::LocalBroker;
use ackord_conformance::run_broker_case;
use ackord_core::broker::{Broker, Link, Outcome, Publisher, Subscriber, Topology};
use ackord_core::{Error, Message, async_trait};

/// The local broker, with a function that tampers with each call's outcomes.
#[derive(Clone)]
struct Flawed(LocalBroker, fn(&mut [Outcome]));

#[async_trait]
impl Broker for Flawed {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn subscriber(&self, queue: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        self.0.subscriber(queue).await
    }

    async fn dead_letters(&self, queue: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        self.0.dead_letters(queue).await
    }
}

#[async_trait]
impl Publisher for Flawed {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        let mut outcomes = self.0.publish(messages).await;
        self.1(&mut outcomes);
        outcomes
    }

    fn link(&self) -> Link {
        self.0.link()
    }
}

fn run(case: &str, flaw: fn(&mut [Outcome])) {
    run_broker_case(case, async { Flawed(LocalBroker::new(), flaw) });
}

#[test]
#[should_panic(expected = "an unroutable message was Confirmed")]
fn a_broker_that_ignores_returns_fails() {
    run("a_message_is_confirmed_only_if_it_is_routed", |outcomes| outcomes.fill(Outcome::Confirmed));
}

#[test]
#[should_panic(expected = "an unroutable message was Confirmed")]
fn a_broker_that_now_and_then_pins_a_return_on_the_next_publish_fails() {
    run("exactly_the_unroutable_of_ten_thousand_pipelined_are_refused", |outcomes| {
        if outcomes.len() > 101 && outcomes[100] != Outcome::Confirmed {
            outcomes.swap(100, 101);
        }
    });
}

#[test]
#[should_panic(expected = "was Refused")]
fn a_broker_that_refuses_a_whole_call_for_one_message_fails() {
    run("a_good_message_is_never_refused_for_its_neighbour", |outcomes| {
        if let Some(refusal) = outcomes.iter().find(|outcome| **outcome != Outcome::Confirmed).cloned() {
            outcomes.fill(refusal);
        }
    });
}
