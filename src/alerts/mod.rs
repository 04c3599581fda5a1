//! Announcing deaths.
//!
//! Each sink has a mailbox of its own, which the step that kills a message writes to. So a death is announced at
//! least once, and a sink that is down delays no message and loses no alert.

#[cfg(feature = "alerts")]
mod elasticsearch;
#[cfg(feature = "alerts")]
mod endpoint;
#[cfg(feature = "alerts")]
mod webhook;

#[cfg(feature = "alerts")]
#[doc(hidden)]
pub use endpoint::{Answer, Endpoint};
#[cfg(feature = "alerts")]
pub use {elasticsearch::Elasticsearch, webhook::Webhook};

use crate::{Failure, Mailbox, Message, async_trait};
use ackord_core::store::Moment;
use ackord_core::{Cause, Timestamp};
use serde::{Deserialize, Serialize};

/// How long an HTTP sink gets for one alert.
#[cfg(feature = "alerts")]
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// One death. It holds no body and no headers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// Names this death. A repeated announcement has the same; a second death of the message has another.
    pub alert_id: String,
    /// Where the message lies.
    pub mailbox: Mailbox,
    /// The message's id.
    pub id: String,
    /// Its topic.
    pub topic: String,
    /// Its key.
    pub key: Option<String>,
    /// How many attempts it had.
    pub attempts: u32,
    /// Why it died.
    pub cause: Option<Cause>,
    /// Its last error.
    pub error: Option<String>,
    /// When its last attempt was claimed, or when it arrived dead.
    pub at: Timestamp,
}

/// A place that hears of deaths. Add one with [`Builder::alert`](crate::Builder::alert).
#[async_trait]
pub trait AlertSink: Send + Sync + 'static {
    /// Announces one death. After any failure it is called again, until it succeeds.
    async fn announce(&self, alert: &Alert) -> Result<(), Failure>;
}

/// What [`Builder::on_dead`](crate::Builder::on_dead) gets.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadMessage {
    /// Where it lies.
    pub mailbox: Mailbox,
    /// The message, whole.
    pub message: Message,
    /// The error that it died of.
    pub error: String,
    /// Its recorded steps, oldest first.
    pub history: Vec<Moment>,
}

/// The sink that is always there.
pub(crate) struct Log;

#[async_trait]
impl AlertSink for Log {
    async fn announce(&self, alert: &Alert) -> Result<(), Failure> {
        tracing::error!(
            target: "ackord::dead",
            // The current span names the alert's own mailbox and id, which would read as the dead message's.
            parent: None,
            mailbox = ?alert.mailbox.to_string(),
            id = ?alert.id,
            topic = ?alert.topic,
            key = alert.key.as_ref().map(tracing::field::debug),
            attempts = alert.attempts,
            error = alert.error.as_ref().map(tracing::field::debug),
            alert_id = alert.alert_id,
            "a message is dead",
        );
        Ok(())
    }
}

/// The sink that looks the message up and hands it to the application.
pub(crate) struct Callback<F> {
    pub store: std::sync::Arc<dyn crate::Store>,
    pub function: F,
}

#[async_trait]
impl<F, Fut> AlertSink for Callback<F>
where
    F: FnOnce(DeadMessage) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send,
{
    async fn announce(&self, alert: &Alert) -> Result<(), Failure> {
        // A message that is gone was discarded, so someone already knows of it.
        let Some(record) = self.store.get(&alert.mailbox, &alert.id).await? else { return Ok(()) };
        let (mailbox, error) = (alert.mailbox.clone(), alert.error.clone().unwrap_or_default());
        self.function.clone()(DeadMessage { mailbox, message: record.message, error, history: record.history }).await
    }
}
