//! Cases that random schedules seldom or never meet, each set up exactly.

use crate::world::{Embedded, Host, SimStore, StoreTrouble, World, ms, on_paused_time, secs};
use ackord::admin::{Filter, Prune, prune};
use ackord::core::Progress;
use ackord::core::lifecycle::{Event, Rules, step};
use ackord::core::store::{Change, Stored};
use ackord::{Ackord, Admin, DedupStore, Failure, Fixed, IntoHandler, Mailbox, MailboxStore, Message, Queue, State};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const LEASE: Duration = secs(2);

/// One message in one inbox, and a process that allows it one attempt.
struct Scene {
    host: Arc<Host>,
    store: Arc<SimStore>,
    inbox: Mailbox,
}

impl Scene {
    fn new(seed: u64) -> Self {
        let world = World::new(seed, 0);
        Self { host: Host::new(&world, "p"), store: SimStore::new(&world, "depot"), inbox: Mailbox::inbox("dispatch") }
    }

    async fn receive(&self, id: &str, lease: Option<Duration>) -> Stored {
        let arrival = Message::with_id(id, "dispatch", "").into();
        self.store.memory.store(&self.inbox, &[arrival], lease).await.unwrap().remove(0)
    }

    async fn start<Kind>(&self, handler: impl IntoHandler<Kind>) -> Ackord {
        let queue = Queue::new("dispatch").retry(Fixed::new(1, Duration::ZERO));
        let builder = Ackord::builder(self.store.client(&self.host), Embedded::new(&self.host));
        builder.seed(0).lease(LEASE).consume(queue, handler).start().await.unwrap()
    }

    async fn progress(&self) -> Progress {
        self.store.memory.get(&self.inbox, "m").await.unwrap().unwrap().progress
    }
}

/// What becomes of a message that another process is attempting alone, when its lease runs out.
fn after_a_lapse(trouble: Option<StoreTrouble>) -> Progress {
    on_paused_time(async {
        let scene = Scene::new(0);
        let Stored::New(entry) = scene.receive("m", Some(LEASE)).await else { panic!("the inbox was not empty") };
        let alone = Change::new(entry.token, step(&entry.progress, Event::Isolated, &Rules::default(), 0.0).unwrap());
        assert_eq!(scene.store.memory.settle(&scene.inbox, &[alone]).await.unwrap(), [true]);
        let _ackord = scene.start(async |_: Message| Ok::<_, Failure>(())).await;
        trouble.into_iter().for_each(|trouble| scene.store.suffer(trouble, LEASE));
        sleep(5 * LEASE).await;
        scene.progress().await
    })
}

#[test]
fn a_lease_that_the_store_let_run_out_costs_no_attempt() {
    assert_eq!(after_a_lapse(None).state, State::Dead, "with the store well, its holder must have died");
    for trouble in [StoreTrouble::Down, StoreTrouble::Stalled] {
        let progress = after_a_lapse(Some(trouble));
        assert_eq!((progress.state, progress.attempts), (State::Confirmed, 1), "{trouble:?}: {progress:?}");
    }
}

#[test]
fn health_recovers_when_a_renewal_fails_after_the_last_settle() {
    // The seed decides how long the failure takes to come back.
    for seed in 0..20 {
        on_paused_time(async {
            let scene = Scene::new(seed);
            scene.receive("m", None).await;
            let store = scene.store.clone();
            let break_the_first_renewal = move |_: Message| async move {
                sleep(LEASE / 5 - ms(2)).await;
                store.suffer(StoreTrouble::Down, ms(4));
                sleep(ms(6)).await;
                Ok::<_, Failure>(())
            };
            let ackord = scene.start(break_the_first_renewal).await;
            sleep(LEASE).await;
            assert_eq!(scene.progress().await.state, State::Confirmed);
            assert_eq!(ackord.health().problems, [], "seed {seed}");
        });
    }
}

#[test]
fn a_restored_store_gives_a_new_death_a_new_alert_id() {
    let [lost, new] = ["lost", "new"].map(|id| {
        on_paused_time(async {
            let scene = Scene::new(0);
            scene.receive(id, None).await;
            let _ackord = scene.start(async |_: Message| Err::<(), _>(Failure::permanent("no such street"))).await;
            sleep(LEASE).await;
            scene.store.memory.list(&Mailbox::Alerts("log".into()), &Filter::default()).await.unwrap().remove(0).id
        })
    });
    assert_ne!(lost, new);
}

#[test]
fn a_clean_up_ends_although_more_messages_keep_growing_old() {
    on_paused_time(async {
        let world = World::new(0, 50);
        let scene = Scene { host: Host::new(&world, "p"), store: SimStore::new(&world, "depot"), ..Scene::new(0) };
        let traffic = async {
            for id in 0.. {
                let Stored::New(entry) = scene.receive(&id.to_string(), None).await else { panic!("a repeat") };
                let done = Event::Succeeded { expect: &[], at: Default::default() };
                let change = Change::new(entry.token, step(&entry.progress, done, &Rules::default(), 0.0).unwrap());
                scene.store.memory.settle(&scene.inbox, &[change]).await.unwrap();
                sleep(ms(1)).await;
            }
        };
        let cleaning = async {
            sleep(secs(2)).await;
            prune(&scene.store.client(&scene.host), &scene.inbox, Prune::Messages, secs(1)).await.unwrap()
        };
        tokio::select! {
            () = traffic => unreachable!(),
            () = sleep(secs(10)) => panic!("the clean-up did not end"),
            pruned = cleaning => assert!((1000..1100).contains(&pruned), "{pruned}"),
        }
    });
}
