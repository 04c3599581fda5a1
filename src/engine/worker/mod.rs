//! The one loop that serves every mailbox: claim under a lease, attempt, settle.
//!
//! The three overlap, and each takes whatever is ready: batches are large under load, and nothing waits when it is quiet.

mod calls;
mod desk;
mod leases;
mod pace;
mod replies;
mod work;

pub(super) use desk::{Desk, Offers};
pub(super) use pace::Pace;
pub(super) use work::{Verdict, Work};

use ackord_core::broker::Limit;
use ackord_core::store::{Change, Claimed};
use calls::{Reply, Sequel};
use desk::Offer;
use futures::future::{BoxFuture, FutureExt, OptionFuture};
use leases::Leases;
use std::collections::VecDeque;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// A worker claims no more once it holds this many bytes.
const MOST_BYTES: usize = 24 << 20;
const CLAIM: Limit = Limit { messages: 2000, bytes: 4 << 20 };

pub(super) struct Worker {
    desk: Arc<Desk>,
    work: Arc<dyn Work>,
    pace: Pace,
    leases: Leases,
    offers: Option<mpsc::UnboundedReceiver<Offer>>,
    calls: JoinSet<Reply>,

    /// Claimed, and not yet attempted.
    waiting: VecDeque<Claimed>,
    /// The same, but to be attempted alone.
    suspects: VecDeque<Claimed>,
    /// Attempted, and not yet sent to the store.
    unsettled: Vec<(Change, Sequel)>,

    attempts: usize,
    /// How many messages the claim under way may bring.
    claiming: Option<usize>,
    is_settling: bool,
    is_renewing: bool,
    isolation: Isolation,

    /// Whether a claim might find something.
    may_have_work: bool,
    last_claim: Instant,
    empty_claims: u32,
    store_failures: u32,
    /// Attempts in a row that met only an outage, and the time before which no other starts.
    outages: u32,
    paused_until: Option<Instant>,
    next_renewal: Instant,
    /// The time before which no other failed attempt is logged.
    next_warning: Instant,
}

/// Nothing else starts from when a suspect's attempt does until its outcome is in the store.
enum Isolation {
    Off,
    Attempting,
    Settling { _engine_wide: OwnedMutexGuard<()> },
}

impl Worker {
    pub fn new(desk: Arc<Desk>, work: Arc<dyn Work>) -> (Self, Offers) {
        let (offers, offered) = mpsc::unbounded_channel();
        let worker = Self {
            leases: Leases::new(desk.engine.settings.lease),
            pace: work.pace(),
            desk,
            work,
            offers: Some(offered),
            calls: JoinSet::new(),
            waiting: VecDeque::new(),
            suspects: VecDeque::new(),
            unsettled: Vec::new(),
            attempts: 0,
            claiming: None,
            is_settling: false,
            is_renewing: false,
            isolation: Isolation::Off,
            may_have_work: true,
            last_claim: Instant::now(),
            empty_claims: 0,
            store_failures: 0,
            outages: 0,
            paused_until: None,
            next_renewal: Instant::now(),
            next_warning: Instant::now(),
        };
        (worker, Offers(offers))
    }

    pub async fn run(mut self) {
        let stop = self.desk.engine.stop.clone();
        let mut stopped = std::pin::pin!(stop.cancelled());
        let mut alarm = std::pin::pin!(sleep_until(Instant::now()));
        let mut woken: Option<BoxFuture<'static, ()>> = None;
        let mut is_stopping = false;
        loop {
            if is_stopping {
                self.hand_back();
            } else {
                self.start_attempts();
                self.start_claim();
            }
            self.start_settle();
            self.start_renewal();
            let is_caught_up = !is_stopping && !self.may_have_work;
            self.desk.room.store(if is_caught_up { self.room() } else { 0 }, Relaxed);
            self.desk.held.store(self.leases.len(), Relaxed);
            let mut resting = None;
            if !is_caught_up || self.claiming.is_some() {
                woken = None;
            } else if woken.is_none() {
                resting = Some(self.last_claim + self.rest()).filter(|until| *until > Instant::now());
                woken = resting.is_none().then(|| self.desk.clone().wait().boxed());
            }
            if is_stopping && self.calls.is_empty() && self.offers.is_none() {
                return;
            }
            let renewal = (self.leases.len() > 0 && !self.is_renewing).then_some(self.next_renewal);
            let ring = [renewal, resting, self.paused_until].into_iter().flatten().min();
            if let Some(ring) = ring.filter(|ring| *ring != alarm.deadline()) {
                alarm.as_mut().reset(ring);
            }

            tokio::select! {
                biased;
                () = &mut stopped, if !is_stopping => (is_stopping, self.paused_until) = (true, None),
                Some(offer) = OptionFuture::from(self.offers.as_mut().map(|offers| offers.recv())) => match offer {
                    Some(offer) => self.offered(offer),
                    None => self.offers = None,
                },
                Some(()) = OptionFuture::from(woken.as_mut()) => self.may_have_work = true,
                Some(first) = self.calls.join_next() => {
                    let mut next = Some(first);
                    while let Some(ended) = next {
                        match ended {
                            Ok(reply) => self.hear(reply),
                            Err(error) => return self.desk.engine.fail(format!("a task of ackord ended early: {error}")),
                        }
                        next = self.calls.try_join_next();
                    }
                }
                () = &mut alarm, if ring.is_some() => self.paused_until = self.paused_until.filter(|until| *until > Instant::now()),
            }
        }
    }

