//! Each style of handler. All write one dispatch for each order.

use crate::{database::Database, traps::Traps};
use ackord::postgres::sqlx::{self, PgConnection, postgres::PgPoolOptions};
use ackord::postgres::{self, PostgresStore};
use ackord::sqlite::{self, SqliteStore};
use ackord::{Failure, Handler, IntoHandler, Json};
use ackord_tests::{Books, Moment, Role, Style, order};
use anyhow::{Result, bail};
use std::sync::Arc;

type Order = Json<i64>;

#[derive(Clone)]
struct Dispatcher<S> {
    store: S,
    traps: Traps,
    follow_up: bool,
}

pub fn make(style: Style, role: &Role, database: &Database, books: &Books, traps: &Traps) -> Result<Arc<dyn Handler>> {
    let (traps, follow_up) = (traps.clone(), role.follow_up);
    match (style, database.clone()) {
        (Style::Plain, _) => Ok(plain(books.clone(), traps)),
        (Style::Sqlx, Database::Postgres(store)) => Dispatcher { store, traps, follow_up }.on_sqlx(&role.books),
        (Style::Sqlx, _) | (_, Database::Other(_)) => bail!("this store has no {style:?} handlers"),
        (_, Database::Sqlite(store)) => Ok(Dispatcher { store, traps, follow_up }.handler(style)),
        (_, Database::Postgres(store)) => Ok(Dispatcher { store, traps, follow_up }.handler(style)),
    }
}

fn plain(books: Books, traps: Traps) -> Arc<dyn Handler> {
    let handler = move |Json(number): Order| async move {
        books
            .execute(format!("INSERT INTO dispatches (order_id) VALUES ({number})"))
            .await
            .map_err(Failure::unavailable)?;
        traps.spring(number, Moment::Inside).await
    };
    handler.into_handler()
}

impl Dispatcher<SqliteStore> {
    fn handler(self, style: Style) -> Arc<dyn Handler> {
        let (store, runtime) = (self.store.clone(), tokio::runtime::Handle::current());
        let one = move |Json(number): Order, tx: &sqlite::Transaction| {
            tx.execute("INSERT INTO dispatches (order_id) VALUES (?1)", [number])?;
            if self.follow_up {
                self.store.enqueue(tx, order("dispatched", number))?;
            }
            runtime.block_on(self.traps.spring(number, Moment::Inside))
        };
        Arc::new(match style {
            Style::Batch => {
                store.batch(move |orders: Vec<Order>, tx| orders.into_iter().try_for_each(|order| one(order, tx)))
            }
            Style::Shared => store.shared(one),
            _ => store.transactional(one),
        })
    }
}

impl Dispatcher<PostgresStore> {
    fn handler(self, style: Style) -> Arc<dyn Handler> {
        let (store, this) = (self.store.clone(), self.clone());
        let one = async move |order: Order, tx: &postgres::Transaction<'_>| this.dispatch(vec![order], tx).await;
        let many = async move |orders: Vec<Order>, tx: &postgres::Transaction<'_>| self.dispatch(orders, tx).await;
        Arc::new(match style {
            Style::Batch => store.batch(many),
            Style::Shared => store.shared(one),
            _ => store.transactional(one),
        })
    }

    async fn dispatch(self, orders: Vec<Order>, tx: &postgres::Transaction<'_>) -> Result<(), Failure> {
        let numbers: Vec<_> = orders.into_iter().map(|Json(number)| number).collect();
        let insert = tx.prepare_cached("INSERT INTO dispatches (order_id) SELECT unnest($1::bigint[])").await?;
        tx.execute(&insert, &[&numbers]).await?;
        for number in numbers {
            if self.follow_up {
                self.store.enqueue(tx, order("dispatched", number)).await?;
            }
            self.traps.spring(number, Moment::Inside).await?;
        }
        Ok(())
    }

    fn on_sqlx(self, url: &str) -> Result<Arc<dyn Handler>> {
        let handlers = self.store.sqlx(PgPoolOptions::new().max_connections(3).connect_lazy(url)?);
        Ok(Arc::new(
            handlers
                .transactional(async move |order: Order, tx: &mut PgConnection| self.dispatch_by_sqlx(order, tx).await),
        ))
    }

    async fn dispatch_by_sqlx(self, Json(number): Order, tx: &mut PgConnection) -> Result<(), Failure> {
        sqlx::query("INSERT INTO dispatches (order_id) VALUES ($1)").bind(number).execute(&mut *tx).await?;
        if self.follow_up {
            self.store.enqueue(&mut *tx, order("dispatched", number)).await?;
        }
        self.traps.spring(number, Moment::Inside).await
    }
}
