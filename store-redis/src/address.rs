//! What a URL says. No error here repeats a part of it that could be a password.

use crate::transport::Transport;
use ackord_core::Error;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};
use std::collections::BTreeMap;
use url::Url;

const OPTIONS: [&str; 5] = ["prefix", "cacertfile", "certfile", "keyfile", "assume_fsync"];
const ENCODE: &str = "percent-encode any of # ? / @ in the password";

pub(crate) struct Address {
    pub transport: Transport,
    pub login: RedisConnectionInfo,
    pub prefix: String,
    pub assume_fsync: bool,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut url = Url::parse(text).map_err(|error| malformed().because(error))?;
        if url.fragment().is_some() {
            return Err(Error::config(format!("a Redis URL takes no #fragment; {ENCODE}")));
        }
        let is_tls = match url.scheme() {
            "redis" => false,
            "rediss" => true,
            _ => return Err(Error::config("a Redis URL starts with redis:// or rediss://")),
        };
        let mut options = options(&url)?;
        let files = ["cacertfile", "certfile", "keyfile"].map(|name| options.remove(name));
        if !is_tls && files.iter().any(Option::is_some) {
            return Err(Error::config("cacertfile, certfile and keyfile need a rediss:// URL"));
        }

        // The client reads the rest. TLS is not left to it, since it cannot be told which crypto provider to use.
        url.set_query(None);
        url.set_scheme("redis").map_err(|()| malformed())?;
        let info = url.into_connection_info().map_err(|error| malformed().because(error))?;
        let ConnectionAddr::Tcp(host, port) = info.addr() else { return Err(malformed()) };
        let transport = Transport::new(host, *port);
        Ok(Self {
            transport: if is_tls { transport.with_tls(files)? } else { transport },
            login: info.redis_settings().clone(),
            prefix: prefix(options.remove("prefix"))?,
            assume_fsync: options
                .remove("assume_fsync")
                .map_or(Ok(false), |value| value.parse())
                .map_err(|_| Error::config("the option assume_fsync is true or false"))?,
        })
    }
}

fn malformed() -> Error {
    Error::config("the Redis URL is not of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]")
}

fn options(url: &Url) -> Result<BTreeMap<&'static str, String>, Error> {
    let mut options = BTreeMap::new();
    for (name, value) in url.query_pairs() {
        let Some(name) = OPTIONS.into_iter().find(|known| *known == name) else {
            let is_part_of_password = url.query().is_some_and(|query| query.contains('@'));
            return Err(Error::config(if is_part_of_password {
                format!("the Redis URL has an unknown option; {ENCODE}")
            } else {
                format!("the Redis URL has the unknown option {name:?}; the options are {}", OPTIONS.join(", "))
            }));
        };
        if options.insert(name, value.into_owned()).is_some() {
            return Err(Error::config(format!("the Redis URL has the option {name} twice")));
        }
    }
    Ok(options)
}

/// A prefix has no colon, so that no store's keys can be another's.
fn prefix(given: Option<String>) -> Result<String, Error> {
    let prefix = given.unwrap_or_else(|| "ackord".into());
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=64).contains(&prefix.len()) && prefix.bytes().all(is_allowed) {
        Ok(prefix)
    } else {
        Err(Error::config("the option prefix takes 1 to 64 letters, digits, hyphens, underscores and dots"))
    }
}
