use super::{Alert, AlertSink, Endpoint, TIMEOUT};
use crate::{Error, Failure, async_trait};

/// Posts each [`Alert`] as JSON, with its `alert_id` as the `Idempotency-Key`, until the answer is 2xx.
///
/// ```
/// let sink = ackord::alerts::Webhook::new("https://pager.example.com/hooks/ackord")?;
/// # Ok::<(), ackord::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Webhook(Endpoint);

impl Webhook {
    /// A user and password in `url` are sent as basic authentication. The URL is never printed.
    pub fn new(url: &str) -> Result<Self, Error> {
        Endpoint::new(url, TIMEOUT).map(Self)
    }
}

#[async_trait]
impl AlertSink for Webhook {
    async fn announce(&self, alert: &Alert) -> Result<(), Failure> {
        let answer =
            self.0.send(|client, url| client.post(url).header("idempotency-key", &alert.alert_id).json(alert)).await?;
        match answer.status {
            status if status.is_success() => Ok(()),
            status => Err(Failure::retryable(format!("the webhook answered {status}"))),
        }
    }
}
