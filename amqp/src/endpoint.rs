//! The URL, parsed once for every client.

use ackord_core::message::MAX_NAME;
use ackord_core::{Error, SecretString};
use percent_encoding::percent_decode_str;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use url::Url;

const DEFAULT_HEARTBEAT: u16 = 10;
/// Heartbeats are how a silent broker is noticed, so they cannot be off. They go out at half this period, which
/// amqprs rounds down to whole seconds.
const HEARTBEATS: RangeInclusive<u16> = 2..=600;

/// Where a broker is and how to log in to it. `Debug` hides the password.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The nodes to try, in order. There is at least one.
    pub hosts: Vec<Host>,
    /// The virtual host.
    pub vhost: String,
    /// How to log in.
    pub login: Login,
    /// The heartbeat time-out, in seconds.
    pub heartbeat: u16,
    /// Whether the connection is encrypted.
    pub tls: bool,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

/// One node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its name or address. An IPv6 address is in brackets.
    pub name: String,
    /// Its port.
    pub port: u16,
}

/// A SASL mechanism, with what it needs.
#[derive(Clone, Debug)]
pub enum Login {
    /// By password.
    Plain {
        /// The user.
        user: String,
        /// The password.
        password: SecretString,
    },
    /// By the client certificate.
    External,
}

impl Endpoint {
    /// Parses a URL. No error repeats any part of it that could be a password.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "amqp" | "amqp+lapin" | "amqp+amqprs" => false,
            "amqps" | "amqps+lapin" | "amqps+amqprs" => true,
            _ => return Err(invalid("it must start with amqp:// or amqps://")),
        };
        // A list of hosts is no URL to the `url` crate, so that gets the parts one by one.
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if rest.contains(['@', '#']) {
            return Err(invalid("percent-encode each / ? # or @ in the user, password, vhost and options"));
        }
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("guest:guest", authority));
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let default_port = if tls { 5671 } else { 5672 };
        let mut endpoint = Self {
            hosts: hosts.split(',').map(|host| Host::parse(host, default_port)).collect::<Result<_, _>>()?,
            vhost: vhost(path)?,
            login: Login::Plain { user: decode("user", user)?, password: decode("password", password)?.into() },
            heartbeat: DEFAULT_HEARTBEAT,
            tls,
            ca: None,
            cert: None,
            key: None,
        };
        url::form_urlencoded::parse(query.as_bytes()).try_for_each(|(name, value)| endpoint.set(&name, &value))?;
        endpoint.check_certificates()?;
        Ok(endpoint)
    }

    /// The TLS settings. The files are read anew each time, so that a renewed certificate needs no restart.
    #[cfg(feature = "tls")]
    pub fn tls_config(&self) -> Result<ackord_tls::rustls::ClientConfig, crate::Fault> {
        let files = ackord_tls::TlsFiles { ca: self.ca.clone(), cert: self.cert.clone(), key: self.key.clone() };
        files.client_config().map_err(|error| crate::Fault::Handshake(error.to_string()))
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), Error> {
        match option {
            "heartbeat" => {
                self.heartbeat =
                    value.parse().ok().filter(|seconds| HEARTBEATS.contains(seconds)).ok_or_else(|| {
                        invalid(format!(
                            "heartbeat must be from {} to {} seconds",
                            HEARTBEATS.start(),
                            HEARTBEATS.end()
                        ))
                    })?;
            }
            "cacertfile" => self.ca = Some(value.into()),
            "certfile" => self.cert = Some(value.into()),
            "keyfile" => self.key = Some(value.into()),
            "auth_mechanism" if value.eq_ignore_ascii_case("external") => self.login = Login::External,
            "auth_mechanism" if value.eq_ignore_ascii_case("plain") => {}
            "auth_mechanism" => return Err(invalid("auth_mechanism must be plain or external")),
            _ => {
                let known = "heartbeat, cacertfile, certfile, keyfile and auth_mechanism";
                return Err(invalid(format!("it has the unknown option {option:?}; the options are {known}")));
            }
        }
        Ok(())
    }

    fn check_certificates(&self) -> Result<(), Error> {
        if !self.tls && [&self.ca, &self.cert, &self.key].iter().any(|file| file.is_some()) {
            Err(invalid("cacertfile, certfile and keyfile need amqps://"))
        } else if self.cert.is_some() != self.key.is_some() {
            Err(invalid("certfile and keyfile must be given together"))
        } else if matches!(self.login, Login::External) && self.cert.is_none() {
            Err(invalid("auth_mechanism=external needs certfile and keyfile"))
        } else {
            Ok(())
        }
    }
}

impl Host {
    /// The name that its certificate must have.
    pub fn server_name(&self) -> &str {
        self.name.trim_matches(['[', ']'])
    }

    fn parse(text: &str, default_port: u16) -> Result<Self, Error> {
        let url = Url::parse(&format!("amqp://{text}")).map_err(|error| invalid(error.to_string()))?;
        let name = url.host_str().filter(|name| !name.is_empty()).ok_or_else(|| invalid("a host is missing"))?;
        Ok(Self { name: name.to_owned(), port: url.port().unwrap_or(default_port) })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.name, self.port)
    }
}

fn vhost(path: &str) -> Result<String, Error> {
    let path = path.strip_prefix('/').unwrap_or(path);
    match decode("vhost", path.strip_suffix('/').unwrap_or(path))? {
        vhost if vhost.is_empty() => Ok("/".into()),
        vhost if vhost.len() > MAX_NAME => Err(invalid(format!("the vhost is over the limit of {MAX_NAME} bytes"))),
        vhost => Ok(vhost),
    }
}

fn decode(part: &str, text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(|| invalid(format!("the {part} is not UTF-8, or holds NUL")))
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::config(format!("the AMQP URL is invalid: {cause}"))
}
