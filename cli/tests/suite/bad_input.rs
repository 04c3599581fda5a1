use crate::support::*;
use ackord_testkit::nats_url;

#[tokio::test]
async fn a_wrong_call_exits_with_2_and_touches_nothing() {
    let site = Site::new();
    for (line, cause) in [
        ("sned t", "'send'"),
        ("send", "<TOPIC>"),
        ("send --header x t", "`=`"),
        ("send --delay soon t", "--delay"),
        ("send --file - t", "cannot be used with"),
        ("relay --broker=", "ACKORD_BROKER"),
        ("relay --broker local://", "no other process"),
        ("relay --max-attempts 0", "--max-attempts"),
        ("receive q --bind orders", "`:`"),
        ("receive q --id-from body", "header:NAME"),
        ("receive q --existing --bind x:y", "cannot be used with"),
        ("list --state lost", "pending, confirmed"),
        ("replay", "--all"),
        ("replay --all --rate 0", "--rate"),
        ("discard --all a", "cannot be used with"),
    ] {
        assert_eq!(site.run(line).await.fails(2, cause).out, "");
    }
    assert!(!site.path("store.db").exists());
}

#[tokio::test]
async fn bad_input_exits_with_1_and_names_the_cause() {
    let site = Site::new();
    let (long, notes) = ("x".repeat(256), "These are not the tables you are looking for.\n".repeat(20));
    std::fs::write(site.path("notes.txt"), &notes).unwrap();
    for (line, cause) in [
        (&*format!("send --id {long} t"), "the id takes 256 bytes"),
        (&format!("send {long}"), "the topic takes 256 bytes"),
        (&format!("send --header {long}=1 t"), "the header name takes 256 bytes"),
        (&format!("receive {long}"), "the queue name takes 256 bytes"),
        ("send --expect a,b t", "consumer name"),
        ("send --delay 11years t", "ten years"),
        ("relay --lease 0s", "lease"),
        ("receive QUEUE --existing", "NOT_FOUND"),
        ("status --store ackord.db", "must start with sqlite://"),
        ("status --store sqlite://notes.txt", "not a database"),
        ("relay --store sqlite://notes.txt", "not a database"),
        ("send t --store sqlite://nowhere/a.db", "the folder"),
        ("relay --broker kafka://127.0.0.1", "must start with amqp://"),
        ("relay --broker amqp://127.0.0.1:port", "port"),
        ("migrate --print --store redis://127.0.0.1", "have a schema"),
        ("run --config missing.toml", "cannot read missing.toml"),
    ] {
        assert_eq!(site.run(line).await.fails(1, cause).out, "");
    }
    assert_eq!(site.ok("list").await, "");
    assert_eq!(std::fs::read_to_string(site.path("notes.txt")).unwrap(), notes);
}

#[tokio::test]
async fn a_broker_that_refuses_ends_the_command_and_costs_no_attempt() {
    let site = Site::new();
    site.ok("send --id a QUEUE body").await;
    let refuses = async |url: String, cause: &str| {
        let (relay, receive) = (format!("relay --broker {url}"), format!("receive QUEUE --broker {url}"));
        let consumer = Site::new();
        let ended: [Ended; 2] = tokio::join!(site.run(&relay), consumer.run(&receive)).into();
        for ended in ended {
            assert!(!ended.fails(1, cause).log.contains("s3cret"));
        }
    };
    let (password, vhost) = (with_password(&site.broker, "s3cret"), site.broker.replace("%2f", "nowhere"));
    let on_amqprs = |url: &str| url.replacen("amqp", "amqp+amqprs", 1);
    tokio::join!(
        refuses(on_amqprs(&password), "ACCESS_REFUSED"),
        refuses(on_amqprs(&vhost), "nowhere"),
        refuses(password.clone(), "ACCESS_REFUSED"),
        refuses(vhost.clone(), "nowhere"),
        refuses(with_password(&nats_url(), "s3cret"), "refused the login"),
    );
    assert_eq!(site.ok("list").await, "a  pending  0\n");
}
