//! Many messages to a transaction.

use crate::{lab::*, setup::*};
use ackord::postgres::sqlx::{self, PgConnection, PgPool};
use ackord::postgres::{PostgresStore, Transaction};
use ackord::sqlite::{self, SqliteStore};
use ackord::{Failure, Fixed, Handler, Message, State};
use std::collections::BTreeSet;

trials! {
    SQLITE => a_shared_transaction_fails_only_its_bad_messages, a_batch_fails_only_its_bad_messages;
    POSTGRES =>
        a_shared_transaction_of_the_stores_fails_only_its_bad_messages,
        a_batch_of_the_stores_fails_only_its_bad_messages,
        a_shared_transaction_of_sqlx_fails_only_its_bad_messages,
        a_batch_of_sqlx_fails_only_its_bad_messages;
}

const COUNT: usize = 600;
const KEYS: usize = 100;
/// The table refuses the first, and the handler the second after writing it. Each has two followers.
const BAD: [usize; 2] = [317, 350];

/// Refuses a batch that has two of a key, and the second bad message.
fn judge(messages: &[Message]) -> Result<(), Failure> {
    assert_eq!(messages.iter().map(|message| &message.key).collect::<BTreeSet<_>>().len(), messages.len());
    if messages.iter().any(|message| message.id == BAD[1].to_string()) { Err("no such street".into()) } else { Ok(()) }
}

fn insert(messages: &[Message]) -> String {
    let rows: Vec<_> = messages.iter().map(|message| format!("('{}')", message.id)).collect();
    let sql = format!("INSERT INTO effects (id) VALUES {}", rows.join(","));
    sql.replace(&format!("'{}'", BAD[0]), "NULL")
}

async fn assert_only_the_bad_fail(lab: &Lab, handler: impl Handler) {
    lab.create_effects().await;
    lab.arrive((0..COUNT).map(|n| lab.message(n).key(n % KEYS))).await;
    let _ackord = lab.start(lab.queue().retry(Fixed::new(2, MOMENT)), handler).await;

    let is_held_up = |n: &usize| BAD.iter().any(|bad| n >= bad && n % KEYS == bad % KEYS);
    let good = sorted((0..COUNT).filter(|n| !is_held_up(n)).map(|n| n.to_string()));
    lab.until_counts(&lab.inbox, &[(State::Confirmed, good.len()), (State::Dead, 2), (State::Pending, 4)]).await;
    let effects = lab.effects().await;
    assert_order_by_key(&effects, KEYS);
    assert_eq!(sorted(effects), good);
    let charged = lab.list(&lab.inbox, None).await.into_iter().filter(|message| message.progress.error.is_some());
    let charged: Vec<_> = charged.map(|message| (message.id.parse().unwrap(), message.progress.attempts)).collect();
    assert_eq!(charged, BAD.map(|bad| (bad, 2)));
    if lab.db == Db::Postgres {
        let transactions = lab.postgres().await.query("SELECT DISTINCT xmin::text FROM effects", &[]).await.unwrap();
        assert!(transactions.len() < good.len(), "no transaction was shared");
    }
}

fn on_sqlite(messages: Vec<Message>, tx: &sqlite::Transaction) -> Result<(), Failure> {
    tx.execute_batch(&insert(&messages))?;
    judge(&messages)
}

async fn on_postgres(messages: Vec<Message>, tx: &Transaction<'_>) -> Result<(), Failure> {
    tx.batch_execute(&insert(&messages)).await?;
    judge(&messages)
}

async fn on_sqlx(messages: Vec<Message>, tx: &mut PgConnection) -> Result<(), Failure> {
    sqlx::query(sqlx::AssertSqlSafe(insert(&messages))).execute(tx).await?;
    judge(&messages)
}

async fn a_shared_transaction_fails_only_its_bad_messages(lab: Lab) {
    let store = SqliteStore::connect(&lab.store_url).await.unwrap();
    assert_only_the_bad_fail(&lab, store.shared(|message, tx| on_sqlite(vec![message], tx))).await;
}

async fn a_batch_fails_only_its_bad_messages(lab: Lab) {
    assert_only_the_bad_fail(&lab, SqliteStore::connect(&lab.store_url).await.unwrap().batch(on_sqlite)).await;
}

async fn a_shared_transaction_of_the_stores_fails_only_its_bad_messages(lab: Lab) {
    let store = PostgresStore::connect(&lab.store_url).await.unwrap();
    let handler = store.shared(async |message: Message, tx: &Transaction<'_>| on_postgres(vec![message], tx).await);
    assert_only_the_bad_fail(&lab, handler).await;
}

async fn a_batch_of_the_stores_fails_only_its_bad_messages(lab: Lab) {
    assert_only_the_bad_fail(&lab, PostgresStore::connect(&lab.store_url).await.unwrap().batch(on_postgres)).await;
}

async fn sqlx_handlers(lab: &Lab) -> ackord::postgres::SqlxHandlers {
    PostgresStore::connect(&lab.store_url).await.unwrap().sqlx(PgPool::connect(&lab.store_url).await.unwrap())
}

async fn a_shared_transaction_of_sqlx_fails_only_its_bad_messages(lab: Lab) {
    let handler = async |message: Message, tx: &mut PgConnection| on_sqlx(vec![message], tx).await;
    assert_only_the_bad_fail(&lab, sqlx_handlers(&lab).await.shared(handler)).await;
}

async fn a_batch_of_sqlx_fails_only_its_bad_messages(lab: Lab) {
    assert_only_the_bad_fail(&lab, sqlx_handlers(&lab).await.batch(on_sqlx)).await;
}
