//! Reads a URL: the parameters that tokio-postgres lacks are taken out, and it parses the rest.

use ackord_core::Error;
use percent_encoding::percent_decode_str;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

#[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "only TLS reads the files"))]
pub(crate) struct Settings {
    pub config: Config,
    pub migrate: bool,
    pub listen: bool,
    pub connections: usize,
    pub handler_connections: usize,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, Error> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::config("a PostgreSQL URL starts with postgres:// or postgresql://"));
        }
        // The rest of such a password would be taken for a host or a parameter, and so be named in an error.
        if url.matches('@').count() > 1 {
            return Err(Error::config("the PostgreSQL URL has more than one @; write %40 in a name or a password"));
        }
        let host = url.find('@').unwrap_or(0);
        let (base, query) = url[host..].find('?').map_or((url, ""), |at| (&url[..host + at], &url[host + at + 1..]));

        let mut settings = Self {
            config: Config::new(),
            migrate: true,
            listen: true,
            connections: 8,
            handler_connections: 16,
            ca: None,
            cert: None,
            key: None,
        };
        let (mut mode, mut implied_mode, mut others) = (None, SslMode::Disable, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            let count = || read::<NonZeroU8>(name, &value, "a number from 1 to 255").map(|count| count.get().into());
            match name {
                "migrate" => settings.migrate = read(name, &value, "true or false")?,
                "listen" => settings.listen = read(name, &value, "true or false")?,
                "connections" => settings.connections = count()?,
                "handler_connections" => settings.handler_connections = count()?,
                "sslmode" => mode = Some(ssl_mode(&value)?),
                "sslrootcert" => settings.ca = (value != "system").then(|| (*value).into()),
                "sslcert" => settings.cert = Some((*value).into()),
                "sslkey" => settings.key = Some((*value).into()),
                _ => others.push(pair),
            }
            if matches!(name, "sslrootcert" | "sslcert" | "sslkey") {
                implied_mode = SslMode::Require;
            }
        }

        let config = &mut settings.config;
        *config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|error| Error::config("cannot read the PostgreSQL URL").because(error))?;
        config.ssl_mode(mode.unwrap_or(implied_mode));
        if config.get_application_name().is_none() {
            config.application_name("ackord");
        }
        // This one is for each host, so that a silent first host leaves time to try the next.
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(4));
        }
        // The driver's two hours would leave the listening connection deaf for that long.
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(Duration::from_secs(30));
        }
        Ok(settings)
    }
}

fn read<T: FromStr>(name: &str, value: &str, expected: &str) -> Result<T, Error> {
    value.parse().map_err(|_| Error::config(format!("{name} in the PostgreSQL URL must be {expected}")))
}

fn ssl_mode(value: &str) -> Result<SslMode, Error> {
    match value {
        "disable" | "allow" => Ok(SslMode::Disable),
        "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err(Error::config("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    }
}
