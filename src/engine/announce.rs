//! Makes alerts, and hands them to sinks.

use super::consumer::Consumer;
use super::worker::Desk;
use super::{Engine, sha256_hex};
use crate::alerts::{Alert, AlertSink};
use crate::{Failure, FailureKind, IntoHandler, Json, Mailbox, Message};
use ackord_core::store::Token;
use ackord_core::{Progress, Timestamp};
use std::{sync::Arc, time::Duration};

impl Engine {
    /// An alert for each sink. `token` is the version that died, so announcing one death twice makes the same alerts.
    pub(super) fn alerts(
        &self,
        mailbox: &Mailbox,
        dead: &Message,
        token: Token,
        progress: &Progress,
        at: Timestamp,
    ) -> Vec<(Mailbox, Message)> {
        if matches!(mailbox, Mailbox::Alerts(_)) {
            return Vec::new();
        }
        // A store that is restored from a backup gives old numbers to new messages, so the id counts too.
        let (store, Token { seq, version }) = (self.store.identity(), token);
        let death = format!("{store} {seq} {version} {} {mailbox} {}", progress.attempts, dead.id);
        let alert = Alert {
            alert_id: sha256_hex(&death),
            mailbox: mailbox.clone(),
            id: dead.id.clone(),
            topic: dead.topic.clone(),
            key: dead.key.clone(),
            attempts: progress.attempts,
            cause: progress.detail.cause,
            error: progress.error.clone(),
            at,
        };
        let message = Message::with_id(&alert.alert_id, "ackord.dead", serde_json::to_vec(&alert).unwrap_or_default());
        // The first sink is the log. Others expect the application's messages, whose senders notice a lost receipt.
        let is_receipt = matches!(mailbox, Mailbox::ReceiptsOut | Mailbox::ReceiptsIn);
        self.sinks
            .iter()
            .take(if is_receipt { 1 } else { usize::MAX })
            .map(|sink| (sink.clone(), message.clone()))
            .collect()
    }
}

/// The work of a sink's mailbox. Whatever goes wrong counts as an outage, so no alert dies.
pub(super) fn work(desk: Arc<Desk>, sink: Arc<dyn AlertSink>) -> Consumer {
    let announce = async move |Json(alert): Json<Alert>| -> Result<(), Failure> {
        sink.announce(&alert).await.map_err(|failure| failure.with_kind(FailureKind::Unavailable))
    };
    Consumer::new(desk, announce.into_handler(), Some(8), Duration::from_secs(60))
}
