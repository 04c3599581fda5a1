use crate::support::*;
use serde_json::json;

const TWO: &str = "{\"id\": \"a\", \"topic\": \"t\", \"body\": \"é☃\"}\n{\"id\": \"b\", \"topic\": \"t\", \"body_base64\": \"/w==\"}\n";

#[tokio::test]
async fn send_stores_every_option_and_needs_no_broker() {
    let mut site = Site::new();
    site.broker.clear();
    let options = "--exchange orders --id a --key k --header x=1=2 --header y= --expect billing --delay 1h --ttl 90s \
                   --content-type text/plain --correlation-id c --broadcast";
    assert_eq!(site.ok(&format!("send {options} order.placed -5")).await, "a\n");
    let expected = json!({
        "id": "a", "topic": "order.placed", "exchange": "orders", "key": "k", "body": "-5", "expect": ["billing"],
        "headers": {"x": "1=2", "y": ""}, "delay_ms": 3_600_000, "ttl_ms": 90_000, "content_type": "text/plain",
        "correlation_id": "c", "broadcast": true,
    });
    assert_eq!(site.json("show --json a").await[0]["message"], expected);
}

#[tokio::test]
async fn a_body_that_is_left_out_is_read_from_stdin() {
    let site = Site::new();
    let id = site.feed("send t", b"\xff\0\n").await.ok();
    assert_eq!(site.json(&format!("show --json {}", id.trim())).await[0]["message"]["body_base64"], "/wAK");
    site.feed("send t", vec![b'x'; (16 << 20) + 1]).await.fails(1, "over the limit");
}

#[tokio::test]
async fn a_repeat_does_nothing_and_a_different_message_is_refused() {
    let site = Site::new();
    site.ok("send --id a t one").await;
    assert_eq!(site.ok("send --id a t one").await, "a\n");
    site.run("send --id a t two").await.fails(1, "different message");
    assert_eq!(site.ids("").await, ["a"]);
}

#[tokio::test]
async fn a_file_with_a_bad_line_enqueues_nothing_and_names_the_line() {
    let site = Site::new();
    site.ok("send --id held t one").await;
    let long = json!({"topic": "t", "body": "", "key": "k".repeat(256)}).to_string();
    for (line, cause) in [
        (&*long, "the key takes 256 bytes"),
        (r#"{"topic": "t", "body": "cut"#, "one whole JSON object"),
        (r#"[{"topic": "t", "body": ""}]"#, "one whole JSON object"),
        (r#"{"topic": "t", "body": {"order": 17}}"#, r#"the field "body""#),
        (r#"{"topic": "t", "body": "", "priority": 256}"#, r#"the field "priority""#),
        (r#"{"topic": "t", "body": "", "kee": "k"}"#, r#"no field "kee""#),
        (r#"{"topic": "t", "body_base64": "!"}"#, "body_base64"),
        (r#"{"topic": "t"}"#, "exactly one of"),
        (r#"{"body": ""}"#, "missing field `topic`"),
        (r#"{"id": "a", "topic": "t", "body": "other"}"#, "on line 1 too"),
        (r#"{"id": "held", "topic": "t", "body": "other"}"#, "already holds a different message"),
    ] {
        let ended = site.feed("send --file -", format!("{TWO}\n{line}\n")).await;
        assert_eq!(ended.fails(1, "line 4: ").fails(1, cause).out, "");
    }
    assert_eq!(site.ids("").await, ["held"]);
}

#[tokio::test]
async fn files_are_read_as_editors_save_them() {
    let site = Site::new();
    let windows = format!("\u{feff}\r\n{}  \r\n", TWO.replace('\n', "\r\n"));
    let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    // A file that was read in any other way would conflict with the first.
    for bytes in [TWO.trim_end().as_bytes(), windows.as_bytes(), &little, &big] {
        std::fs::write(site.path("in.jsonl"), bytes).unwrap();
        assert_eq!(site.ok("send --file in.jsonl").await, "a\nb\n");
    }
    assert_eq!(site.json("show --json a").await[0]["message"]["body"], "é☃");
    for bytes in [&little[2..], b"{\"topic\": \"t\", \"body\": \"caf\xe9\"}"] {
        site.feed("send --file -", bytes).await.fails(1, "line 1: ").fails(1, "save the file as UTF-8");
    }
    site.run("send --file missing.jsonl").await.fails(1, "cannot open \"missing.jsonl\"");
    site.run("send --file .").await.fails(1, "cannot be read");
}
