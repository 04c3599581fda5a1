//! Queues as streams, and bindings as the subjects of one more stream.

use std::collections::BTreeMap;

use ackord_core::Error;
use ackord_core::broker::{Binding, Overflow, Place, Topology};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use crate::api::{self, STREAM_NOT_FOUND, Stored};
use crate::connection::{Connection, Request};
use crate::names;

/// No queue's name escapes to either of these.
const BINDINGS_STREAM: &str = "ackord~bindings";
const BINDINGS_SUBJECT: &str = "$ACKORD.bindings";
const MAX_STREAM_NAME: usize = 255;

#[derive(Deserialize)]
pub(crate) struct Stream {
    pub name: String,
    retention: String,
}

impl Stream {
    /// Whether it forgets each message that is acked, and so allows only one consumer.
    pub fn is_work_queue(&self) -> bool {
        self.retention == "workqueue"
    }
}

#[derive(Deserialize)]
struct Info {
    config: Stream,
    state: Contents,
}

#[derive(Deserialize)]
struct Contents {
    #[serde(default)]
    subjects: BTreeMap<String, IgnoredAny>,
}

/// Finds the queue's stream, and makes what is missing if the queue asks for that.
pub(crate) async fn declare(connection: &Connection, queue: &Topology, replicas: Option<u8>) -> Result<Stream, Error> {
    let name = names::word(&queue.name);
    if name.len() > MAX_STREAM_NAME {
        return Err(Error::config(format!("the stream's name {name} is over NATS's limit of {MAX_STREAM_NAME} bytes")));
    }
    if !queue.declare {
        let found = info(connection, &name, &json!({})).await?.map(|info| info.config);
        return found.ok_or_else(|| Error::config(format!("the queue {:?} has no stream named {name}", queue.name)));
    }
    let max_length = match queue.max_length {
        None => -1,
        Some((length @ 1.., Overflow::Reject)) => i64::try_from(length).unwrap_or(i64::MAX),
        Some(_) => {
            return Err(Error::config(format!(
                "the queue {:?} needs a length of at least 1 that rejects on overflow: \
                 NATS would drop its oldest messages with no trace",
                queue.name
            )));
        }
    };
    let replicas = replicas.unwrap_or(if connection.client.server_info().cluster.is_some() { 3 } else { 1 });
    let settings = json!({
        "name": name, "subjects": [names::subject(&queue.name)], "storage": "file", "num_replicas": replicas,
        "retention": "workqueue", "discard": "new", "max_msgs": max_length,
    });
    let stream = ensure(connection, &name, &settings).await?;
    if !queue.bindings.is_empty() {
        bind(connection, queue, replicas).await?;
    }
    Ok(stream)
}

async fn bind(connection: &Connection, queue: &Topology, replicas: u8) -> Result<(), Error> {
    let settings = json!({
        "name": BINDINGS_STREAM, "subjects": [format!("{BINDINGS_SUBJECT}.*.*.*")], "storage": "file",
        "num_replicas": replicas, "max_msgs_per_subject": 1,
    });
    ensure(connection, BINDINGS_STREAM, &settings).await?;
    let requests = queue.bindings.iter().map(|Binding { exchange, pattern }| {
        let words = [exchange, &queue.name, pattern].map(|text| names::word(text));
        Request::new(format!("{BINDINGS_SUBJECT}.{}", words.join(".")), "")
    });
    let replies = connection.requests(requests.collect()).await;
    replies.into_iter().try_for_each(|reply| api::read::<Stored>(reply).map(drop))
}

/// An exchange's bindings as they are now, each with the subject of its queue.
pub(crate) async fn bindings(connection: &Connection, exchange: &str) -> Result<Vec<(Binding, String)>, Error> {
    let prefix = format!("{BINDINGS_SUBJECT}.{}.", names::word(exchange));
    let found = info(connection, BINDINGS_STREAM, &json!({ "subjects_filter": format!("{prefix}*.*") })).await?;
    let subjects = found.into_iter().flat_map(|info| info.state.subjects.into_keys());
    let bindings = subjects.filter_map(|subject| {
        let (queue, pattern) = subject.strip_prefix(&prefix)?.split_once('.')?;
        Some((
            Binding { exchange: exchange.into(), pattern: names::text(pattern) },
            names::subject(&names::text(queue)),
        ))
    });
    Ok(bindings.collect())
}

/// An exchange is only its bindings, so one that has none does not exist.
pub(crate) async fn exists(connection: &Connection, place: &Place) -> Result<bool, Error> {
    Ok(match place {
        Place::Queue(name) => info(connection, &names::word(name), &json!({})).await?.is_some(),
        Place::Exchange(name) => !bindings(connection, name).await?.is_empty(),
    })
}

async fn info(connection: &Connection, name: &str, options: &Json) -> Result<Option<Info>, Error> {
    connection.find(&format!("STREAM.INFO.{name}"), options, STREAM_NOT_FOUND).await
}

async fn ensure(connection: &Connection, name: &str, settings: &Json) -> Result<Stream, Error> {
    let info = match info(connection, name, &json!({})).await? {
        Some(info) => info,
        None => connection.call(&format!("STREAM.CREATE.{name}"), settings).await?,
    };
    Ok(info.config)
}
