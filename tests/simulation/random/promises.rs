//! What must be true of every run. Each check reads the story by itself, and names the first breach that it finds.

use super::application::CONSUMERS;
use super::run::Story;
use super::schedule::{Kind, Route};
use crate::world::Event::{self, *};
use ackord::core::{Cause, broker::Outcome, lifecycle::Next};
use ackord::{Mailbox, ReceiptStatus, State};
use std::collections::{BTreeMap, BTreeSet};

type Check = fn(&Story) -> Result<(), String>;

macro_rules! checks {
    ($($check:ident),* $(,)?) => { &[$((stringify!($check), $check)),*] };
}

pub const CHECKS: &[(&str, Check)] = checks![
    sent_if_and_only_if_committed,
    confirmed_only_when_routed,
    acked_only_when_stored,
    handled_once,
    stale_writes_are_refused,
    keys_keep_their_order,
    one_of_a_key_is_in_flight,
    nothing_is_dropped,
    deaths_are_announced,
    outages_cost_nothing,
    held_leases_never_run_out,
    receipts_only_rise_and_end_true,
    comes_to_rest,
];

macro_rules! ensure {
    ($condition:expr, $($breach:tt)*) => {
        if !$condition {
            return Err(format!($($breach)*));
        }
    };
}

impl Story {
    fn happened(&self, is_wanted: impl Fn(&Event) -> bool) -> bool {
        self.journal.events().any(is_wanted)
    }

    /// The committed ids, in order.
    fn committed(&self) -> impl Iterator<Item = &String> {
        self.journal.events().filter_map(|event| match event {
            Stored { mailbox: Mailbox::Outbox, id, .. } => Some(id),
            _ => None,
        })
    }

    fn was_discarded(&self, from: &Mailbox, wanted: &str) -> bool {
        self.happened(|event| {
            matches!(event, Stepped { mailbox, id, next: Next::Forget | Next::Remember, .. } if id == wanted && mailbox == from)
        })
    }

    fn was_purged(&self, from: &str, wanted: &str) -> bool {
        self.happened(|event| matches!(event, Purged { queue, id } if id == wanted && queue == from))
    }

    /// How often the message's lease ran out.
    fn lapses(&self, of: &Mailbox, wanted: &str) -> usize {
        self.journal.count(
            |event| matches!(event, Claimed { mailbox, id, abandoned: true, .. } if id == wanted && mailbox == of),
        )
    }

    fn effects(&self, of: &str, wanted: &str) -> usize {
        self.journal.count(|event| matches!(event, Effect { consumer, id } if id == wanted && consumer == of))
    }

    fn final_state(&self, mailbox: &Mailbox, id: &str) -> Option<State> {
        self.mended.get(&(mailbox.clone(), id.into())).map(|record| record.progress.state)
    }
}

fn sent_if_and_only_if_committed(story: &Story) -> Result<(), String> {
    let (mut due, mut sent) = (BTreeMap::new(), BTreeSet::new());
    for (at, event) in &story.journal.0 {
        match event {
            Stored { mailbox: Mailbox::Outbox, id, .. } => {
                due.insert(id, *at + story.orders[id].1.delay.unwrap_or_default());
            }
            Published { id, .. } if story.orders.contains_key(id) => {
                ensure!(due.get(id).is_some_and(|due| due <= at), "{id} was sent before its commit or its delay");
                sent.insert(id);
            }
            _ => {}
        }
    }
    for id in due.into_keys() {
        ensure!(sent.contains(id) || story.was_discarded(&Mailbox::Outbox, id), "{id} was committed and never sent");
    }
    Ok(())
}

fn confirmed_only_when_routed(story: &Story) -> Result<(), String> {
    let mut routed = BTreeSet::new();
    for event in story.journal.events() {
        match event {
            Published { id, outcome: Outcome::Confirmed, .. } => drop(routed.insert(id)),
            Stepped { mailbox: Mailbox::Outbox, id, progress, .. } if progress.state == State::Confirmed => {
                ensure!(routed.contains(id), "{id} is confirmed, and the broker has not confirmed and routed it");
            }
            _ => {}
        }
    }
    Ok(())
}

fn acked_only_when_stored(story: &Story) -> Result<(), String> {
    let mut stored = BTreeSet::new();
    for event in story.journal.events() {
        match event {
            Stored { mailbox, id, .. } => drop(stored.insert((mailbox.clone(), id))),
            Acked { queue, id } => {
                let consumer = CONSUMERS.into_iter().find(|consumer| queue.starts_with(consumer));
                let mailbox = consumer.map_or(Mailbox::ReceiptsIn, Mailbox::inbox);
                ensure!(stored.contains(&(mailbox, id)), "{id} was acked on {queue} before it was stored");
            }
            _ => {}
        }
    }
    Ok(())
}

