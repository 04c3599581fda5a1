//! JetStream's JSON requests and replies.
//!
//! They go through [`Connection`], not the client's `jetstream` module, which takes a lost connection, a denied
//! subject and a stream without a leader for a time-out or a missing stream.

use ackord_core::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::connection::{Connection, Reply, Request};

pub(crate) const CONSUMER_NOT_FOUND: u32 = 10014;
pub(crate) const MESSAGE_NOT_FOUND: u32 = 10037;
pub(crate) const STREAM_NOT_FOUND: u32 = 10059;
/// Faults of the set-up that come with a status of 500: a stream's settings are invalid, or it asks a lone server for
/// replicas. "Not enabled for account" is not here, because a server that is shutting down may say that too.
const MISCONFIGURED: [u32; 2] = [10052, 10074];
/// Passing states that come with a status of 400: too few servers are up, or another process was first to make the
/// stream or to consume it.
const PASSING: [u32; 4] = [10005, 10058, 10099, 10100];

/// JetStream's "no".
#[derive(Debug, Deserialize)]
pub(crate) struct Refusal {
    code: u16,
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl From<Refusal> for Error {
    fn from(Refusal { code, err_code, description }: Refusal) -> Self {
        let reason = format!("JetStream refused: {description} (error {err_code})");
        let lasting = MISCONFIGURED.contains(&err_code) || (code == 400 && !PASSING.contains(&err_code));
        if lasting { Self::config(reason) } else { Self::unavailable(reason) }
    }
}

/// The answer to a publish that a stream has stored.
#[derive(Deserialize)]
pub(crate) struct Stored {
    #[serde(rename = "seq")]
    _sequence: u64,
}

pub(crate) fn request(operation: &str, body: &Json) -> Request {
    Request::new(format!("$JS.API.{operation}"), body.to_string())
}

fn answer<T: DeserializeOwned>(reply: Reply) -> Result<Result<T, Refusal>, Error> {
    #[derive(Deserialize)]
    struct Status {
        error: Option<Refusal>,
    }
    let payload = reply?;
    let read = serde_json::from_slice(&payload).and_then(|Status { error }| match error {
        Some(refusal) => Ok(Err(refusal)),
        None => serde_json::from_slice(&payload).map(Ok),
    });
    read.map_err(|error| Error::unavailable("something other than JetStream answered").because(error))
}

pub(crate) fn read<T: DeserializeOwned>(reply: Reply) -> Result<T, Error> {
    Ok(answer(reply)??)
}

impl Connection {
    pub async fn call<T: DeserializeOwned>(&self, operation: &str, body: &Json) -> Result<T, Error> {
        read(self.request(request(operation, body)).await)
    }

    /// Like `call`, but the refusal with the code `absent` is `None`.
    pub async fn find<T: DeserializeOwned>(
        &self,
        operation: &str,
        body: &Json,
        absent: u32,
    ) -> Result<Option<T>, Error> {
        match answer(self.request(request(operation, body)).await)? {
            Ok(found) => Ok(Some(found)),
            Err(refusal) if refusal.err_code == absent => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }
}
