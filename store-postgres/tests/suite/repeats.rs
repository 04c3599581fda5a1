//! Finding repeats, where only PostgreSQL can get it wrong.

use crate::lab::*;
use ackord_core::store::{Arrival, DedupStore, Stored};
use futures::future::join;

#[tokio::test]
async fn repeats_are_found_in_a_database_that_sorts_text_otherwise() {
    let url = ackord_testkit::postgres_url().await;
    let name = format!("{}_icu", url.rsplit('/').next().unwrap());
    let create = format!("CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'");
    client(&url).await.batch_execute(&create).await.unwrap();
    let lab = Lab::at(format!("{url}_icu")).await;
    let are_new = async |ids: &[&str]| {
        let arrivals: Vec<_> = ids.iter().map(message).map(Arrival::from).collect();
        let stored = lab.store.store(&inbox(), &arrivals, None).await.unwrap();
        stored.iter().map(|stored| matches!(stored, Stored::New(_))).collect::<Vec<_>>()
    };
    assert_eq!(are_new(&["a", "B", "z"]).await, [true; 3]);
    assert_eq!(are_new(&["B", "a"]).await, [false; 2]);
    assert_eq!(are_new(&["b", "B", "A", "a", "é"]).await, [true, false, true, false, true]);
    assert_eq!(are_new(&["z", "é", "ü"]).await, [false, false, true]);
}

#[tokio::test]
async fn a_repeat_that_meets_a_discard_is_not_taken_for_finished() {
    let lab = Lab::new().await;
    lab.arrive([message("a")]).await;
    let operator = client(&lab.url).await;
    operator.batch_execute("BEGIN; LOCK ackord.work").await.unwrap();
    let discard = async {
        lab.sessions(1, "wait_event_type = 'Lock'").await;
        let sql = "DELETE FROM ackord.work; UPDATE ackord.messages SET discarded = true; COMMIT";
        operator.batch_execute(sql).await.unwrap();
    };
    let (stored, ()) = join(lab.store.store(&inbox(), &[message("a").into()], None), discard).await;
    assert_eq!(stored.unwrap(), [Stored::Discarded]);
}
