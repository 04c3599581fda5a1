use crate::support::*;
use ackord::admin::diagnosis::Place;
use ackord::{Mailbox, Message};
use ackord_testkit::{Proxy, amqp_url, eventually, nats_url, postgres_url, redis_url};
use serde_json::json;

#[tokio::test]
async fn a_message_and_its_receipt_travel_on_every_broker_and_store() {
    let mut trips = Vec::new();
    let amqp = |client| amqp_url().replacen("amqp", client, 1);
    for broker in [amqp("amqp+lapin"), amqp("amqp+amqprs"), nats_url()] {
        for store in [None, Some(postgres_url().await), Some(redis_url())] {
            let mut site = Site::new();
            (site.store, site.broker) = (store.unwrap_or(site.store), broker.clone());
            trips.push(round_trip(site));
        }
    }
    assert_eq!(futures::future::join_all(trips).await.len(), 9);
}

async fn round_trip(site: Site) {
    let receive = "receive QUEUE --consumer billing --bind QUEUE_x:order.* --until-idle";
    assert_eq!(site.ok(receive).await, "");
    let sent = json!({
        "id": "a", "exchange": format!("{}_x", site.queue), "topic": "order.placed", "key": "k", "body_base64": "/wA=",
        "headers": {"tenant": "acme", "tries": [1, true]}, "correlation_id": "c",
    });
    let mut line = sent.clone();
    line["expect"] = json!(["billing"]);
    site.feed("send --file -", line.to_string()).await.ok();
    let relay = site.start("relay");
    let store = site.open().await;
    let progress = async || store.get(&Mailbox::Outbox, "a").await.unwrap().unwrap();
    eventually("it is confirmed", LIMIT, async || !progress().await.history.is_empty()).await;
    assert_eq!(site.json(receive).await, [sent]);
    eventually("the receipt arrives", LIMIT, async || progress().await.finished.is_some()).await;
    relay.signal("TERM").await.ok();
    assert!(site.ok("show a").await.contains("billing: handled"));
    assert_eq!(site.json("status --json").await[0]["inboxes"]["billing"]["confirmed"], 1);
}

#[tokio::test]
async fn ids_and_keys_come_from_where_the_queue_says() {
    for (options, expected) in [
        ("--id-from correlation_id --key-from header:customer", [["c1", "7"], ["c2", "7"]]),
        ("--id-from header:event --key-from constant:all --existing", [["e1", "all"], ["e2", "all"]]),
    ] {
        let site = Site::new();
        site.declare().await;
        for n in [1, 1, 2] {
            site.ok(&format!("send --key k --correlation-id c{n} --header event=e{n} --header customer=7 QUEUE")).await;
        }
        site.ok("relay --until-idle").await;
        let received = site.receive(options, 2).await;
        assert_eq!(received.iter().map(|line| [&line["id"], &line["key"]]).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_queue_is_declared_with_its_limits_and_dead_letter_queue() {
    for (limits, reason) in [("--ttl 50ms", "expired"), ("--max-length 1 --drop-oldest", "maxlen")] {
        let site = Site::new();
        let (broker, queue) = (ackord::broker(&site.broker).unwrap(), Place::Queue(site.queue.clone()));
        let declaring = site.start(&format!("receive QUEUE {limits} --dead-letter-queue QUEUE_bin"));
        eventually("it is declared", LIMIT, async || matches!(broker.exists(&queue).await, Ok(Some(true)))).await;
        declaring.signal("INT").await.ok();
        site.ok("send --id a --key k QUEUE").await;
        site.ok("send --id b --key k QUEUE").await;
        site.ok("relay --until-idle").await;
        let mut bin = ackord::core::broker::Topology::new(&site.queue);
        bin.dead_letter_queue = format!("{}_bin", site.queue);
        let mut dead_letters = broker.dead_letters(&bin).await.unwrap().unwrap();
        let first = soon(dead_letters.next(ackord::core::broker::Limit { messages: 1, bytes: 1 })).await.unwrap();
        assert_eq!((&*first[0].message.id, first[0].dead.as_deref()), ("a", Some(reason)));
    }
}

#[tokio::test]
async fn a_closed_stdout_stops_receive_and_costs_no_message_anything() {
    let site = Site::new();
    site.declare().await;
    let messages: Vec<_> = (0..300).map(|n| Message::with_id(format!("{n:03}"), &site.queue, "body")).collect();
    site.open().await.submit(&messages).await.unwrap();
    site.ok("relay --until-idle").await;
    Running::unheard(&mut site.command("receive QUEUE")).end().await.fails(1, "stdout is closed");
    let held = site.json("list --json --inbox QUEUE").await;
    assert!(!held.is_empty());
    assert!(held.iter().all(|row| row["attempts"] == 0 && row["state"] != "dead" && row["state"] != "confirmed"));

    let mut received = ids(&site.receive("", 300).await);
    received.sort_unstable();
    assert_eq!(received, messages.into_iter().map(|message| message.id).collect::<Vec<_>>());
    assert_eq!(site.json("status --json").await[0]["inboxes"][&site.queue]["confirmed"], 300);
}

#[tokio::test]
async fn a_relay_waits_for_a_store_and_a_broker_that_are_down() {
    let mut site = Site::new();
    site.store = postgres_url().await;
    site.declare().await;
    site.ok("send --id a QUEUE body").await;
    let (store, broker) = (Proxy::to(&site.store), Proxy::to(&site.broker));
    [&store, &broker].iter().for_each(|proxy| proxy.refuse(true));
    let line = format!("relay --until-idle --store {} --broker {}", store.url(), broker.url());
    let relay = site.start(&line);
    for proxy in [&store, &broker] {
        eventually("it tries twice", LIMIT, async || proxy.accepted() > 1).await;
        proxy.refuse(false);
    }
    let log = relay.end().await.fails(0, "waiting for the store").fails(0, "waiting out an outage").log;
    assert!(!log.contains("ERROR"), "a client's own log is shown: {log}");
    assert_eq!(site.ids("--state confirmed").await, ["a"]);
}
