//! All that is shown of one mailbox, read from the store and the engine.

use crate::stall::{Stall, diagnose};
use ackord::admin::{Overview, Stats};
use ackord::core::Timestamp;
use ackord::{Ackord, Error, Mailbox, State};

/// The most errors and blocked keys that are listed.
pub(crate) const LISTED: usize = 25;
/// How many mailboxes are read at once, which leaves most of a store's connections to the work.
pub(crate) const AT_ONCE: usize = 3;

pub(crate) struct Survey {
    pub mailbox: Mailbox,
    pub stats: Stats,
    pub overview: Overview,
    pub stall: Option<Stall>,
    pub now: Timestamp,
}

impl Survey {
    pub async fn take(ackord: &Ackord, mailbox: Mailbox, stats: Stats, now: Timestamp) -> Result<Self, Error> {
        let store = &**ackord.store();
        let overview = store.overview(&mailbox, LISTED).await?;
        let stall = match ackord.health().stalled(&mailbox) {
            Some(reason) => Some(Stall::Outage(reason.into())),
            None => diagnose(store, &mailbox, &stats, &overview, now).await?,
        };
        Ok(Self { mailbox, stats, overview, stall, now })
    }

    pub fn dead(&self) -> u64 {
        self.stats.count(State::Dead)
    }

    pub fn waiting(&self) -> u64 {
        State::ALL.into_iter().filter(|state| state.is_waiting()).map(|state| self.stats.count(state)).sum()
    }

    pub fn is_stalled(&self) -> bool {
        self.stall.as_ref().is_some_and(Stall::is_total)
    }

    pub fn has_trouble(&self) -> bool {
        self.dead() > 0 || self.stall.is_some()
    }
}

/// Whether a mailbox holds ackord's own errands rather than the application's messages.
pub(crate) fn is_internal(mailbox: &Mailbox) -> bool {
    !matches!(mailbox, Mailbox::Outbox | Mailbox::Inbox(_))
}
