//! Reads a request as messages: one object, an array of them, or JSON Lines.

use super::refusal::Refusal;
use ackord::Message;
use ackord::core::message::{TRACE_HEADERS, check_name};
use ackord::line::{Line, misfit};
use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::{fmt, io::Read};

/// The most messages in one request, and so in one transaction.
const MAX_MESSAGES: usize = 10_000;
/// What W3C Trace Context asks a service to pass on.
const MAX_TRACE: usize = 512;
/// How much of a malformed request is read again to find the field at fault. Parsed, it takes far more memory.
const MAX_EXPLAINED: usize = 1 << 20;

pub fn read(headers: &HeaderMap, body: &[u8]) -> Result<Vec<Message>, Refusal> {
    let key = idempotency_key(headers)?;
    let lines = parse(body)?;
    if let (Some(key), [only]) = (key, &lines[..])
        && only.id().is_some_and(|id| id != key)
    {
        return Err(Refusal::bad("the message's id and the Idempotency-Key differ; give one of them"));
    }
    let trace: Vec<_> = TRACE_HEADERS
        .into_iter()
        .map_while(|name| Some((name, headers.get(name)?.to_str().ok().filter(|text| text.len() <= MAX_TRACE)?)))
        .collect();
    let complete = |(index, line): (usize, Line)| {
        let has_id = line.id().is_some();
        let mut message = line.into_message().map_err(|why| Refusal::bad(format!("message {}: {why}", index + 1)))?;
        if let Some(key) = key.filter(|_| !has_id) {
            message.id = derive_id(key, index);
        }
        if !message.headers.contains_key(TRACE_HEADERS[0]) {
            message.headers.extend(trace.iter().map(|&(name, value)| (name.into(), value.into())));
        }
        Ok(message)
    };
    lines.into_iter().enumerate().map(complete).collect()
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let mut values = headers.get_all("idempotency-key").iter();
    let Some(value) = values.next() else { return Ok(None) };
    let key = str::from_utf8(value.as_bytes()).ok().filter(|_| values.next().is_none());
    let key = key.ok_or_else(|| Refusal::bad("give one Idempotency-Key, in UTF-8"))?;
    check_name("Idempotency-Key", key).map_err(|invalid| Refusal::bad(invalid.to_string()))?;
    Ok(Some(key))
}

/// The first message takes the key itself, so that reusing a key conflicts whatever the sizes of the two requests.
/// The others take its digest, which fits any key's length and meets no id that a sender would choose.
fn derive_id(key: &str, index: usize) -> String {
    match index {
        0 => key.into(),
        _ => format!("{}-{}", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(key)[..24]), index + 1),
    }
}

fn parse(body: &[u8]) -> Result<Vec<Line>, Refusal> {
    let mut text = String::with_capacity(body.len());
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(body);
    decoder.read_to_string(&mut text).map_err(|_| Refusal::bad("the request is not UTF-8; send it uncompressed"))?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let lines = match text.trim_start().chars().next() {
        None => return Err(Refusal::bad("the request is empty; send a message, an array of them, or JSON Lines")),
        Some('[') => json.deserialize_seq(Array).and_then(|lines| json.end().map(|()| lines)),
        Some(_) => json.into_iter().take(MAX_MESSAGES + 1).collect(),
    };
    match lines.map_err(|error| Refusal::bad(explain(&text, &error)))? {
        lines if lines.len() > MAX_MESSAGES => {
            Err(Refusal::too_large(format!("the request is over the limit of {MAX_MESSAGES} messages")))
        }
        lines => Ok(lines),
    }
}

/// Says why `text` is not messages. The parser's own words give a place, but neither the field nor the cure.
fn explain(text: &str, error: &serde_json::Error) -> String {
    let start = &text[..text.floor_char_boundary(MAX_EXPLAINED)];
    let values = serde_json::Deserializer::from_str(start).into_iter().map_while(Result::ok);
    let messages = values.flat_map(|value| if let Value::Array(items) = value { items } else { vec![value] });
    let first_bad = messages.zip(1..).find(|(message, _)| Line::deserialize(message).is_err());
    first_bad
        .and_then(|(message, number)| Some(format!("message {number}: {}", misfit(&message.to_string())?)))
        .unwrap_or_else(|| {
            format!(r#"{error}; a message is a JSON object such as {{"topic": "NAME", "body": "TEXT"}}"#)
        })
}

/// Keeps one more than the limit at most: parsed, a tiny message takes far more memory than its text.
struct Array;

impl<'de> Visitor<'de> for Array {
    type Value = Vec<Line>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<Line>, A::Error> {
        let mut lines = Vec::new();
        while let Some(line) = array.next_element()? {
            if lines.len() <= MAX_MESSAGES {
                lines.push(line);
            }
        }
        Ok(lines)
    }
}
