//! `POST /v1/messages`.

use super::{batch, commit::Committer, refusal::Refusal};
use ackord::{Message, Store};
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::{Json, http::StatusCode, middleware::Next, response::Response};
use futures::StreamExt;
use serde::Serialize;
use std::{sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// The largest request, which has room for the largest body in base64.
const MAX_REQUEST: usize = 32 << 20;
/// The bytes of all the requests that are in memory at once.
const BUDGET: usize = 4 * MAX_REQUEST;
/// Up to this size, a request is parsed in place and shares a commit. A larger one would hold the others up.
const SMALL: usize = 32 << 10;
const READ_TIME: Duration = Duration::from_secs(30);
const COMMIT_TIME: Duration = Duration::from_secs(60);

pub struct Intake {
    store: Arc<dyn Store>,
    committer: Committer,
    budget: Arc<Semaphore>,
}

#[derive(Serialize)]
pub struct Accepted {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    ids: Vec<String>,
}

impl Intake {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { committer: Committer::new(store.clone()), store, budget: Arc::new(Semaphore::new(BUDGET)) }
    }

    /// Bytes count against the budget as they arrive, so a client cannot hold room by announcing a size.
    async fn read(&self, body: Body) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
        let too_large = || Refusal::too_large(format!("the request is over the limit of {MAX_REQUEST} bytes"));
        let reserve = |bytes: usize| {
            self.budget.clone().try_acquire_many_owned(bytes as u32).map_err(|_| {
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "too many large requests at once; nothing was stored")
            })
        };
        if body.size_hint().lower() > MAX_REQUEST as u64 {
            return Err(too_large());
        }
        let (mut bytes, mut room, mut chunks) = (Vec::new(), reserve(0)?, body.into_data_stream());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Refusal::bad("the request broke off"))?;
            if bytes.len() + chunk.len() > MAX_REQUEST {
                return Err(too_large());
            }
            room.merge(reserve(chunk.len())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, room))
    }

    async fn commit(&self, messages: Vec<Message>, is_small: bool) -> Result<(), Refusal> {
        if is_small { self.committer.submit(messages).await } else { Ok(self.store.submit(&messages).await?) }
    }
}

pub async fn accept(State(intake): State<Arc<Intake>>, request: Request) -> Result<Json<Accepted>, Refusal> {
    let (head, body) = request.into_parts();
    let slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {READ_TIME:?}"));
    let (bytes, room) = timeout(READ_TIME, intake.read(body)).await.map_err(slow)??;
    let is_small = bytes.len() <= SMALL;
    // The room goes with the bytes, since a blocking task outlives a client that hangs up.
    let parse = move || batch::read(&head.headers, &bytes).map(|messages| (messages, room));
    let (messages, _room) = match is_small {
        true => parse()?,
        false => tokio::task::spawn_blocking(parse).await.map_err(|_| Refusal::unconfirmed())??,
    };
    let ids: Vec<_> = messages.iter().map(|message| message.id.clone()).collect();
    timeout(COMMIT_TIME, intake.commit(messages, is_small)).await.map_err(|_| Refusal::unconfirmed())??;
    metrics::counter!("ackord_posted_messages_total").increment(ids.len() as u64);
    Ok(Json(Accepted { id: ids.first().filter(|_| ids.len() == 1).cloned(), ids }))
}

pub async fn measure(request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = next.run(request).await;
    metrics::counter!("ackord_posts_total", "status" => response.status().as_str().to_owned()).increment(1);
    metrics::histogram!("ackord_post_seconds").record(began.elapsed());
    response
}
