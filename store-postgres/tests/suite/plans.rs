//! The work of a call, counted in pages and index entries, must not grow with the tables.

use crate::lab::*;
use ackord_core::Cause;
use ackord_core::lifecycle::{Next, Step, arrive_dead};
use ackord_core::store::{Admin, Change, Filter, MailboxStore};
use ackord_testkit::eventually;

const MANY: i64 = 30_000;
/// For one message through claim, read, renewal, finish and clean-up. A scan of `MANY` rows costs far more.
const LITTLE: i64 = 1000;

/// Pages fetched and rows read in the schema, by this session since it last reported its statistics.
const EFFORT: &str = "
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid))::bigint
    FROM pg_class WHERE relnamespace = 'ackord'::regnamespace";

/// Takes one message with the key `key` through its life, in the session `lab.db`, and returns what that cost.
async fn effort(lab: &Lab, key: &str, hint: &str) -> i64 {
    lab.sql("BEGIN").await;
    let before = lab.number(EFFORT).await;
    lab.sql(&format!(
        "DO $$ DECLARE c record; id text := gen_random_uuid(); BEGIN
            PERFORM ackord.append('outbox', true, NULL, ARRAY[id], '{{t}}', ARRAY[{key}::text], '{{}}', '{{b}}', '{{}}',
                                  '{{}}', '{{}}', '{{}}', '{{}}', '{{}}');
            PERFORM ackord.watch('outbox', true, {hint}), ackord.held(ARRAY[id]), ackord.peek('outbox', ARRAY[id]),
                    ackord.busy('outbox') WHERE {hint} IS NULL;
            c := ackord.claim('outbox', 1, 1, 1000000, {hint});
            ASSERT cardinality(c.seqs) = 1;
            PERFORM ackord.contents(c.seqs, c.seqs), ackord.renew('outbox', c.seqs, '{{1}}', 1000000);
            PERFORM ackord.settle('outbox', false, c.seqs, '{{1}}', '{{keep}}', '{{0}}', '{{retried}}', '{{0}}',
                                  '{{}}', '{{}}', '{{t}}', '{{t}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}');
            ASSERT (ackord.finish('outbox', false, c.seqs, 1)).applied = c.seqs;
            PERFORM ackord.prune('outbox', false, 0, 1);
        END $$"
    ))
    .await;
    let effort = lab.number(EFFORT).await - before;
    lab.sql("COMMIT").await;
    effort
}

async fn assert_little_effort(lab: &Lab) {
    for key in ["NULL", "'fresh'"] {
        let effort = effort(lab, key, "NULL::timestamptz").await;
        assert!(effort < LITTLE, "{effort} pages and rows with the key {key}");
    }
}

async fn fill(lab: &Lab, key: &str, delay: &str) {
    let put = format!("ackord.put(gen_random_uuid()::text, 't', {key}, NULL, 'b', {delay})");
    lab.sql(&format!("SELECT count({put}) FROM generate_series(1, {MANY})")).await;
}

async fn drain(lab: &Lab) {
    while let claimed @ [_, ..] = &lab.claim(OUTBOX).await[..] {
        lab.finish(OUTBOX, claimed).await;
    }
}

#[tokio::test]
async fn plans_made_on_empty_tables_stay_quick_with_many_due_later_and_a_backlog() {
    let lab = Lab::new().await;
    lab.sql("VACUUM ANALYZE").await;
    assert_little_effort(&lab).await;
    fill(&lab, "NULL", "86400000000").await;
    assert_little_effort(&lab).await;
    fill(&lab, "NULL", "0").await;
    assert_little_effort(&lab).await;
    lab.sql("ANALYZE").await;
    assert_little_effort(&lab).await;
}

