//! Routes messages to their queues' streams, and gathers the outcomes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ackord_core::broker::{Link, Outcome, Publisher};
use ackord_core::{Error, Message, async_trait};
use serde::Deserialize;
use serde_json::json;

use crate::api::{self, Stored};
use crate::connection::{Connection, same_error};
use crate::{names, topology, wire};

const MAX_REMEMBERED_SUBJECTS: usize = 10_000;

pub(crate) struct NatsPublisher {
    connection: Connection,
    /// Subjects that a stream was seen to take.
    taken: Mutex<HashSet<String>>,
}

/// The subjects that a message should go to.
type Route = Result<BTreeSet<String>, Error>;

impl NatsPublisher {
    pub fn new(connection: Connection) -> Self {
        Self { connection, taken: Mutex::default() }
    }

    fn taken(&self) -> MutexGuard<'_, HashSet<String>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Bindings are read for each call, so a queue misses nothing that is published after it was bound.
    async fn routes(&self, messages: &[&Message]) -> Vec<Route> {
        let mut exchanges = HashMap::new();
        for exchange in messages.iter().filter_map(|message| message.exchange.as_deref()) {
            if !exchanges.contains_key(exchange) {
                exchanges.insert(exchange, topology::bindings(&self.connection, exchange).await);
            }
        }
        let route = |message: &&Message| match message.exchange.as_deref().and_then(|name| exchanges.get(name)) {
            None => Ok([names::subject(&message.topic)].into()),
            Some(Ok(bindings)) => {
                let matching = bindings.iter().filter(|(binding, _)| binding.matches(&message.topic));
                Ok(matching.map(|(_, subject)| subject.clone()).collect())
            }
            Some(Err(error)) => Err(same_error(error)),
        };
        messages.iter().map(route).collect()
    }

    /// Asks whether a stream takes each subject that is not known to have one.
    ///
    /// Publishing cannot tell: a stream with no leader also has no responder, and any plain subscriber counts as one.
    async fn look_up(&self, routes: &[Route]) -> HashMap<String, Result<bool, Error>> {
        #[derive(Deserialize)]
        struct Streams {
            total: usize,
        }
        let subjects: HashSet<_> = routes.iter().flatten().flatten().collect();
        let unknown: Vec<_> = subjects.into_iter().filter(|subject| !self.taken().contains(*subject)).collect();
        let requests = unknown.iter().map(|subject| api::request("STREAM.NAMES", &json!({ "subject": subject })));
        let replies = self.connection.requests(requests.collect()).await;
        let found = replies.into_iter().map(|reply| api::read(reply).map(|Streams { total }| total > 0));
        let found: HashMap<_, _> = unknown.into_iter().cloned().zip(found).collect();

        let mut taken = self.taken();
        if taken.len() > MAX_REMEMBERED_SUBJECTS {
            taken.clear();
        }
        taken.extend(found.iter().filter(|(_, found)| matches!(found, Ok(true))).map(|(subject, _)| subject.clone()));
        found
    }
}

/// Leaves out the subjects of queues that do not exist.
fn existing(route: Route, found: &HashMap<String, Result<bool, Error>>) -> Result<Vec<String>, Error> {
    let subjects = route?.into_iter().filter_map(|subject| match found.get(&subject) {
        None | Some(Ok(true)) => Some(Ok(subject)),
        Some(Ok(false)) => None,
        Some(Err(error)) => Some(Err(same_error(error))),
    });
    subjects.collect()
}

fn unrouted(message: &Message) -> Outcome {
    let topic = &message.topic;
    match &message.exchange {
        _ if message.broadcast => Outcome::Confirmed,
        Some(exchange) => Outcome::Refused(format!("no queue is bound to the exchange {exchange:?} for {topic:?}")),
        None => Outcome::Refused(format!("no stream takes the subject {}", names::subject(topic))),
    }
}

fn failed(error: &Error) -> Outcome {
    if error.is_outage() { Outcome::Unknown(error.to_string()) } else { Outcome::Refused(error.to_string()) }
}

#[async_trait]
impl Publisher for NatsPublisher {
    async fn publish(&self, messages: &[&Message]) -> Vec<Outcome> {
        if let Some(reason) = self.connection.closed() {
            return vec![Outcome::Unknown(reason); messages.len()];
        }
        let routes = self.routes(messages).await;
        let found = self.look_up(&routes).await;

        let mut outcomes = vec![Outcome::Confirmed; messages.len()];
        let (mut requests, mut copies) = (Vec::new(), Vec::new());
        for (index, (message, route)) in messages.iter().zip(routes).enumerate() {
            match existing(route, &found) {
                Err(error) => outcomes[index] = failed(&error),
                Ok(subjects) if subjects.is_empty() => outcomes[index] = unrouted(message),
                Ok(subjects) => {
                    for subject in subjects {
                        let request = wire::encode(message, subject);
                        copies.push((index, request.subject.clone()));
                        requests.push(request);
                    }
                }
            }
        }

        for ((index, subject), reply) in copies.into_iter().zip(self.connection.requests(requests).await) {
            if let Err(error) = api::read::<Stored>(reply) {
                // The stream may have been deleted. The next try asks.
                self.taken().remove(subject.as_str());
                // An outage of one queue outweighs a refusal by another: the message must not die before it is over.
                if !matches!(outcomes[index], Outcome::Unknown(_)) {
                    outcomes[index] = failed(&error);
                }
            }
        }
        outcomes
    }

    fn link(&self) -> Link {
        self.connection.closed().map_or(Link::Open, Link::Closed)
    }
}