fn handled_once(story: &Story) -> Result<(), String> {
    for (consumer, kind) in CONSUMERS.into_iter().zip(story.schedule.setup.handlers) {
        let inbox = Mailbox::inbox(consumer);
        for id in story.orders.keys() {
            let least = usize::from(story.final_state(&inbox, id) == Some(State::Confirmed));
            // A plain handler runs again when its process may have died before it could say that it had succeeded.
            let most = if kind == Kind::Plain { least + story.lapses(&inbox, id) } else { least };
            let effects = story.effects(consumer, id);
            ensure!(
                (least..=most).contains(&effects),
                "{id} had {effects} effects in {consumer}, not {least} to {most}"
            );
        }
    }
    Ok(())
}

fn stale_writes_are_refused(story: &Story) -> Result<(), String> {
    let mut latest = BTreeMap::new();
    for event in story.journal.events() {
        if let Claimed { mailbox, id, version, .. } | Stepped { mailbox, id, version, .. } = event {
            let before = latest.insert((mailbox, id), version);
            ensure!(before <= Some(version), "{id} was changed in {mailbox} by a worker that had lost it");
        }
    }
    Ok(())
}

fn keys_keep_their_order(story: &Story) -> Result<(), String> {
    let place: BTreeMap<_, _> = story.committed().zip(0..).collect();
    for name in CONSUMERS {
        // What the broker took out of its queue comes back late, and what was discarded holds nothing up.
        let lost_its_place = |wanted: &str| {
            story.was_purged(name, wanted)
                || story.happened(|event| matches!(event, DeadLettered { queue, id } if id == wanted && queue == name))
                || [Mailbox::Outbox, Mailbox::inbox(name)].iter().any(|mailbox| story.was_discarded(mailbox, wanted))
        };
        let (mut seen, mut last) = (BTreeSet::new(), BTreeMap::new());
        for event in story.journal.events() {
            if let Effect { consumer, id } = event
                && let Some(key) = story.orders[id].0.key
                && consumer == name
                && seen.insert(id)
                && !lost_its_place(id)
                && let Some(before) = last.insert(key, id)
            {
                ensure!(place[before] < place[id], "{name} handled {before} before {id}");
            }
        }
    }
    Ok(())
}

/// A message is attempted only when all before it of its key have let go, and while none of them runs. The exception is
/// a worker that has lost its lease and does not know it yet.
fn one_of_a_key_is_in_flight(story: &Story) -> Result<(), String> {
    let mut holders = BTreeMap::<_, Vec<&String>>::new();
    let mut running = Vec::new();
    for event in story.journal.events() {
        let (mailbox, id) = match event {
            Stored { mailbox, id, .. } | Stepped { mailbox, id, .. } => (mailbox.clone(), id),
            Published { id, .. } => (Mailbox::Outbox, id),
            Started { consumer, id } | Ended { consumer, id } => (Mailbox::inbox(consumer), id),
            _ => continue,
        };
        let Some(key) = story.orders.get(id).and_then(|(order, _)| order.key) else { continue };
        let holders = holders.entry((mailbox.clone(), key)).or_default();
        match event {
            Stored { .. } => holders.push(id),
            Stepped { progress, next, .. }
                if !progress.holds_key() || matches!(next, Next::Forget | Next::Remember) =>
            {
                holders.retain(|holder| *holder != id);
            }
            Published { .. } | Started { .. } => {
                ensure!(!holders.iter().skip(1).any(|held| *held == id), "{id} overtook {} in {mailbox}", holders[0]);
            }
            _ => {}
        }
        let run = (mailbox.clone(), key, id);
        if matches!(event, Started { .. }) {
            for (_, _, other) in running.iter().filter(|(of, held, _)| (of, *held) == (&mailbox, key)) {
                let other: &&String = other;
                let lapses = story.lapses(&mailbox, id) + story.lapses(&mailbox, other);
                ensure!(lapses > 0, "{id} and {other} ran at once in {mailbox}");
            }
            running.push(run);
        } else if let (Ended { .. }, Some(index)) = (event, running.iter().position(|other| *other == run)) {
            running.remove(index);
        }
    }
    Ok(())
}

