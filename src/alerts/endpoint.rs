//! The one HTTP client set-up, for the sinks here and for the courier.

use crate::{Error, Failure};
use ackord_tls::{TlsFiles, rustls::ClientConfig};
use reqwest::{Client, RequestBuilder, StatusCode, header::HeaderMap, redirect};
use std::{fmt, net::IpAddr, sync::OnceLock, time::Duration};
use url::{Host, Url};

const CONNECT: Duration = Duration::from_secs(5);
/// The status decides, so an answer's body gets little time and room. Reading it lets the connection be used again.
const BODY_TIME: Duration = Duration::from_secs(1);
const BODY_SIZE: usize = 16 * 1024;

/// An HTTP URL and a client for it. Any part of a URL can be a secret, so it shows in no error and no `Debug`.
#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    url: Url,
    timeout: Duration,
}

/// What an [`Endpoint`] answered.
pub struct Answer {
    /// The status. A redirect is not followed.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The start of the body.
    pub body: Vec<u8>,
}

impl Endpoint {
    /// A user and password in `url` are sent as basic authentication. Each request gets `timeout` in all.
    pub fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(|error| Error::config("the URL is not valid").because(error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::config("the URL must start with http:// or https://"));
        }
        let mut client = Client::builder()
            .tls_backend_preconfigured(tls()?)
            .redirect(redirect::Policy::none())
            .user_agent(concat!("ackord/", env!("CARGO_PKG_VERSION")))
            // Shorter than the whole, so that a host which is gone reads as an outage and not as a slow answer.
            .connect_timeout(CONNECT.min(timeout / 2))
            .timeout(timeout);
        if is_local(&url) {
            client = client.no_proxy();
        }
        let client =
            client.build().map_err(|error| Error::config("cannot set up HTTP").because(error.without_url()))?;
        Ok(Self { client, url, timeout })
    }

    /// The whole URL, secrets and all.
    pub fn expose_url(&self) -> &Url {
        &self.url
    }

    /// Sends the request that `request` makes. Not getting a connection is an outage; any other failure is retryable.
    pub async fn send(&self, request: impl FnOnce(&Client, Url) -> RequestBuilder) -> Result<Answer, Failure> {
        let mut response = request(&self.client, self.url.clone()).send().await.map_err(|error| self.failure(error))?;
        let (status, headers, mut body) = (response.status(), std::mem::take(response.headers_mut()), Vec::new());
        let read = async {
            while let Ok(Some(chunk)) = response.chunk().await
                && body.len() < BODY_SIZE
            {
                body.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(BODY_TIME, read).await;
        Ok(Answer { status, headers, body })
    }

    fn failure(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.take(16).last().map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            Failure::unavailable(format!("cannot connect to the endpoint: {cause}"))
        } else if error.is_timeout() {
            Failure::retryable(format!("timed out: the endpoint did not answer within {:?}", self.timeout))
        } else {
            Failure::retryable(format!("the request to the endpoint failed: {cause}"))
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

/// Reading the system's authorities is slow, so all endpoints share them.
fn tls() -> Result<ClientConfig, Error> {
    static SHARED: OnceLock<ClientConfig> = OnceLock::new();
    match SHARED.get() {
        Some(config) => Ok(config.clone()),
        None => TlsFiles::default().client_config().map(|config| SHARED.get_or_init(|| config).clone()),
    }
}

/// To a proxy, these names would mean its own machine.
fn is_local(url: &Url) -> bool {
    let is_local = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(ip)) => is_local(ip.into()),
        Some(Host::Ipv6(ip)) => is_local(ip.into()),
        None => false,
    }
}
