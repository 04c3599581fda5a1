//! One connection: its health, and pipelined requests with a deadline.

use std::collections::HashMap;
use std::time::Duration;

use ackord_core::{Bytes, Error};
use async_nats::client::traits::Publisher as _;
use async_nats::connection::State;
use async_nats::message::OutboundMessage;
use async_nats::{Client, Event, HeaderMap, PublishErrorKind, ServerError, StatusCode, Subject, Subscriber};
use futures::StreamExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// How long the server may make no progress at all.
const DEADLINE: Duration = Duration::from_secs(10);
const LOST: &str = "the connection to NATS was lost";

/// What the client's events have said so far.
#[derive(Clone, Default)]
pub(crate) struct Health(watch::Sender<Condition>);

#[derive(Default)]
struct Condition {
    closed: Option<String>,
    /// When each subject was last denied to this user. The server says so in an error, and answers nothing else.
    denied: HashMap<String, Instant>,
}

impl Health {
    pub fn hear(&self, event: Event) {
        match event {
            Event::Disconnected | Event::Closed => self.close(LOST),
            Event::ServerError(ServerError::Other(text)) if text.starts_with("Permissions Violation") => {
                if let Some(subject) = text.split('"').nth(1) {
                    self.0.send_modify(|Condition { denied, .. }| {
                        denied.retain(|_, at| at.elapsed() < DEADLINE);
                        denied.insert(subject.into(), Instant::now());
                    });
                }
            }
            Event::ServerError(error) => self.close(&format!("NATS closed the connection: {error}")),
            _ => {}
        }
    }

    fn close(&self, reason: &str) {
        self.0.send_modify(|condition| _ = condition.closed.get_or_insert_with(|| reason.into()));
    }
}

/// Something to publish.
#[derive(Clone)]
pub(crate) struct Request {
    pub subject: Subject,
    pub headers: Option<HeaderMap>,
    pub payload: Bytes,
}

impl Request {
    pub fn new(subject: impl Into<Subject>, payload: impl Into<Bytes>) -> Self {
        Self { subject: subject.into(), headers: None, payload: payload.into() }
    }
}

/// The answer to a request. [`Error::Config`] means that the same request would be refused again.
pub(crate) type Reply = Result<Bytes, Error>;

pub(crate) struct Connection {
    pub client: Client,
    health: Health,
}

impl Connection {
    pub fn new(client: Client, health: Health) -> Self {
        Self { client, health }
    }

    /// Why the connection will never work again, if so.
    pub fn closed(&self) -> Option<String> {
        // The client drops events when many come at once, but its state is always right.
        let lost = || (self.client.connection_state() != State::Connected).then(|| LOST.into());
        self.health.0.borrow().closed.clone().or_else(lost)
    }

    /// Gives the connection up.
    pub fn fail(&self, reason: &str) -> Error {
        self.health.close(reason);
        Error::unavailable(self.closed().unwrap_or_default())
    }

    /// Resolves when the connection is lost, or one of the subjects is denied.
    pub async fn failure(&self, subjects: &[&str]) -> Error {
        let mut changes = self.health.0.subscribe();
        loop {
            if let Some(error) = self.known_failure(subjects) {
                return error;
            }
            _ = changes.changed().await;
        }
    }

    fn known_failure(&self, subjects: &[&str]) -> Option<Error> {
        self.closed().map(Error::unavailable).or_else(|| subjects.iter().find_map(|subject| self.denial(subject)))
    }

    /// A denial is soon forgotten, since the permission may be granted while the connection lasts.
    fn denial(&self, subject: &str) -> Option<Error> {
        let denied = self.health.0.borrow().denied.get(subject).is_some_and(|at| at.elapsed() < DEADLINE);
        denied.then(|| Error::config(format!("the NATS user has no permission for the subject {subject}")))
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        timeout(DEADLINE, work).await.map_err(|_| self.fail("NATS did not answer in time"))
    }

    pub async fn subscribe(&self, subject: String) -> Result<Subscriber, Error> {
        self.in_time(self.client.subscribe(subject)).await?.map_err(|_| self.fail(LOST))
    }

    /// Queues a request for the socket. Nothing is queued if this is cancelled.
    pub async fn send(&self, request: Request, reply: Option<Subject>) -> Result<(), Error> {
        if let Some(reason) = self.closed() {
            return Err(Error::unavailable(reason));
        }
        let Request { subject, headers, payload } = request;
        let sent = self.in_time(self.client.publish_message(OutboundMessage { subject, reply, payload, headers }));
        sent.await?.map_err(|error| match error.kind() {
            PublishErrorKind::Send => self.fail(LOST),
            _ => Error::config("the message is over the NATS server's max_payload").because(error),
        })
    }

    pub async fn request(&self, request: Request) -> Reply {
        self.requests(vec![request]).await.pop().unwrap_or_else(|| Err(self.fail(LOST)))
    }

    /// Sends all the requests in order, then gathers a reply for each.
    pub async fn requests(&self, requests: Vec<Request>) -> Vec<Reply> {
        let mut replies: Vec<_> = requests.iter().map(|_| None).collect();
        let failure = if requests.is_empty() { None } else { self.exchange(requests, &mut replies).await.err() };
        let unanswered = || Err(failure.as_ref().map_or_else(|| Error::unavailable(LOST), same_error));
        replies.into_iter().map(|reply| reply.unwrap_or_else(unanswered)).collect()
    }

    async fn exchange(&self, requests: Vec<Request>, replies: &mut [Option<Reply>]) -> Result<(), Error> {
        let mut changes = self.health.0.subscribe();
        let inbox = self.client.new_inbox();
        let pattern = format!("{inbox}.*");
        let mut answers = self.subscribe(pattern.clone()).await?;

        let subjects: Vec<_> = requests.iter().map(|request| request.subject.clone()).collect();
        for (index, (request, reply)) in requests.into_iter().zip(replies.iter_mut()).enumerate() {
            *reply = self.send(request, Some(format!("{inbox}.{index}").into())).await.err().map(Err);
        }

        let unanswered = |replies: &[Option<Reply>]| replies.iter().filter(|reply| reply.is_none()).count();
        let mut awaited = unanswered(replies);
        while awaited > 0 {
            tokio::select! {
                biased;
                answer = self.in_time(answers.next()) => {
                    let answer = answer?.ok_or_else(|| self.fail(LOST))?;
                    let index = answer.subject.rsplit('.').next().and_then(|index| index.parse::<usize>().ok());
                    if let Some(reply @ None) = index.and_then(|index| replies.get_mut(index)) {
                        let heard = answer.status != Some(StatusCode::NO_RESPONDERS);
                        *reply = Some(heard.then_some(answer.payload).ok_or_else(|| Error::unavailable(UNHEARD)));
                        awaited -= 1;
                    }
                }
                _ = changes.changed() => {
                    if let Some(error) = self.known_failure(&[&pattern]) {
                        return Err(error);
                    }
                    for (subject, reply) in subjects.iter().zip(replies.iter_mut()) {
                        *reply = reply.take().or_else(|| self.denial(subject).map(Err));
                    }
                    awaited = unanswered(replies);
                }
            }
        }
        Ok(())
    }
}

const UNHEARD: &str = "JetStream did not answer: it is not ready, or the stream or its consumer is gone";

/// A copy of an error, which is not `Clone`.
pub(crate) fn same_error(error: &Error) -> Error {
    if error.is_outage() { Error::unavailable(error.to_string()) } else { Error::config(error.to_string()) }
}
