//! The store's traits: which connection each call uses, and how long it waits.

use crate::file::{BRIEF, GENEROUS};
use crate::tables::insert::Inserter;
use crate::tables::{claim, closed, figures, leases, list, record, settle, statistics};
use crate::{SqliteStore, clock};
use ackord_core::broker::Limit;
use ackord_core::store::{
    Admin, Arrival, Change, Claimed, Coordinator, DedupStore, Entry, Filter, MailboxStore, Overview, Prune, Record,
    Stats, Stored, Summary, Token,
};
use ackord_core::{Error, Mailbox, Message, Timestamp, async_trait};
use std::collections::BTreeMap;
use std::time::Duration;

#[async_trait]
impl DedupStore for SqliteStore {
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error> {
        let (mailbox, arrivals) = (mailbox.to_string(), arrivals.to_vec());
        self.write(BRIEF, move |db, now| {
            let mut inserter = Inserter::new(db, &mailbox, now)?;
            arrivals.iter().map(|arrival| inserter.receive(arrival, lease)).collect()
        })
        .await
    }
}

#[async_trait]
impl MailboxStore for SqliteStore {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        messages.iter().try_for_each(Message::validate)?;
        let (mailbox, messages) = (Mailbox::Outbox.to_string(), messages.to_vec());
        self.write(GENEROUS, move |db, now| {
            let mut inserter = Inserter::new(db, &mailbox, now)?;
            messages.iter().try_for_each(|message| inserter.enqueue(message))
        })
        .await
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        let name = mailbox.to_string();
        let next = self.0.probes.read(move |db| claim::next_time(db, &name)).await?;
        if next.is_none_or(|next| next > clock::now()) {
            return Ok(Vec::new());
        }
        let mailbox = mailbox.to_string();
        self.write(BRIEF, move |db, now| claim::claim(db, &mailbox, limit, lease, now)).await
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        let (mailbox, tokens) = (mailbox.to_string(), tokens.to_vec());
        self.write(BRIEF, move |db, now| leases::renew(db, &mailbox, tokens, clock::after(now, lease))).await
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        self.settle_within(BRIEF, mailbox, changes).await
    }

    async fn settle_patiently(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        self.settle_within(GENEROUS, mailbox, changes).await
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        self.0.watcher.wait(mailbox).await
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        let mailbox = mailbox.to_string();
        self.write(BRIEF, move |db, now| {
            statistics::forget_misleading(db)?;
            closed::prune(db, &mailbox, what, clock::before(now, age), limit)
        })
        .await
    }
}

impl SqliteStore {
    async fn settle_within(&self, limit: Duration, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        let (mailbox, changes) = (mailbox.to_string(), changes.to_vec());
        self.write(limit, move |db, now| settle::settle(db, &mailbox, &changes, now)).await
    }
}

#[async_trait]
impl Coordinator for SqliteStore {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        Ok(clock::timestamp(clock::now()))
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        let (name, holder) = (name.to_owned(), holder.to_owned());
        self.write(BRIEF, move |db, now| leases::lead(db, &name, &holder, ttl, now)).await
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        let (name, to) = (name.to_owned(), to.as_microsecond());
        let mark = if to <= 0 {
            self.0.probes.read(move |db| leases::mark(db, &name)).await?
        } else {
            self.write(BRIEF, move |db, _| leases::raise(db, &name, to)).await?
        };
        Ok(clock::timestamp(mark))
    }
}

#[async_trait]
impl Admin for SqliteStore {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        self.0.reports.read(|db| figures::stats(db, clock::now())).await
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        let mailbox = mailbox.to_string();
        self.0.probes.read(move |db| figures::busy(db, &mailbox)).await
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let (mailbox, filter) = (mailbox.to_string(), filter.clone());
        self.0.reports.read(move |db| list::list(db, &mailbox, &filter, clock::now())).await
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        let (mailbox, id) = (mailbox.to_string(), id.to_owned());
        self.0.probes.read(move |db| record::get(db, &mailbox, &id)).await
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        let (mailbox, ids) = (mailbox.to_string(), ids.iter().map(|&id| id.to_owned()).collect::<Vec<_>>());
        self.0.probes.read(move |db| ids.iter().map(|id| record::peek(db, &mailbox, id)).collect()).await
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        let mailbox = mailbox.to_string();
        self.0.reports.read(move |db| figures::overview(db, &mailbox, limit, clock::now())).await
    }
}