fn nothing_is_dropped(story: &Story) -> Result<(), String> {
    for ((mailbox, id), record) in &story.unaided {
        let blocker = record.blocker.clone().map(|blocker| story.unaided[&(mailbox.clone(), blocker)].progress.state);
        let state = record.progress.state;
        ensure!(!state.is_waiting() || blocker == Some(State::Dead), "{id} is left {state} in {mailbox}");
        ensure!(record.message.body == story.orders[id].1.body, "{id} is not kept whole in {mailbox}");
    }
    for (id, consumer) in story.committed().flat_map(|id| CONSUMERS.map(|consumer| (id, consumer))) {
        let inbox = Mailbox::inbox(consumer);
        let is_excused = story.was_discarded(&Mailbox::Outbox, id)
            || story.was_discarded(&inbox, id)
            || (story.was_purged(consumer, id) && !story.orders[id].0.wants_receipts);
        ensure!(story.effects(consumer, id) > 0 || is_excused, "{consumer} never handled {id}, even after replays");
    }
    Ok(())
}

fn deaths_are_announced(story: &Story) -> Result<(), String> {
    let mut unannounced = BTreeMap::<_, isize>::new();
    story.journal.deaths().for_each(|(mailbox, id, _)| *unannounced.entry((mailbox, id)).or_default() += 1);
    // A dead letter is announced after it is stored. If it lives again before a crashed intake is back, it need not be.
    for ((mailbox, id), record) in &story.unaided {
        if record.progress.detail.cause == Some(Cause::Broker) {
            *unannounced.entry((mailbox, id)).or_default() += 1;
        }
    }
    let mut alerts = BTreeSet::new();
    for event in story.journal.events() {
        if let Announced { mailbox, id, alert_id } = event {
            let arrived_dead = |event: &Event| matches!(event, Stored { id: dead, dead: true, .. } if dead == id);
            let has_died = unannounced.contains_key(&(mailbox, id)) || story.happened(arrived_dead);
            ensure!(has_died, "{id} was announced, and never died in {mailbox}");
            unannounced.entry((mailbox, id)).and_modify(|count| *count -= isize::from(alerts.insert(alert_id)));
        }
    }
    let missed = unannounced.into_iter().find(|(_, count)| *count > 0);
    missed.map_or(Ok(()), |((mailbox, id), _)| Err(format!("a death of {id} in {mailbox} was never announced")))
}

fn outages_cost_nothing(story: &Story) -> Result<(), String> {
    for event in story.journal.events() {
        if let Stepped { mailbox, id, progress, next: Next::After(_) | Next::Never, .. } = event
            && (progress.state == State::Returned || progress.detail.cause == Some(Cause::Failed))
            && let Some((order, _)) = story.orders.get(id)
        {
            let error = progress.error.as_deref().unwrap_or_default();
            let is_at_fault = match mailbox {
                Mailbox::Outbox => order.route != Route::Bound && error.starts_with("NO"),
                _ if error.contains("process died") => order.is_killer() || story.schedule.can_frame_the_innocent(),
                _ if error.contains("deadline") => order.is_poison() || story.schedule.loses_processes(),
                _ => order.is_poison() && !error.contains("store"),
            };
            ensure!(is_at_fault, "{id} was charged an attempt in {mailbox} for: {error}");
        }
    }
    for ((mailbox, id), record) in story.unaided.iter().filter(|_| story.schedule.has_only_outages()) {
        ensure!(record.progress.state == State::Confirmed, "outages left {id} {} in {mailbox}", record.progress.state);
    }
    Ok(())
}

fn held_leases_never_run_out(story: &Story) -> Result<(), String> {
    let is_calm = !story.schedule.loses_processes() && !story.schedule.troubles_a_store();
    let lapse = story.journal.events().find(|event| is_calm && matches!(event, Claimed { abandoned: true, .. }));
    lapse.map_or(Ok(()), |lapse| Err(format!("with every process and store well: {lapse:?}")))
}

fn receipts_only_rise_and_end_true(story: &Story) -> Result<(), String> {
    let mut known = BTreeMap::new();
    for event in story.journal.events() {
        if let Stepped { mailbox: Mailbox::Outbox, id, progress, .. } = event {
            for consumer in CONSUMERS {
                let status = progress.detail.receipts.get(consumer);
                ensure!(
                    known.insert((id, consumer), status).flatten() <= status,
                    "the status of {id} fell to {status:?}"
                );
            }
        }
    }
    for ((id, consumer), status) in known {
        if story.orders[id].0.wants_receipts && !story.was_discarded(&Mailbox::Outbox, id) {
            let is_handled = story.final_state(&Mailbox::inbox(consumer), id) == Some(State::Confirmed);
            let truth = if is_handled { ReceiptStatus::Handled } else { ReceiptStatus::Dead };
            ensure!(status == Some(&truth), "the sender has {id} as {status:?} in {consumer}, where it is {truth:?}");
        }
    }
    Ok(())
}

fn comes_to_rest(story: &Story) -> Result<(), String> {
    match story.journal.events().find(|event| matches!(event, Misconduct(_))) {
        Some(misconduct) => Err(format!("{misconduct:?}")),
        None => story.rest.clone(),
    }
}
