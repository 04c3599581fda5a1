//! An axum service on sqlx. `POST /orders` commits an order with its message, and a handler on the same pool gives it a rider.
//!
//! ```sh
//! ACKORD_STORE=postgres://… cargo run --example axum_sqlx --features ackord-examples/sqlx
//! curl localhost:3000/orders --json '{"id": "order-17", "dish": "noodles"}'
//! ```

use ackord::postgres::PostgresStore;
use ackord::{Ackord, Failure, Json, Message, Queue};
use anyhow::{Context, Result};
use axum::{Router, extract::State, http::StatusCode, routing::post};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use std::time::Duration;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS web_orders (id text PRIMARY KEY, dish text NOT NULL);
    CREATE TABLE IF NOT EXISTS web_dispatches (order_id text NOT NULL, rider text NOT NULL)";

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    dish: String,
}

#[derive(Clone)]
struct App {
    pool: PgPool,
    store: PostgresStore,
}

async fn place(app: &App, order: &Order) -> Result<()> {
    let mut tx = app.pool.begin().await?;
    sqlx::query("INSERT INTO web_orders VALUES ($1, $2)").bind(&order.id).bind(&order.dish).execute(&mut *tx).await?;
    app.store.enqueue(&mut *tx, Message::json("web-dispatch", order)?.key(&order.id)).await?;
    Ok(tx.commit().await?)
}

async fn post_order(State(app): State<App>, axum::Json(order): axum::Json<Order>) -> (StatusCode, String) {
    match place(&app, &order).await {
        Ok(()) => (StatusCode::CREATED, "placed\n".into()),
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("not placed: {error}\n")),
    }
}

async fn assign_rider(Json(order): Json<Order>, tx: &mut PgConnection) -> Result<(), Failure> {
    sqlx::query("INSERT INTO web_dispatches VALUES ($1, 'the bicycle')").bind(&order.id).execute(tx).await?;
    println!("the bicycle takes {:?}", order.id);
    Ok(())
}

async fn start(database_url: &str, broker_url: &str) -> Result<(App, Ackord)> {
    let app = App { pool: PgPool::connect(database_url).await?, store: PostgresStore::connect(database_url).await? };
    sqlx::raw_sql(TABLES).execute(&app.pool).await?;
    let ackord = Ackord::builder(app.store.clone(), ackord::broker(broker_url)?)
        .consume(Queue::new("web-dispatch"), app.store.sqlx(app.pool.clone()).transactional(assign_rider))
        .start()
        .await?;
    Ok((app, ackord))
}

#[tokio::main]
async fn main() -> Result<()> {
    let database_url = std::env::var("ACKORD_STORE").context("set ACKORD_STORE to a PostgreSQL URL")?;
    let (app, ackord) = start(&database_url, &std::env::var("ACKORD_BROKER").unwrap_or("local://".into())).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://127.0.0.1:3000");
    let routes = Router::new().route("/orders", post(post_order)).with_state(app);
    axum::serve(listener, routes).with_graceful_shutdown(async { tokio::signal::ctrl_c().await.unwrap_or(()) }).await?;
    Ok(ackord.shutdown(Duration::from_secs(10)).await?)
}

#[cfg(test)]
#[tokio::test(flavor = "multi_thread")]
async fn an_order_that_is_posted_twice_has_one_rider() -> Result<()> {
    let (app, ackord) = start(&ackord_testkit::postgres_url().await, "local://").await?;
    for expected in [StatusCode::CREATED, StatusCode::UNPROCESSABLE_ENTITY] {
        let order = Order { id: "order-17".into(), dish: "noodles".into() };
        assert_eq!(post_order(State(app.clone()), axum::Json(order)).await.0, expected);
    }
    tokio::time::timeout(Duration::from_secs(60), ackord.idle(Duration::ZERO)).await??;
    let dispatched: Vec<String> =
        sqlx::query_scalar("SELECT order_id FROM web_dispatches").fetch_all(&app.pool).await?;
    assert_eq!(dispatched, ["order-17"]);
    Ok(ackord.shutdown(Duration::from_secs(5)).await?)
}
