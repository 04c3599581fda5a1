//! Clean-up merges the small rows of `closed`, and nothing that is read from them changes.

use crate::lab::*;
use ackord_core::store::{Admin, MailboxStore, Prune};
use std::time::Duration;

const DAY: Duration = Duration::from_secs(86_400);
const ROWS: &str = "SELECT count(*) FROM ackord.closed";

/// 18,000 messages, closed one by one over six minutes half an hour ago. Some have lost their bodies, or were discarded.
async fn lab() -> Lab {
    let lab = Lab::new().await;
    lab.sql(
        "INSERT INTO ackord.messages (created, box, id, topic, body, discarded)
        SELECT date_trunc('minute', now()) - interval '30 minutes' + n * interval '20 milliseconds', 1, n, 't',
               CASE WHEN n % 10 > 0 THEN 'b'::bytea END, n % 100 = 0
        FROM generate_series(0, 17999) n;
        INSERT INTO ackord.closed (at, box, count, discarded, stripped, seqs)
        SELECT created + interval '1 millisecond', 1, 1, discarded, body IS NULL, ARRAY[seq] FROM ackord.messages",
    )
    .await;
    lab
}

#[tokio::test]
async fn merging_keeps_counts_throughput_and_finish_times_and_prunes_nothing_early() {
    let lab = lab().await;
    let read = async || {
        let mut minutes = Vec::new();
        for id in ["1", "10", "2999", "3001", "17999"] {
            let record = lab.store.get(OUTBOX, id).await.unwrap().unwrap();
            assert!(record.finished.unwrap() > record.created);
            minutes.push(record.finished.unwrap().as_second() / 60);
        }
        let counts = lab.store.stats().await.unwrap()[OUTBOX].counts.clone();
        (counts, lab.store.overview(OUTBOX, 1).await.unwrap().throughput, minutes)
    };
    let before = read().await;
    let clean = async || assert_eq!(lab.store.prune(OUTBOX, Prune::Messages, DAY, 1000).await.unwrap(), 0);
    tokio::join!(clean(), clean(), clean());

    assert!(lab.number(ROWS).await < 50);
    assert_eq!(read().await, before);
    let sound = "SELECT count(DISTINCT seq) FROM (SELECT *, unnest(seqs) AS seq FROM ackord.closed) c
        JOIN ackord.messages m USING (seq) WHERE at > created AND c.discarded = m.discarded AND stripped = (body IS NULL)";
    assert_eq!(lab.number(sound).await, 18_000);
    assert_eq!(lab.store.prune(OUTBOX, Prune::Messages, Duration::ZERO, 20_000).await.unwrap(), 18_000);
    assert_eq!(lab.number(ROWS).await + lab.number("SELECT count(*) FROM ackord.messages").await, 0);
}

#[tokio::test]
async fn a_step_is_bounded_and_leaves_what_is_merged_or_recent() {
    let lab = lab().await;
    lab.sql("SELECT ackord.merge_closed('outbox')").await;
    assert!((12_000..13_000).contains(&lab.number(ROWS).await));
    let versions = "SELECT sum(xmin::text::bigint)::bigint FROM ackord.closed WHERE seqs && '{1, 2, 11}'";
    let merged = lab.number(versions).await;

    lab.sql("SELECT ackord.first_time('outbox', 'recent' || n) FROM generate_series(1, 3) n").await;
    lab.store.prune(OUTBOX, Prune::Bodies, DAY, 1000).await.unwrap();
    assert!(lab.number(ROWS).await < 50);
    assert_eq!(lab.number(versions).await, merged);
    assert_eq!(lab.number(&format!("{ROWS} WHERE at > now() - interval '10 minutes'")).await, 3);
}