    /// How many more messages to take on.
    fn room(&self) -> usize {
        let taken = self.leases.len() + self.claiming.unwrap_or(0);
        if self.leases.bytes() >= MOST_BYTES { 0 } else { self.pace.window().saturating_sub(taken) }
    }

    /// How long after a claim to ask the store for a wake-up. Wake-ups that came to nothing put it off. So do messages
    /// in hand: the store would have to look past them, and settling them may well lead to a claim first.
    fn rest(&self) -> Duration {
        let held = self.leases.len() as u64;
        let millis = u64::from(self.empty_claims.saturating_sub(1)) + held.min(3) + held / 25;
        Duration::from_millis(millis.min(50))
    }

    fn start_claim(&mut self) {
        let room = self.room();
        let is_starving = self.waiting.is_empty() && self.attempts < self.pace.concurrency();
        let is_worthwhile = room > 0 && (is_starving || room >= self.pace.window() / 4);
        if self.may_have_work && self.claiming.is_none() && is_worthwhile {
            let limit = Limit { messages: room.min(CLAIM.messages), ..CLAIM };
            (self.may_have_work, self.claiming) = (false, Some(limit.messages));
            self.calls.spawn(self.desk.clone().claim(self.work.clone(), limit, self.store_failures));
        }
    }

    fn start_attempts(&mut self) {
        let is_settled = self.unsettled.is_empty() && !self.is_settling;
        match self.isolation {
            Isolation::Settling { .. } if is_settled => self.isolation = Isolation::Off,
            Isolation::Off => {}
            _ => return,
        }
        let now = Instant::now();
        while self.attempts < self.pace.concurrency() && self.paused_until.is_none() {
            let is_alone = !self.suspects.is_empty();
            if is_alone && (self.attempts > 0 || !is_settled) {
                return;
            }
            let (queue, most) = if is_alone { (&mut self.suspects, 1) } else { (&mut self.waiting, self.pace.batch()) };
            let count =
                queue.iter().take(most).take_while(|claimed| self.leases.is_live(claimed.token.seq, now)).count();
            let mut batch: Vec<_> = queue.drain(..count).collect();
            batch.iter_mut().for_each(|claimed| claimed.token = self.leases.current(claimed.token));
            let (desk, work) = (self.desk.clone(), self.work.clone());
            if count == 0 {
                if !queue.is_empty() {
                    self.next_renewal = now;
                }
                return;
            }
            self.attempts += 1;
            if let Some(suspect) = batch.pop_if(|_| is_alone) {
                self.isolation = Isolation::Attempting;
                self.calls.spawn(desk.attempt_alone(work, suspect));
                return;
            }
            self.calls.spawn(desk.attempt(work, batch));
        }
    }

    fn start_settle(&mut self) {
        if !self.is_settling && !self.unsettled.is_empty() {
            let (mut changes, sequels): (Vec<Change>, _) = self.unsettled.drain(..).unzip();
            changes.iter_mut().for_each(|change| change.token = self.leases.current(change.token));
            self.is_settling = true;
            self.calls.spawn(self.desk.clone().settle(changes, sequels, self.store_failures));
        }
    }

    fn start_renewal(&mut self) {
        let now = Instant::now();
        if !self.is_renewing && now >= self.next_renewal {
            self.next_renewal = now + self.leases.interval();
            let tokens = self.leases.ageing(now);
            if !tokens.is_empty() {
                self.is_renewing = true;
                self.calls.spawn(self.desk.clone().renew(tokens));
            }
        }
    }

    fn hand_back(&mut self) {
        while let Some(claimed) = self.waiting.pop_front().or_else(|| self.suspects.pop_front()) {
            self.conclude(claimed, &Verdict::Released);
        }
        if matches!(self.isolation, Isolation::Settling { .. }) {
            self.isolation = Isolation::Off;
        }
    }
}
