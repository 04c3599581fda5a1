use crate::support::*;
use ackord::{Mailbox, Message};
use std::time::{Duration, Instant};

#[tokio::test]
async fn replay_and_discard_take_only_what_is_chosen() {
    let site = Site::new();
    site.bury(&Mailbox::Outbox, "no card", numbered("pay", 3)).await;
    site.bury(&Mailbox::Outbox, "no rider", numbered("ride", 3)).await;
    assert_eq!(site.ok("replay --all --dry-run --topic pay").await, "pay0\npay1\npay2\n");
    assert_eq!(site.ok("discard --dry-run ride1").await, "ride1\n");
    assert_eq!(site.ok("discard --all --older-than 1h").await, "");
    assert_eq!(site.ids("--state dead").await.len(), 6);

    assert_eq!(site.ok("replay --all --error rider --newer-than 1h --limit 2").await, "ride0\nride1\n");
    assert_eq!(site.ok("discard ride2 pay0 pay1 --topic pay --limit 1").await, "pay0\n");
    assert_eq!(site.ids("--state retried").await, ["ride0", "ride1"]);
    assert_eq!(site.ids("--state dead").await, ["pay1", "pay2", "ride2"]);

    let partly = site.run("replay ride0 nothing pay1").await.fails(1, "not dead").fails(1, "no such message");
    assert_eq!(partly.out, "pay1\n");
}

#[tokio::test]
async fn replaying_what_consumers_may_have_forgotten_needs_force() {
    let site = Site::new();
    site.bury(&Mailbox::Outbox, "no receipt", numbered("t", 1)).await;
    assert_eq!(site.run("replay --all --retention 1ms").await.fails(1, "--force").out, "");
    assert_eq!(site.ok("replay --all --retention 1ms --force").await, "t0\n");
}

#[tokio::test]
async fn a_discard_unblocks_the_key() {
    let site = Site::new();
    site.declare().await;
    site.bury(&Mailbox::Outbox, "no card", [Message::with_id("first", "t", "").key("k")]).await;
    site.ok("send --id second --key k QUEUE body").await;
    site.ok("discard first").await;
    site.ok("relay --until-idle").await;
    assert_eq!(ids(&site.receive("", 1).await), ["second"]);
}

#[tokio::test]
async fn two_replays_at_once_replay_each_message_once() {
    let site = Site::new();
    site.bury(&Mailbox::inbox("billing"), "no card", numbered("t", 600)).await;
    let line = "replay --inbox billing --all --rate 1000";
    let (one, other) = tokio::join!(site.ok(line), site.ok(line));
    let mut replayed: Vec<_> = one.lines().chain(other.lines()).collect();
    let mut all = site.ids("--inbox billing --state retried").await;
    replayed.sort_unstable();
    all.sort_unstable();
    assert_eq!(all.len(), 600);
    assert_eq!(replayed, all);
    assert_eq!(site.json("show --json --inbox billing t599").await[0]["history"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_replay_keeps_its_rate_and_a_signal_stops_it_with_an_exact_report() {
    let site = Site::new();
    site.bury(&Mailbox::Outbox, "no card", numbered("t", 2000)).await;
    let (started, mut replay, mut printed) = (Instant::now(), site.start("replay --all --rate 10"), String::new());
    for _ in 0..4 {
        printed += &replay.line().await;
    }
    assert!(started.elapsed() >= Duration::from_millis(300));
    printed += &replay.signal("INT").await.fails(1, "stopped by a signal").out;
    assert_eq!(site.ids("--state retried").await, printed.lines().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_replay_whose_output_is_closed_still_replays_all() {
    let site = Site::new();
    site.bury(&Mailbox::Outbox, "no card", numbered("t", 600)).await;
    Running::unheard(&mut site.command("replay --all")).end().await.fails(0, "600 messages replayed");
    assert_eq!(site.ok("list --state dead").await, "");
}
