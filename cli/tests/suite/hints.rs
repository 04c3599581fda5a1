//! What the log says where silence would mislead.

use crate::support::*;
use ackord::Mailbox;
use std::time::Instant;

#[tokio::test]
async fn a_first_failure_is_logged_and_a_backlog_does_not_flood() {
    let site = Site::new();
    site.open().await.submit(&numbered(&site.queue, 200)).await.unwrap();
    let started = Instant::now();
    let log = site.run("relay --until-idle --max-attempts 2").await.fails(0, "it will be retried").log;
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("it will be retried")).collect();
    assert!(warnings.len() as u64 <= started.elapsed().as_secs() + 1, "{warnings:?}");
    let queue = &site.queue;
    for part in ["WARN", r#"mailbox="outbox""#, &format!(r#"id="{queue}"#), &format!("topic={queue:?}"), r#"error=""#] {
        assert!(warnings[0].contains(part), "{part}: {}", warnings[0]);
    }

    site.ok("send QUEUE body").await;
    let log = site.run("relay --until-idle --max-attempts 1").await.fails(0, "").log;
    assert!(!log.contains("it will be retried"), "{log}");
}

#[tokio::test]
async fn finding_nothing_dead_in_the_outbox_points_to_the_inbox() {
    let (site, hint) = (Site::new(), "1 dead in the inbox billing; use --inbox billing");
    site.bury(&Mailbox::inbox("billing"), "declined", numbered("t", 1)).await;
    for line in ["list --state dead", "replay --all", "discard --all"] {
        assert_eq!(site.run(line).await.fails(0, hint).out, "");
    }
    site.bury(&Mailbox::Outbox, "unrouted", numbered("t", 1)).await;
    for line in ["list --state dead", "list --state pending", "list --state dead --inbox other", "discard --all"] {
        assert!(!site.run(line).await.fails(0, "").log.contains(hint), "{line}");
    }
}
