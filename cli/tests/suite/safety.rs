//! Secrets stay out of the output, and a message's text stays text.

use crate::support::*;
use ackord::{Mailbox, Message};
use ackord_testkit::{nats_url, postgres_url, redis_url};
use serde_json::Value;

const HOSTILE: &str = "a\u{1b}[2J\u{1b}]0;title\u{7}\r\nforged\u{9b}31m\u{7f}\u{202e}\u{2066}\u{2028}\u{85}z";

#[track_caller]
fn assert_inert(text: &str) {
    assert!(text.contains("forged"), "the text is not shown at all: {text:?}");
    assert!(text.chars().all(|character| matches!(character, '\n' | ' '..='~')), "{text:?}");
    assert!(!text.contains("\nforged"), "{text:?}");
}

#[tokio::test]
async fn hostile_text_is_inert_in_every_table_and_log_and_exact_in_json() {
    let site = Site::new();
    let with = async |line: &str, rest: &[&str]| Running::start(site.command(line).args(rest)).end().await;
    let message = |id: &str| Message::with_id(id, HOSTILE, HOSTILE).key(HOSTILE).header(HOSTILE, HOSTILE);
    site.open().await.submit(&[message(HOSTILE).expect(HOSTILE), message("blocked")]).await.unwrap();
    site.bury(&Mailbox::inbox(HOSTILE), HOSTILE, [message(HOSTILE)]).await;

    assert_inert(&site.run("relay --until-idle --max-attempts 1").await.log);
    for line in ["status", "status --json", "list", "list --json", "show blocked", "check", "replay --all --dry-run"] {
        assert_inert(&site.run(line).await.out);
    }
    assert_inert(&with("show", &[HOSTILE]).await.ok());
    assert_inert(&with("show --inbox", &[HOSTILE, HOSTILE]).await.ok());
    assert_eq!(with("list --inbox", &[HOSTILE]).await.ok().lines().count(), 1);
    let unknown = format!("{HOSTILE}?");
    for line in ["show", "show a --inbox", "list --inbox", "discard", "status", "list --state", "send --file"] {
        assert_inert(&with(line, &[&unknown]).await.log);
    }

    with("replay", &[HOSTILE]).await.ok();
    let log = site.run("relay --until-idle --max-attempts 1 --log-format json").await.log;
    assert_inert(&log);
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");

    assert_inert(&with("replay --inbox", &[HOSTILE, HOSTILE]).await.ok());
    let mut receive = Running::start(site.command("receive QUEUE --consumer").arg(HOSTILE));
    let line = receive.line().await;
    assert_inert(&line);
    let line: Value = serde_json::from_str(&line).unwrap();
    assert_eq!([&line["id"], &line["key"], &line["body"], &line["headers"][HOSTILE]], [HOSTILE; 4]);
    receive.signal("TERM").await.ok();
}

#[tokio::test]
async fn no_output_holds_a_password() {
    let mut site = Site::new();
    let (broker, sqlite) = (with_password(&site.broker, "s3cret"), site.store.clone());
    site.store = with_password(&postgres_url().await, "s3cret");
    site.broker = with_password(&nats_url(), "s3cret");
    let redis = with_password(&redis_url(), "s3cret").replacen("//", "//nobody", 1);
    for (line, shown) in [
        ("--help", "ACKORD_BROKER"),
        ("relay --help", "ACKORD_STORE"),
        ("status", "password authentication failed"),
        ("relay", "password authentication failed"),
        ("check", "FAILED"),
        (&format!("check --store {redis} --broker amqp://u:s3cret/x@127.0.0.1:port"), "FAILED"),
        (&format!("relay --store {sqlite} --broker {}", site.broker.replace("nats:", "nuts:")), "must start with"),
        (&format!("relay {broker}"), "unexpected argument"),
        (&broker, "unrecognized subcommand"),
        (&format!("relay --lease={broker}"), "invalid value"),
        (&format!("list --state {broker}\"s3cret@host"), "not a state"),
        ("status guest:s3cret@host", "unexpected argument"),
        ("status postgres://host/db?password=s3cret", "unexpected argument"),
        ("send t --store sqlite://user:s3cret@host/db", "does not exist"),
        (&format!("run --config {broker}"), "cannot read"),
    ] {
        let Ended { out, log, .. } = Running::start(site.command(line).env("RUST_LOG", "trace")).end().await;
        let all = out + &log;
        assert!(all.contains(shown) && !all.contains("s3cret"), "{line}: {all}");
    }
}

#[tokio::test]
async fn a_client_never_dumps_its_frames() {
    let site = Site::new();
    let mut relay = site.command("relay --until-idle");
    let log = Running::start(relay.env("RUST_LOG", "trace,lapin=trace")).end().await.fails(0, "").log;
    assert!(!log.contains("guest") && !log.contains("TRACE"), "{log}");
}