#[tokio::test]
async fn followers_of_a_dead_message_slow_no_other_key_and_resume_in_order() {
    let lab = Lab::new().await;
    assert_little_effort(&lab).await;
    lab.store.submit(&[message("dead").key("k"), message("second").key("k")]).await.unwrap();
    let die = Step { progress: arrive_dead(Cause::Failed, "no"), next: Next::Never, record: true };
    lab.store.settle(OUTBOX, &[Change::new(lab.claim(OUTBOX).await[0].token, die.clone())]).await.unwrap();
    fill(&lab, "'k'", "0").await;
    lab.store.submit(&[message("other").key("l")]).await.unwrap();
    let claimed = lab.claim(OUTBOX).await;
    assert_eq!(ids(&claimed), ["other"]);
    lab.finish(OUTBOX, &claimed).await;

    // The first scan of an index marks its dead entries, once no transaction of the database could still see them.
    let is_quick = async || effort(&lab, "'fresh'", "NULL::timestamptz").await < MANY / 10;
    eventually("claims pass over the followers", PATIENCE, is_quick).await;
    let blocked = &lab.store.overview(OUTBOX, 1).await.unwrap().blocked_keys[0];
    assert_eq!((&*blocked.blocker, blocked.followers), ("dead", MANY as u64 + 1));
    let token = lab.store.peek(OUTBOX, &["dead"]).await.unwrap()[0].as_ref().unwrap().token;
    lab.store.settle(OUTBOX, &[Change::new(token, Step { next: Next::Forget, record: false, ..die })]).await.unwrap();
    assert_eq!(ids(&lab.claim(OUTBOX).await), ["second"]);
}

#[tokio::test]
async fn an_old_snapshot_slows_only_the_full_searches_which_still_find_a_late_commit() {
    let lab = Lab::new().await;
    let (backup, mut application) = (client(&lab.url).await, client(&lab.url).await);
    backup.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM ackord.work").await.unwrap();
    let tx = application.transaction().await.unwrap();
    lab.store.enqueue(&tx, message("late")).await.unwrap();
    fill(&lab, "NULL", "0").await;
    drain(&lab).await;

    let full = lab.db.query_typed_one("SELECT front::text, waste FROM ackord.watch('outbox', false, NULL)", &[]).await;
    let (front, waste): (String, i64) = full.map(|row| (row.get(0), row.get(1))).unwrap();
    assert!(waste >= MANY);
    let effort = effort(&lab, "NULL", &format!("'{front}'::timestamptz")).await;
    assert!(effort < LITTLE, "{effort} pages and rows");

    tx.commit().await.unwrap();
    eventually("the late commit is claimed", PATIENCE, async || ids(&lab.claim(OUTBOX).await) == ["late"]).await;
}

#[tokio::test]
async fn a_search_from_a_hint_skips_old_admissions_and_still_finds_an_old_arrival() {
    let lab = Lab::new().await;
    let (backup, mut application) = (client(&lab.url).await, client(&lab.url).await);
    backup.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM ackord.work").await.unwrap();
    let tx = application.transaction().await.unwrap();
    lab.store.enqueue(&tx, message("late").key("k")).await.unwrap();
    fill(&lab, "gen_random_uuid()::text", "0").await;
    drain(&lab).await;
    lab.sql("SELECT setval('ackord.seq', nextval('ackord.seq') + 2000)").await;
    let effort = effort(&lab, "NULL", "now()").await;
    assert!(effort < LITTLE, "{effort} pages and rows");

    tx.commit().await.unwrap();
    assert_eq!(lab.number("SELECT pause FROM ackord.watch('outbox', false, now())").await, 0);
    assert_eq!(lab.number("SELECT cardinality(seqs)::bigint FROM ackord.claim('outbox', 9, 9, 9, now())").await, 1);
}

#[tokio::test]
async fn a_search_by_key_uses_its_index() {
    let lab = Lab::new().await;
    fill(&lab, "gen_random_uuid()::text", "0").await;
    lab.store.submit(&[message("wanted").key("order-17")]).await.unwrap();
    let filter = Filter { key: Some("order-17".into()), newest_first: true, limit: 10, ..Filter::default() };
    let scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'messages_keys'";
    // A session reports its statistics only now and then, as it ends a transaction.
    let is_counted = async || {
        let found = lab.store.list(OUTBOX, &filter).await.unwrap();
        assert_eq!(found.iter().map(|summary| &*summary.id).collect::<Vec<_>>(), ["wanted"]);
        lab.number(scans).await > 0
    };
    eventually("the index is scanned", PATIENCE, is_counted).await;
}
