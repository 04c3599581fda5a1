//! The line format: one message as one JSON object, as the command line and the service read and write it.
//!
//! ```
//! let messages = ackord::line::read(&br#"{"topic": "dispatch", "body": "hello", "key": "order-17"}"#[..])?;
//! assert_eq!(messages[0].key.as_deref(), Some("order-17"));
//! # Ok::<(), ackord::line::LineError>(())
//! ```

use crate::{Headers, Message};
use ackord_core::message::{MAX_BODY, Properties};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

/// The longest line: the largest body with every byte escaped, and room for the rest.
pub const MAX_LINE: usize = 6 * MAX_BODY + (1 << 20);
/// A reason may quote the input, which is cut here.
const MAX_REASON: usize = 400;
const NOT_UTF8: &str = "it is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte-order mark";

/// One message in the line format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(expecting = "a JSON object with a topic and a body")]
pub struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    topic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Headers>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    broadcast: Option<bool>,
    #[serde(flatten)]
    properties: Properties,
    #[serde(flatten, skip_serializing)]
    unknown: BTreeMap<String, IgnoredAny>,
}

/// A line that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {reason}")]
#[non_exhaustive]
pub struct LineError {
    /// Its number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub reason: String,
}

impl LineError {
    fn new(line: usize, mut reason: String) -> Self {
        if reason.len() > MAX_REASON {
            reason.replace_range(reason.floor_char_boundary(MAX_REASON).., "…");
        }
        Self { line, reason }
    }
}

impl Line {
    /// Whether the line gives its own id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The valid message that the line describes, or what is wrong with it.
    pub fn into_message(self) -> Result<Message, String> {
        if let Some(field) = self.unknown.keys().next() {
            return Err(format!("there is no field {field:?}"));
        }
        let body = match (self.body, self.body_base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(text)) => BASE64_STANDARD.decode(text).map_err(|error| format!("body_base64: {error}"))?,
            _ => return Err("give exactly one of \"body\" and \"body_base64\"".into()),
        };
        let mut message = match self.id {
            Some(id) => Message::with_id(id, self.topic, body),
            None => Message::new(self.topic, body),
        };
        // AMQP's default exchange is named by the empty string.
        message.exchange = self.exchange.filter(|exchange| !exchange.is_empty());
        message.key = self.key;
        message.headers = self.headers.unwrap_or_default();
        message.expect = self.expect.unwrap_or_default();
        message.delay = self.delay_ms.map(Duration::from_millis);
        message.broadcast = self.broadcast.unwrap_or_default();
        message.properties = self.properties;
        message.validate().map_err(|invalid| invalid.to_string())?;
        Ok(message)
    }
}

impl From<Message> for Line {
    fn from(message: Message) -> Self {
        let text = str::from_utf8(&message.body).ok();
        Self {
            body: text.map(Into::into),
            body_base64: text.is_none().then(|| BASE64_STANDARD.encode(&message.body)),
            id: Some(message.id),
            topic: message.topic,
            exchange: message.exchange,
            key: message.key,
            headers: (!message.headers.is_empty()).then_some(message.headers),
            expect: (!message.expect.is_empty()).then_some(message.expect),
            delay_ms: message.delay.and_then(|delay| delay.as_millis().try_into().ok()),
            broadcast: message.broadcast.then_some(true),
            properties: message.properties,
            unknown: BTreeMap::new(),
        }
    }
}

/// Reads every line as a valid message, or stops at the first that is not one.
pub fn read(input: impl Read) -> Result<Vec<Message>, LineError> {
    messages(input).map(|line| line.map(|(_, message)| message)).collect()
}

/// The valid message on each of the [`lines`] of `input`, with the line's number.
pub fn messages(input: impl Read) -> impl Iterator<Item = Result<(usize, Message), LineError>> {
    lines(input).map(|line| {
        let (line, text) = line?;
        Ok((line, text.into_message().map_err(|reason| LineError::new(line, reason))?))
    })
}

/// The lines of `input` with their numbers, up to the first that is malformed. The input is UTF-8, or what its
/// byte-order mark says. Blank lines are skipped.
pub fn lines(input: impl Read) -> impl Iterator<Item = Result<(usize, Line), LineError>> {
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut input = Some(BufReader::with_capacity(1 << 16, decoded));
    let (mut bytes, mut line) = (Vec::new(), 0);
    std::iter::from_fn(move || {
        let parsed = loop {
            bytes.clear();
            line += 1;
            match input.as_mut()?.take(MAX_LINE as u64 + 1).read_until(b'\n', &mut bytes) {
                Ok(0) => return None,
                Ok(length) if length > MAX_LINE => break Err(format!("it is over the limit of {MAX_LINE} bytes")),
                Ok(_) => match str::from_utf8(&bytes).map(str::trim_end) {
                    Ok("") => {}
                    Ok(text) => break serde_json::from_str(text).map_err(|error| explain(text, &error)),
                    Err(_) => break Err(NOT_UTF8.into()),
                },
                Err(error) => break Err(format!("it cannot be read: {error}")),
            }
        };
        input.take_if(|_| parsed.is_err());
        Some(parsed.map(|parsed| (line, parsed)).map_err(|reason| LineError::new(line, reason)))
    })
}

/// Says why `text` is not a line. The parser's own words give a column, but neither the field nor the cure.
fn explain(text: &str, error: &serde_json::Error) -> String {
    if text.contains('\0') {
        return format!("it has a NUL byte, so {NOT_UTF8}");
    }
    misfit(text).unwrap_or_else(|| {
        let reason = error.to_string().replace(" at line 1 ", " at ");
        format!("{reason}; each line must be one whole JSON object, with a topic and a body")
    })
}

/// If `text` is a JSON object with a value that does not suit its field, names the field and says why.
pub fn misfit(text: &str) -> Option<String> {
    let fields: BTreeMap<String, serde_json::Value> = serde_json::from_str(text).ok()?;
    fields.into_iter().find_map(|(name, value)| {
        let mut alone = serde_json::json!({ "topic": "" });
        alone[&name] = value;
        let error = Line::deserialize(alone).err()?;
        let cure = if name == "body" { r#"; a JSON body goes as text, as in "body": "{\"a\": 1}""# } else { "" };
        Some(format!("the field {name:?}: {error}{cure}"))
    })
}
