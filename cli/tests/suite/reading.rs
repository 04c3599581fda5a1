use crate::support::*;
use ackord::{Mailbox, Message};
use serde_json::json;

fn words(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn status_list_and_show_tell_of_a_dead_message_and_the_key_it_blocks() {
    let site = Site::new();
    site.ok("send --id first --key k QUEUE one").await;
    site.ok("send --id second --key k QUEUE two").await;
    let relay = site.run("relay --until-idle --max-attempts 1").await.fails(0, "a message is dead");
    assert_eq!(relay.out, "");
    site.bury(&Mailbox::inbox("billing"), "no card", numbered("t", 2)).await;

    let status = &site.json("status --json").await[0];
    assert_eq!(status["outbox"], json!({"pending": 1, "confirmed": 0, "returned": 0, "retried": 0, "dead": 1}));
    let billing = json!({"pending": 0, "confirmed": 0, "returned": 0, "retried": 0, "dead": 2});
    assert_eq!(status["inboxes"], json!({ "billing": billing }));
    assert_eq!(status["mailboxes"]["outbox"]["blocked_keys"], 1);
    assert!(status["mailboxes"]["outbox"]["oldest_waiting_seconds"].as_f64().unwrap() > 0.0);
    let table = words(&site.ok("status").await);
    assert!(table[1].starts_with("outbox 1 0 0 0 1 1 ") && table[2] == "inbox:billing 0 0 0 0 2 0 -", "{table:?}");

    let list = words(&site.ok("list").await);
    assert!(list.len() == 2 && list[0].starts_with("first dead 1 312 NO_ROUTE"), "{list:?}");
    assert_eq!(list[1], "second pending 0");
    let dead = &site.json("list --json --inbox billing --limit 1").await[0];
    assert_eq!([&dead["id"], &dead["state"], &dead["last_error"]], ["t0", "dead", "no card"]);
    assert_eq!(dead["attempts"], 0);

    let second = words(&site.ok("show second").await);
    assert!(second.iter().any(|line| line.starts_with("blocked by first, which is dead")), "{second:?}");
    assert!(second.contains(&"body two".into()), "{second:?}");
    assert_eq!(site.json("show --json second").await[0]["blocked_by"], "first");
    assert!(words(&site.ok("show first").await).last().unwrap().contains("Z dead 1 312 NO_ROUTE"));
    site.run("show t0").await.fails(1, "--inbox NAME");
}

#[tokio::test]
async fn list_filters_and_goes_past_one_page() {
    let site = Site::new();
    site.bury(&Mailbox::Outbox, "no card", [Message::with_id("dead", "pay", "").key("k")]).await;
    site.open().await.submit(&numbered("t", 2100)).await.unwrap();
    let all: Vec<_> = numbered("t", 2100).into_iter().map(|message| message.id).collect();
    assert_eq!(site.ids("--state pending").await, all);
    assert_eq!(site.ids("--topic t --limit 2001").await, all[..2001]);
    assert_eq!(site.ids("--newest-first --limit 2").await, ["t2099", "t2098"]);
    for filter in ["--state dead", "--topic pay", "--key k", "--error card", "--newer-than 1h --limit 1"] {
        assert_eq!(site.ids(filter).await, ["dead"], "{filter}");
    }
    assert_eq!(site.ok("list --older-than 1h").await, "");
    site.run("list --inbox biling").await.fails(0, "holds nothing for inbox:biling");
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let site = Site::new();
    site.ok("send --id a t body").await;
    for line in
        ["send t body", "list", "list --json", "status", "show a", "migrate --print", "completions zsh", "--help"]
    {
        let ended = Running::unheard(&mut site.command(line)).end().await;
        assert_eq!((ended.code, &*ended.log), (Some(0), ""), "{line}");
    }
}

#[tokio::test]
async fn only_commands_that_write_set_a_store_up() {
    let (sqlite, mut postgres) = (Site::new(), Site::new());
    postgres.store = ackord_testkit::postgres_url().await;
    for site in [&sqlite, &postgres] {
        for line in ["status", "list", "show a", "replay --all", "discard --all"] {
            site.run(line).await.fails(1, "check --store, or run `ackord migrate`");
        }
        assert!(site.ok("migrate --print").await.contains("CREATE TABLE"));
        assert!(!site.path("store.db").exists());
        site.run(&format!("send t body --store {}?migrate=false", site.store)).await.fails(1, "error: ");
        site.ok(&format!("migrate --store {}?migrate=false", site.store)).await;
        assert_eq!(site.json("status --json").await[0]["outbox"]["pending"], 0);
    }
}

#[tokio::test]
async fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Site::new().ok(&format!("completions {shell}")).await;
        assert!(script.contains("replay") && script.contains("until-idle"), "{shell}");
    }
}

#[tokio::test]
async fn a_scheme_in_capitals_names_the_same_store() {
    let mut site = Site::new();
    site.store = site.store.replace("sqlite://", "SQLite://");
    site.run("status").await.fails(1, "store.db\" does not exist");
    assert!(site.ok("migrate --print").await.contains("CREATE TABLE"));
    assert!(!site.path("store.db").exists());
    site.ok("migrate").await;
    assert!(site.path("store.db").exists());
}
