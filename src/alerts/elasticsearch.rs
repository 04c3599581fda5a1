use super::{Alert, AlertSink, Endpoint, TIMEOUT};
use crate::{Error, Failure, async_trait};
use ackord_core::{Timestamp, message::MAX_NAME};
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde::Serialize;

const API_KEY: &str = "api_key";
const NOT_IN_NAMES: &str = "\\/*?\"<>|,#: ";

/// Writes one document for each death to an Elasticsearch index or data stream.
///
/// The request is `PUT /INDEX/_create/ALERT_ID`, so a repeat changes nothing and the `create_doc` privilege is enough.
/// The document is the [`Alert`] and an `@timestamp`.
///
/// ```
/// let sink = ackord::alerts::Elasticsearch::new("https://search.example.com:9200?api_key=ENCODED", "ackord-dead")?;
/// # Ok::<(), ackord::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Elasticsearch {
    endpoint: Endpoint,
    index: String,
    headers: HeaderMap,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "@timestamp")]
    timestamp: Timestamp,
    #[serde(flatten)]
    alert: &'a Alert,
}

impl Elasticsearch {
    /// `url` is the cluster's, with `USER:PASSWORD@` or `?api_key=ENCODED` if it needs them. Both travel in the
    /// `Authorization` header. The URL is never printed.
    pub fn new(url: &str, index: &str) -> Result<Self, Error> {
        check_index(index)?;
        let endpoint = Endpoint::new(url, TIMEOUT)?;
        let (url, mut headers) = (endpoint.expose_url(), HeaderMap::new());
        for (name, key) in url.query_pairs() {
            if name != API_KEY {
                return Err(Error::config(format!("Elasticsearch's URL takes no parameter but {API_KEY}")));
            } else if !url.username().is_empty() || url.password().is_some() {
                return Err(Error::config("give Elasticsearch an API key or a user, not both"));
            }
            // A query reads a plus, which base64 has, as a space, which it does not.
            let mut value = HeaderValue::try_from(format!("ApiKey {}", key.replace(' ', "+")))
                .map_err(|_| Error::config("the API key is not valid; use its `encoded` form"))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Self { endpoint, index: index.into(), headers })
    }
}

#[async_trait]
impl AlertSink for Elasticsearch {
    async fn announce(&self, alert: &Alert) -> Result<(), Failure> {
        let sent = self.endpoint.send(|client, mut url| {
            url.set_query(None);
            if let Ok(mut path) = url.path_segments_mut() {
                path.pop_if_empty().extend([&self.index, "_create", &alert.alert_id]);
            }
            client.put(url).headers(self.headers.clone()).json(&Document { timestamp: alert.at, alert })
        });
        let answer = sent.await?;
        // A conflict says that an earlier try wrote the document.
        if answer.status.is_success() || answer.status == StatusCode::CONFLICT {
            return Ok(());
        }
        // Only the error's type is kept: its reason can quote the credentials.
        let body: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let kind = body["error"]["type"].as_str().map(|kind| format!(": {kind}")).unwrap_or_default();
        Err(Failure::retryable(format!("Elasticsearch answered {}{kind}", answer.status)))
    }
}

/// Elasticsearch would refuse these names for ever, and no alert would arrive.
fn check_index(index: &str) -> Result<(), Error> {
    let is_bad = |c: char| c.is_uppercase() || c.is_control() || NOT_IN_NAMES.contains(c);
    if matches!(index, "" | "." | "..")
        || index.len() > MAX_NAME
        || index.starts_with(['-', '_', '+'])
        || index.contains(is_bad)
    {
        return Err(Error::config(format!(
            "an index's name is in lower case, takes up to {MAX_NAME} bytes, does not start with -, _ or +, and has no \
             space and none of {}",
            NOT_IN_NAMES.trim_end()
        )));
    }
    Ok(())
}
