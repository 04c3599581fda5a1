//! One queue that never confirms, among others that do.

use crate::{lab::*, setup::*};
use ackord::core::broker::{Broker, Link, Outcome, Publisher, Subscriber, Topology};
use ackord::{Ackord, Error, Message, State, async_trait};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use tokio::time::{Instant, sleep};

trials! {
    PAUSED => other_queues_go_on_under_steady_traffic, so_they_do_if_the_stall_hides_their_confirms;
}

const STUCK: &str = "stuck";
const DEADLINE: Duration = Duration::from_secs(30);

/// Takes every message at once, but a call with one for [`STUCK`] waits out its deadline.
#[derive(Clone, Default)]
struct Leaderless {
    hides_confirms: bool,
    is_mended: Arc<AtomicBool>,
    taken: Arc<Mutex<Vec<(String, Instant)>>>,
}

#[async_trait]
impl Broker for Leaderless {
    async fn publisher(&self) -> Result<Box<dyn Publisher>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn subscriber(&self, _: &Topology) -> Result<Box<dyn Subscriber>, Error> {
        Err(Error::config("this broker only takes messages"))
    }

    async fn dead_letters(&self, _: &Topology) -> Result<Option<Box<dyn Subscriber>>, Error> {
        Ok(None)
    }
}

#[async_trait]
impl Publisher for Leaderless {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        self.taken.lock().extend(messages.iter().map(|message| (message.id.clone(), Instant::now())));
        if self.is_mended.load(SeqCst) || messages.iter().all(|message| message.topic != STUCK) {
            return vec![Outcome::Confirmed; messages.len()];
        }
        sleep(DEADLINE).await;
        let outcome = |message: &&Message| match self.hides_confirms || message.topic == STUCK {
            true => Outcome::Unknown("no confirm came".into()),
            false => Outcome::Confirmed,
        };
        messages.iter().map(outcome).collect()
    }

    fn link(&self) -> Link {
        Link::Open
    }
}

async fn other_queues_go_on_under_steady_traffic(lab: Lab) {
    assert_others_go_on(lab, Leaderless::default(), 1).await;
}

async fn so_they_do_if_the_stall_hides_their_confirms(lab: Lab) {
    assert_others_go_on(lab, Leaderless { hides_confirms: true, ..Leaderless::default() }, 2).await;
}

async fn assert_others_go_on(lab: Lab, broker: Leaderless, most_copies: usize) {
    let _relay = Ackord::builder(lab.store.clone(), broker.clone()).start().await.unwrap();
    let (started, mut sent) = (Instant::now(), Vec::new());
    for n in 0..150 {
        lab.submit([lab.message(n), Message::with_id(format!("stuck {n}"), STUCK, "")]).await;
        sent.push((n.to_string(), Instant::now()));
        sleep(SECOND).await;
    }
    broker.is_mended.store(true, SeqCst);
    lab.until_counts(OUTBOX, &[(State::Confirmed, 2 * sent.len())]).await;

    let taken = broker.taken.lock();
    for (id, at) in sent {
        let delays: Vec<_> = taken.iter().filter(|(taken, _)| *taken == id).map(|(_, when)| *when - at).collect();
        assert!((1..=most_copies).contains(&delays.len()), "{id} was published after {delays:?}");
        assert!(at < started + DEADLINE * 3 / 2 || delays[0] < SECOND, "{id} was published after {delays:?}");
    }
}
