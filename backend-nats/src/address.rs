//! The broker's URL. No error quotes it, since a mistyped one may have its password anywhere.

use std::path::PathBuf;

use ackord_core::{Error, SecretString};
use percent_encoding::percent_decode_str;
use url::{Host, Url, form_urlencoded};

const DEFAULT_PORT: u16 = 4222;

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub servers: Vec<(String, u16)>,
    pub login: Login,
    pub tls: Option<Tls>,
    pub replicas: Option<u8>,
}

#[derive(Clone, Debug)]
pub(crate) enum Login {
    Anonymous,
    Token(SecretString),
    Password { user: String, password: SecretString },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        // A list of hosts is not a URL by the standard, so the authority is taken apart first.
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let secure = match scheme.to_ascii_lowercase().as_str() {
            "nats" => false,
            "tls" | "nats+tls" => true,
            _ => return Err(invalid("it must start with nats://, tls:// or nats+tls://")),
        };
        if user_info.contains("://") {
            return Err(invalid(HOSTS));
        }
        let servers = hosts.split(',').map(server).collect::<Option<_>>().ok_or_else(|| invalid(HOSTS))?;

        let (mut files, mut replicas) = (Tls::default(), None);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "cacertfile" => files.ca = Some(value.as_ref().into()),
                "certfile" => files.cert = Some(value.as_ref().into()),
                "keyfile" => files.key = Some(value.as_ref().into()),
                "replicas" => {
                    let count = value.parse().ok().filter(|count| (1..=5).contains(count));
                    replicas = Some(count.ok_or_else(|| invalid("replicas must be from 1 to 5"))?);
                }
                _ => return Err(invalid("its only options are cacertfile, certfile, keyfile and replicas")),
            }
        }
        if !secure && files != Tls::default() {
            return Err(invalid("it names certificates, which need tls:// in place of nats://"));
        }
        let tls = secure.then_some(files);
        if let Some(tls) = &tls {
            tls.client_config()?;
        }
        Ok(Self { servers, login: login(user_info)?, tls, replicas })
    }
}

impl Tls {
    /// Reads the files. Each connection does so anew, and thus picks up a renewed certificate.
    #[cfg(feature = "tls")]
    pub fn client_config(&self) -> Result<async_nats::rustls::ClientConfig, Error> {
        let Self { ca, cert, key } = self.clone();
        ackord_tls::TlsFiles { ca, cert, key }.client_config()
    }

    #[cfg(not(feature = "tls"))]
    pub fn client_config(&self) -> Result<async_nats::rustls::ClientConfig, Error> {
        Err(Error::config("this NATS URL asks for TLS: build ackord with the `tls` feature"))
    }
}

const HOSTS: &str = "write the servers as HOST:PORT,HOST:PORT after one scheme and login, with no path";

fn invalid(reason: &str) -> Error {
    Error::config(format!("the NATS URL is not valid: {reason}"))
}

fn server(text: &str) -> Option<(String, u16)> {
    let url = Url::parse(&format!("nats://{text}")).ok()?;
    let host = match url.host()? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    (matches!(url.path(), "" | "/") && url.fragment().is_none()).then(|| (host, url.port().unwrap_or(DEFAULT_PORT)))
}

fn login(user_info: &str) -> Result<Login, Error> {
    let decode = |text| percent_decode_str(text).decode_utf8().map_err(|_| invalid("its login is not UTF-8"));
    Ok(match user_info.split_once(':') {
        Some((user, password)) => Login::Password { user: decode(user)?.into(), password: (*decode(password)?).into() },
        None if user_info.is_empty() => Login::Anonymous,
        None => Login::Token((*decode(user_info)?).into()),
    })
}

#[cfg(test)]
mod tests {
    use ackord_core::ExposeSecret;

    use super::*;

    #[test]
    fn hosts_share_one_decoded_login() {
        let address = Address::parse("nats://app:p%40s:s@one,two:4223,[::1]:4224/?replicas=3").unwrap();
        assert_eq!(address.servers, [("one".into(), 4222), ("two".into(), 4223), ("::1".into(), 4224)]);
        assert_eq!(address.replicas, Some(3));
        assert!(!format!("{address:?}").contains("p@s"));
        let Login::Password { user, password } = address.login else { panic!("no password") };
        assert_eq!((user.as_str(), password.expose_secret()), ("app", "p@s:s"));
    }

    #[test]
    fn bad_url_is_explained_and_never_quoted() {
        for (url, cause) in [
            ("app:hunter2@host", "must start with"),
            ("nats://app:hunter2@", "HOST:PORT"),
            ("nats://app:hunter2@host:port", "HOST:PORT"),
            ("nats://app:hunter2@one,,two", "HOST:PORT"),
            ("nats://app:hunter2@one,nats://app:hunter2@two", "HOST:PORT"),
            ("nats://app:hunter2@host/vhost", "no path"),
            ("nats://token?hunter2@host", "only options"),
            ("nats://app:hunter2@host?replicas=0", "from 1 to 5"),
            ("nats://app:hunter2@host?cacertfile=ca.pem", "tls://"),
            ("nats://app:hunter2%ff@host", "UTF-8"),
            ("tls://app:hunter2@host?cacertfile=/absent.pem", if cfg!(feature = "tls") { "absent" } else { "`tls`" }),
        ] {
            let error = Address::parse(url).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
