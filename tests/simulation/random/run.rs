//! Plays a schedule, lets the system come to rest, and then has an operator mend and replay what died.

use super::application::{CONSUMERS, LEASE};
use super::cluster::{Cluster, list};
use super::schedule::{Order, Schedule, Step};
use crate::world::{Event, Host, Journal, SimStore, ms, on_paused_time, secs};
use ackord::admin::{Action, Filter, Operation, Record};
use ackord::{Admin, Mailbox, Message, State};
use std::collections::BTreeMap;
use std::sync::{Arc, atomic::Ordering::SeqCst};
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

/// Longer than a lease, and than anything that the broker still has on its way.
const STILLNESS: Duration = ms(2750);
const PATIENCE: Duration = secs(900);

pub type Snapshot = BTreeMap<(Mailbox, String), Record>;

/// All that is known after a run.
pub struct Story {
    pub schedule: Schedule,
    pub orders: BTreeMap<String, (Order, Message)>,
    pub journal: Journal,
    /// The outbox and the inboxes once the faults were over and the system had come to rest by itself.
    pub unaided: Snapshot,
    /// The same after all that was dead had been replayed.
    pub mended: Snapshot,
    pub rest: Result<(), String>,
}

pub fn run(schedule: &Schedule) -> Story {
    on_paused_time(async {
        let cluster = Cluster::start(&schedule.setup);
        let mut calm = Instant::now();
        for (wait, step) in &schedule.steps {
            sleep(ms(*wait)).await;
            cluster.world.note(Event::Note(format!("{step:?}")));
            calm = calm.max(Instant::now() + ms(take(&cluster, step).await));
        }
        sleep_until(calm).await;
        cluster.processes().for_each(|process| process.host.defuse());
        let rest = come_to_rest(&cluster).await;
        let unaided = snapshot(&cluster).await;
        let rest = if rest.is_ok() { mend(&cluster).await } else { rest };
        let mended = snapshot(&cluster).await;
        let (orders, journal) = (cluster.application.orders.lock().clone(), cluster.world.journal().clone());
        // The cluster holds the engines and they hold its parts, so only this frees them.
        cluster.processes().for_each(|process| process.host.crash());
        sleep(ms(1)).await;
        Story { schedule: schedule.clone(), orders, journal, unaided, mended, rest }
    })
}

/// Takes a step, and returns for how many milliseconds it makes trouble.
async fn take(cluster: &Arc<Cluster>, step: &Step) -> u64 {
    let Cluster { broker, stores, application, .. } = &**cluster;
    let place = |orders: &[Order]| orders.iter().map(|order| application.place(*order)).collect::<Vec<_>>();
    let cut = |process: usize| broker.cut(|name| name == cluster.process(process).host.name);
    match *step {
        Step::Commit(ref orders) => stores[0].commit(&place(orders)).await.unwrap(),
        Step::RollBack(ref orders) => {
            let doomed = [place(orders), vec![Message::with_id("", "a message with no id", "")]].concat();
            stores[0].commit(&doomed).await.unwrap_err();
        }
        Step::Broker(trouble, length) => broker.suffer(trouble, ms(length)),
        Step::Store(store, trouble, length) => stores[store].suffer(trouble, ms(length)),
        Step::CutConnections(process) => cut(process),
        Step::Purge(consumer) => broker.purge(CONSUMERS[consumer]),
        Step::DeadLetter(consumer) => broker.expire(CONSUMERS[consumer]),
        Step::Crash { process, at_gate } => cluster.process(process).host.crash_at_gate(at_gate),
        Step::Stop { process, grace } => drop(cluster.process(process).stop.try_send(ms(grace))),
        Step::Pause { process, length, loses_connections } => {
            cluster.process(process).host.pause(ms(length));
            loses_connections.then(|| cut(process));
        }
        Step::CutOffFromStore { process, length } => cluster.process(process).host.cut_off_from_store(ms(length)),
        Step::SinkDown(length) => *application.sink_down_until.lock() = Some(Instant::now() + ms(length)),
        Step::Operate(action, mailbox) => {
            let (store, mailbox) = cluster.mailboxes()[mailbox].clone();
            tokio::spawn(operate(cluster, store, mailbox, action));
        }
    }
    match *step {
        Step::Broker(_, length) | Step::Store(_, _, length) | Step::SinkDown(length) => length,
        Step::Pause { length, .. } | Step::CutOffFromStore { length, .. } => length,
        Step::Crash { .. } | Step::Stop { .. } => 500,
        _ => 0,
    }
}

fn operate(
    cluster: &Cluster,
    store: &Arc<SimStore>,
    mailbox: Mailbox,
    action: Action,
) -> impl Future<Output = ()> + use<> {
    let client = store.client(&Host::new(&cluster.world, "operator"));
    // An operator's command can meet an outage, and then does part of its work or none.
    async move { drop(Operation::new(&client, mailbox, action).on_all(Filter::default(), |_| ()).await) }
}

/// Waits until nothing is left to do, and nothing has happened for a while.
async fn come_to_rest(cluster: &Cluster) -> Result<(), String> {
    let began = Instant::now();
    let activity =
        || (cluster.world.journal().0.len(), cluster.stores.iter().map(|store| store.calls()).sum::<usize>());
    loop {
        let unrest = cluster.unrest().await;
        if began.elapsed() > PATIENCE {
            return Err(format!(
                "after {PATIENCE:?} with no fault, {}",
                unrest.unwrap_or("things still happen".into())
            ));
        }
        let (events, calls) = activity();
        sleep(if unrest.is_some() { LEASE / 2 } else { STILLNESS }).await;
        let (events, calls) = (activity().0 - events, activity().1 - calls);
        if unrest.is_none() && events == 0 && cluster.unrest().await.is_none() {
            // What is left is the intakes' leases.
            return if calls < 400 { Ok(()) } else { Err(format!("an idle system made {calls} calls to its stores")) };
        }
    }
}

async fn mend(cluster: &Cluster) -> Result<(), String> {
    cluster.world.note(Event::Note("the handlers and the routes are mended".into()));
    cluster.application.is_mended.store(true, SeqCst);
    for queue in CONSUMERS {
        cluster.broker.bind(queue, "orders", "unbound.*");
        cluster.broker.bind(queue, "missing", "#");
    }
    for _ in 0..3 {
        let mut was_clean = true;
        for (store, mailbox) in cluster.mailboxes() {
            if !list(store, &mailbox, Some(State::Dead)).await.is_empty() {
                was_clean = false;
                operate(cluster, store, mailbox, Action::Replay).await;
            }
        }
        if was_clean {
            return Ok(());
        }
        come_to_rest(cluster).await?;
    }
    Err("messages die again with nothing wrong".into())
}

async fn snapshot(cluster: &Cluster) -> Snapshot {
    let mut records = Snapshot::new();
    for (store, mailbox) in cluster.mailboxes() {
        for summary in list(store, &mailbox, None).await {
            let record = store.memory.get(&mailbox, &summary.id).await.unwrap().unwrap();
            records.insert((mailbox.clone(), summary.id), record);
        }
    }
    records
}
