//! Places orders: a row and a message, in one business transaction.

use crate::{database::Database, say};
use ackord::postgres::{PostgresStore, deadpool_postgres::Pool};
use ackord::{Message, Store, sqlite::SqliteStore};
use ackord_tests::{Books, Event, Sending, order};
use anyhow::Result;
use futures::future::try_join_all;
use std::{ops::RangeInclusive, time::Duration};
use tokio::sync::watch;

pub struct Sender {
    pub database: Database,
    pub books: Books,
    pub queue: String,
    pub sending: Sending,
}

/// The orders of one transaction, and whether it commits.
type Basket = (RangeInclusive<i64>, bool);

impl Sender {
    pub async fn run(self, mut quota: watch::Receiver<i64>) {
        loop {
            let last = *quota.borrow_and_update();
            match self.place_up_to(last).await {
                Ok(()) if quota.changed().await.is_err() => return,
                Ok(()) => {}
                Err(error) => {
                    say(Event::SendFailed(format!("{error:#}")));
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    async fn place_up_to(&self, last: i64) -> Result<()> {
        let baskets = self.baskets(self.books.last_order().await? + 1, last);
        match (&self.database, &self.books) {
            (Database::Sqlite(store), _) => tokio::task::block_in_place(|| self.on_sqlite(store, baskets)),
            (Database::Postgres(store), Books::Postgres(pool)) => self.on_postgres(store, pool, baskets).await,
            (database, _) => self.with_no_transaction(&*database.store(), baskets).await,
        }
    }

    fn baskets(&self, mut first: i64, last: i64) -> Vec<Basket> {
        let is_doomed = |number: &i64| self.sending.roll_back_every.is_some_and(|every| number % every == 0);
        let mut baskets = Vec::new();
        while first <= last {
            let most = first..=last.min(first + self.sending.per_transaction - 1);
            let end = most.take_while(|number| !is_doomed(number)).last();
            baskets.push((first..=end.unwrap_or(first), end.is_some()));
            first = end.unwrap_or(first) + 1;
        }
        baskets
    }

    fn insert(&self, numbers: RangeInclusive<i64>) -> String {
        let rows: Vec<_> = numbers.map(|number| format!("({number}, {})", number % self.sending.customers)).collect();
        format!("INSERT INTO orders (id, customer) VALUES {}", rows.join(", "))
    }

    fn message(&self, number: i64) -> Message {
        order(&self.queue, number).key(number % self.sending.customers)
    }

    fn on_sqlite(&self, store: &SqliteStore, baskets: Vec<Basket>) -> Result<()> {
        let mut db = store.connection()?;
        for (numbers, commits) in baskets {
            let tx = db.transaction()?;
            tx.execute(&self.insert(numbers.clone()), [])?;
            for number in numbers {
                store.enqueue(&tx, self.message(number))?;
            }
            if commits { tx.commit() } else { tx.rollback() }?;
        }
        Ok(())
    }

    async fn on_postgres(&self, store: &PostgresStore, pool: &Pool, baskets: Vec<Basket>) -> Result<()> {
        let mut db = pool.get().await?;
        for (mut numbers, commits) in baskets {
            let tx = db.transaction().await?;
            tx.batch_execute(&self.insert(numbers.clone())).await?;
            // The first prepares the statement. The rest can overlap, since no two share a key.
            if let Some(number) = numbers.next() {
                store.enqueue(&tx, self.message(number)).await?;
            }
            try_join_all(numbers.map(|number| store.enqueue(&tx, self.message(number)))).await?;
            if commits { tx.commit().await } else { tx.rollback().await }?;
        }
        Ok(())
    }

    /// The messages go first, under ids that make it safe to submit them again.
    async fn with_no_transaction(&self, store: &dyn Store, baskets: Vec<Basket>) -> Result<()> {
        for (numbers, _) in baskets.into_iter().filter(|(_, commits)| *commits) {
            store.submit(&numbers.clone().map(|number| self.message(number).id(number)).collect::<Vec<_>>()).await?;
            self.books.execute(self.insert(numbers)).await?;
        }
        Ok(())
    }
}
