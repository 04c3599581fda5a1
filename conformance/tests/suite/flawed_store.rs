//! The store suite fails stores that are broken on purpose.

use ackord::testing::MemoryStore;
use ackord_conformance::run_store_case;
use ackord_core::broker::Limit;
use ackord_core::store::*;
use ackord_core::{Error, Mailbox, Message, Timestamp, async_trait};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    IgnoresFencing,
    IgnoresKeys,
    KeepsRefusedFollowUps,
}

struct Flawed(MemoryStore, Flaw);

impl Flawed {
    fn spoil(&self, mut message: Message) -> Message {
        message.key.take_if(|_| self.1 == Flaw::IgnoresKeys);
        message
    }

    async fn current_token(&self, mailbox: &Mailbox, seq: i64) -> Option<Token> {
        let found =
            self.0.list(mailbox, &Filter { after: Some(seq - 1), limit: 1, ..Filter::default() }).await.unwrap();
        let id = &found.first().filter(|summary| summary.seq == seq)?.id;
        Some(self.0.peek(mailbox, &[id]).await.unwrap().pop()??.token)
    }
}

#[async_trait]
impl DedupStore for Flawed {
    async fn store(
        &self,
        mailbox: &Mailbox,
        arrivals: &[Arrival],
        lease: Option<Duration>,
    ) -> Result<Vec<Stored>, Error> {
        let spoil = |arrival: Arrival| Arrival { message: self.spoil(arrival.message), ..arrival };
        self.0.store(mailbox, &Vec::from_iter(arrivals.iter().cloned().map(spoil)), lease).await
    }
}

#[async_trait]
impl MailboxStore for Flawed {
    async fn submit(&self, messages: &[Message]) -> Result<(), Error> {
        self.0.submit(&Vec::from_iter(messages.iter().map(|message| self.spoil(message.clone())))).await
    }

    async fn settle(&self, mailbox: &Mailbox, changes: &[Change]) -> Result<Vec<bool>, Error> {
        let mut changes = changes.to_vec();
        for change in &mut changes {
            if self.1 == Flaw::IgnoresFencing {
                change.token = self.current_token(mailbox, change.token.seq).await.unwrap_or(change.token);
            }
            for (mailbox, message) in change.follow_ups.iter().filter(|_| self.1 == Flaw::KeepsRefusedFollowUps) {
                self.0.store(mailbox, &[message.clone().into()], None).await?;
            }
        }
        self.0.settle(mailbox, &changes).await
    }

    async fn claim(&self, mailbox: &Mailbox, limit: Limit, lease: Duration) -> Result<Vec<Claimed>, Error> {
        self.0.claim(mailbox, limit, lease).await
    }

    async fn renew(&self, mailbox: &Mailbox, tokens: &[Token], lease: Duration) -> Result<Vec<Token>, Error> {
        self.0.renew(mailbox, tokens, lease).await
    }

    async fn wait(&self, mailbox: &Mailbox) -> Result<(), Error> {
        self.0.wait(mailbox).await
    }

    async fn prune(&self, mailbox: &Mailbox, what: Prune, age: Duration, limit: usize) -> Result<usize, Error> {
        self.0.prune(mailbox, what, age, limit).await
    }
}

#[async_trait]
impl Coordinator for Flawed {
    fn identity(&self) -> &str {
        self.0.identity()
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        self.0.now().await
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        self.0.lead(name, holder, ttl).await
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        self.0.raise(name, to).await
    }
}

#[async_trait]
impl Admin for Flawed {
    async fn stats(&self) -> Result<BTreeMap<Mailbox, Stats>, Error> {
        self.0.stats().await
    }

    async fn busy(&self, mailbox: &Mailbox) -> Result<bool, Error> {
        self.0.busy(mailbox).await
    }

    async fn list(&self, mailbox: &Mailbox, filter: &Filter) -> Result<Vec<Summary>, Error> {
        self.0.list(mailbox, filter).await
    }

    async fn get(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Record>, Error> {
        self.0.get(mailbox, id).await
    }

    async fn peek(&self, mailbox: &Mailbox, ids: &[&str]) -> Result<Vec<Option<Entry>>, Error> {
        self.0.peek(mailbox, ids).await
    }

    async fn overview(&self, mailbox: &Mailbox, limit: usize) -> Result<Overview, Error> {
        self.0.overview(mailbox, limit).await
    }
}

fn run(case: &str, flaw: Flaw) {
    run_store_case(case, async { (Flawed(MemoryStore::new(), flaw), ()) });
}

#[test]
#[should_panic(expected = "a stale token was accepted")]
fn a_store_that_ignores_fencing_fails() {
    run("a_change_with_a_stale_token_is_refused", Flaw::IgnoresFencing);
}

#[test]
#[should_panic(expected = "a stale token was accepted")]
fn a_store_that_ignores_fencing_disagrees_with_the_model() {
    run("random_operations_agree_with_the_model", Flaw::IgnoresFencing);
}

#[test]
#[should_panic(expected = "only the first of a key can be claimed")]
fn a_store_that_lets_two_of_a_key_fly_fails() {
    run("one_message_of_a_key_is_in_flight_at_a_time", Flaw::IgnoresKeys);
}

#[test]
#[should_panic(expected = "are in flight")]
fn a_store_that_lets_two_of_a_key_fly_fails_under_load() {
    run("keys_stay_in_order_under_concurrent_writers_and_workers", Flaw::IgnoresKeys);
}

#[test]
#[should_panic(expected = "\"stale\"")]
fn a_store_that_keeps_the_follow_ups_of_a_refused_change_fails() {
    run("follow_ups_are_stored_only_with_their_change", Flaw::KeepsRefusedFollowUps);
}
