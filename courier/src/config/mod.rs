//! Reads and checks the configuration.

mod file;
mod resolve;
mod value;

use crate::{Error, http::Access};
use ackord::{Builder, Mailbox};
use secrecy::{ExposeSecret, SecretString};
use std::{fmt, io::Read, net::SocketAddr, ops::Range, path::Path, time::Duration};

const MAX_FILE: u64 = 1 << 20;

/// A checked configuration, with the secrets that it takes from the environment.
pub struct Config {
    store: Option<SecretString>,
    broker: Option<SecretString>,
    pub(crate) listen: SocketAddr,
    pub(crate) grace: Duration,
    pub(crate) access: Access,
    pub(crate) inboxes: Vec<Mailbox>,
    /// What the file says of the engine, to apply once there is a store and a broker.
    pub(crate) steps: Vec<Box<dyn FnOnce(Builder) -> Builder + Send + Sync>>,
    /// What is off or open, to log at start.
    pub(crate) warnings: Vec<String>,
}

impl Config {
    /// Reads a TOML file and the process's environment. An error gives the line, and never quotes a value.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut text) = (path.as_ref(), String::new());
        let decoder = |file| encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        let length = std::fs::File::open(path)
            .and_then(|file| decoder(file).take(MAX_FILE + 1).read_to_string(&mut text))
            .map_err(|error| Error::config(format!("cannot read {}: {error}", path.display())))?;
        if length as u64 > MAX_FILE {
            return Err(Error::config(format!("{} is over the limit of {MAX_FILE} bytes", path.display())));
        }
        Self::parse(&text, |name| std::env::var(name).ok())
            .map_err(|error| Error::config(format!("{}: {error}", path.display())))
    }

    /// As [`load`](Self::load), from text and with `env` for the environment.
    ///
    /// ```
    /// let error = ackord_courier::Config::parse("lease = \"soon\"", |_| None).unwrap_err();
    /// assert!(error.to_string().starts_with("line 1"));
    /// ```
    pub fn parse(text: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let file = toml::from_str(text).map_err(Mistake::from);
        file.and_then(|file| resolve::resolve(file, &env)).map_err(|mistake| mistake.locate(text))
    }

    /// The store's URL, if the file gives one. It may hold a password.
    pub fn store(&self) -> Option<&str> {
        self.store.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The broker's URL, if the file gives one. It may hold a password.
    pub fn broker(&self) -> Option<&str> {
        self.broker.as_ref().map(ExposeSecret::expose_secret)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("listen", &self.listen).field("inboxes", &self.inboxes).finish_non_exhaustive()
    }
}

/// What is wrong, and at which bytes of the file.
struct Mistake {
    span: Option<Range<usize>>,
    reason: String,
}

impl Mistake {
    fn at<T>(value: &toml::Spanned<T>, reason: impl ToString) -> Self {
        Self { span: Some(value.span()), reason: reason.to_string() }
    }

    fn locate(self, text: &str) -> Error {
        let Some(before) = self.span.and_then(|span| text.get(..span.start)) else { return Error::config(self.reason) };
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
        Error::config(format!("line {line}, column {column}: {}", self.reason))
    }
}

impl From<toml::de::Error> for Mistake {
    /// The parser's `Display` prints the line, and serde's "invalid …" errors quote the value. Neither is kept.
    fn from(error: toml::de::Error) -> Self {
        let reason = match error.message().rsplit_once(", expected ") {
            Some((found, expected)) if found.starts_with("invalid ") && found.contains(':') => {
                format!("expected {expected}")
            }
            Some((found, expected)) if found.strip_prefix("unknown field ").is_some_and(|key| !is_word(key)) => {
                format!("unknown field, expected {expected}")
            }
            _ => error.message().into(),
        };
        let reason = reason
            .replace("a nonzero u32", "a whole number above 0")
            .replace("expected u32", "expected a whole number")
            .replace("expected f64", "expected a number")
            .replace("a sequence", "a list in brackets, or for `deliver` a [[deliver]] table");
        Self { span: error.span(), reason: reason.replace(char::is_control, " ") }
    }
}

/// Whether `key` looks like a misspelt setting. A pasted secret that has an equals sign reads as a key too.
fn is_word(key: &str) -> bool {
    key.len() <= 24 && key.chars().all(|character| character.is_ascii_lowercase() || "`_-".contains(character))
}
