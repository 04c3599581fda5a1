use crate::support::*;
use ackord::admin::diagnosis::Place;
use ackord::{Mailbox, Message, Sender};
use ackord_testkit::{Proxy, amqp_url, nats_url};

/// The level of the first finding on `subject`, and the rest of its line and the next.
#[track_caller]
fn finding<'a>(report: &'a str, subject: &str) -> (&'a str, String) {
    let mut lines = report.lines().skip_while(|line| !line.contains(&format!("  {subject}  ")));
    let line = lines.next().unwrap_or_else(|| panic!("nothing on {subject}: {report}"));
    (line.split(' ').next().unwrap(), format!("{line} {}", lines.next().unwrap_or_default()))
}

#[tokio::test]
async fn check_finds_what_the_topology_lacks_and_makes_nothing() {
    for broker in [amqp_url(), amqp_url().replacen("amqp", "amqp+amqprs", 1), nats_url()] {
        let mut site = Site::new();
        site.broker = broker;
        site.ok("send QUEUE body").await;
        site.ok("send --exchange QUEUE_x order.placed body").await;
        let (queue, exchange) = (format!("queue {}", site.queue), format!("exchange {}_x", site.queue));
        let report = site.run("check").await.fails(1, "2 of the checks failed").out;
        assert_eq!([finding(&report, "store").0, finding(&report, "broker").0], ["ok", "ok"]);
        for subject in [&queue, &exchange] {
            let (level, text) = finding(&report, subject);
            assert!(level == "FAILED" && text.contains("does not exist") && text.contains("fix: start"), "{report}");
        }
        let broker = ackord::broker(&site.broker).unwrap();
        assert_eq!(broker.exists(&Place::Queue(site.queue.clone())).await.unwrap(), Some(false));

        let mut topology = ackord::core::broker::Topology::new(&site.queue);
        let binding = ackord::core::broker::Binding { exchange: format!("{}_x", site.queue), pattern: "#".into() };
        topology.bindings.push(binding);
        let mut consumer = broker.subscriber(&topology).await.unwrap();
        let report = site.ok("check --queue QUEUE --exchange QUEUE_x").await;
        assert_eq!([finding(&report, &queue).0, finding(&report, &exchange).0], ["ok", "ok"]);

        // The consumer has not lost its queue to the check.
        Sender::new(broker).send(Message::with_id("after", &site.queue, "")).await.unwrap();
        let next = soon(consumer.next(ackord::core::broker::Limit { messages: 1, bytes: 1 })).await.unwrap();
        assert_eq!(next[0].message.id, "after");
    }
}

#[tokio::test]
async fn check_sees_a_mistyped_queue_behind_a_backlog() {
    let site = Site::new();
    site.declare().await;
    site.open().await.submit(&numbered(&site.queue, 1001)).await.unwrap();
    site.ok("send QUEUE_typo body").await;
    let report = site.run("check").await.fails(1, "1 of the checks failed").out;
    assert_eq!(finding(&report, &format!("queue {}_typo", site.queue)).0, "FAILED");
}

#[tokio::test]
async fn check_warns_of_a_new_store_and_of_dead_messages() {
    let site = Site::new();
    let report = site.ok("check --broker=").await;
    assert!(matches!(finding(&report, "store"), ("warning", text) if text.contains("ackord migrate")), "{report}");
    assert_eq!(finding(&report, "broker").0, "warning");
    assert!(!site.path("store.db").exists());

    site.bury(&Mailbox::inbox("billing"), "no card", numbered("t", 2)).await;
    let (report, cause) = (site.ok("check").await, "2 dead; the latest: no card");
    assert!(matches!(finding(&report, "inbox:billing"), ("warning", text) if text.contains(cause)), "{report}");
}

#[tokio::test]
async fn check_reports_both_backends_and_waits_for_neither() {
    let site = Site::new();
    let down = Proxy::to(&site.broker);
    down.refuse(true);
    let line = format!("check --store sqlite://nowhere/a.db --broker {}", down.url());
    let report = site.run(&line).await.fails(1, "2 of the checks failed").out;
    assert!(finding(&report, "store").1.contains("the folder"), "{report}");
    assert!(finding(&report, "broker").1.contains("fix: see that the server runs"), "{report}");
}

#[tokio::test]
async fn check_reads_the_configuration() {
    let site = Site::new();
    site.ok("migrate").await;
    std::fs::write(site.path("good.toml"), format!("store = {:?}\nbroker = {:?}\n", site.store, site.broker)).unwrap();
    let mut check = site.command("check --config good.toml");
    let report = Running::start(check.env_remove("ACKORD_STORE").env_remove("ACKORD_BROKER")).end().await.ok();
    assert_eq!(["configuration", "store", "broker"].map(|subject| finding(&report, subject).0), ["ok"; 3]);
    std::fs::write(site.path("bad.toml"), "\nlisten = 7\n").unwrap();
    site.run("check --config bad.toml").await.fails(1, "line 2");
}
