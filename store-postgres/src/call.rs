//! A statement with its arguments, in a form that either driver can send, and the reading of rows.

use crate::error::DriverError;
use ackord_core::message::Parts;
use ackord_core::{Bytes, Detail, Error, Mailbox, Message, Progress, Timestamp};
use deadpool_postgres::Transaction;
use std::borrow::Cow;
use std::time::{Duration, SystemTime};
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Row, Statement};

/// Longer than any wait that matters, and short enough to add to or take from a PostgreSQL timestamp.
const FOREVER: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

/// A statement and its arguments.
pub struct Call<'a> {
    pub(crate) sql: &'static str,
    pub(crate) args: Vec<Arg<'a>>,
}

pub(crate) enum Arg<'a> {
    Bool(bool),
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Blob(&'a [u8]),
    Bools(Vec<bool>),
    Ints(Vec<i64>),
    Texts(Vec<Option<Cow<'a, str>>>),
    Blobs(Vec<&'a [u8]>),
}

impl<'a> Arg<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(Some(text.into()))
    }

    pub fn optional(text: Option<&'a str>) -> Self {
        Self::Text(text.map(Cow::Borrowed))
    }

    pub fn texts<T: Into<Cow<'a, str>>>(texts: impl Iterator<Item = T>) -> Self {
        Self::optionals(texts.map(Some))
    }

    pub fn optionals<T: Into<Cow<'a, str>>>(texts: impl Iterator<Item = Option<T>>) -> Self {
        Self::Texts(texts.map(|text| text.map(Into::into)).collect())
    }

    pub fn mailbox(mailbox: &Mailbox) -> Self {
        Self::text(mailbox.to_string())
    }

    pub fn count(count: usize) -> Self {
        Self::Int(Some(count.try_into().unwrap_or(i64::MAX)))
    }

    pub fn span(span: impl Into<Option<Duration>>) -> Self {
        Self::Int(span.into().map(micros))
    }

    /// Five arrays: the states, attempts, errors and details, and whether each holds its key.
    pub fn progresses(all: impl Iterator<Item = Option<&'a Progress>> + Clone) -> [Self; 5] {
        let error = |progress: &Progress| progress.error.as_ref().map(|error| error.replace('\0', "\u{FFFD}"));
        [
            Self::optionals(all.clone().map(|progress| Some(progress?.state.as_str()))),
            Self::Ints(all.clone().map(|progress| progress.map_or(0, |progress| progress.attempts.into())).collect()),
            Self::optionals(all.clone().map(|progress| error(progress?))),
            Self::optionals(all.clone().map(|progress| progress?.detail.encode())),
            Self::Bools(all.map(|progress| progress.is_none_or(Progress::holds_key)).collect()),
        ]
    }

    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        match self {
            Self::Bool(value) => (value, Type::BOOL),
            Self::Int(value) => (value, Type::INT8),
            Self::Text(value) => (value, Type::TEXT),
            Self::Blob(value) => (value, Type::BYTEA),
            Self::Bools(values) => (values, Type::BOOL_ARRAY),
            Self::Ints(values) => (values, Type::INT8_ARRAY),
            Self::Texts(values) => (values, Type::TEXT_ARRAY),
            Self::Blobs(values) => (values, Type::BYTEA_ARRAY),
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(sql: &'static str, args: impl IntoIterator<Item = Arg<'a>>) -> Self {
        Self { sql, args: args.into_iter().collect() }
    }

    /// Sends the call at its first poll, as an unnamed statement: one round trip, and nothing left in the session.
    pub(crate) async fn send(&self, client: &Client) -> Result<Vec<Row>, tokio_postgres::Error> {
        client.query_typed(self.sql, &self.args.iter().map(Arg::typed).collect::<Vec<_>>()).await
    }

    /// The call as a named statement, which spares the server parsing and planning it each time. It is one only if the
    /// application keeps named statements on this connection itself, which shows that no pooler loses them.
    pub(crate) async fn prepare(&self, tx: &Transaction<'_>) -> Result<Option<Statement>, tokio_postgres::Error> {
        if tx.statement_cache.size() == 0 {
            return Ok(None);
        }
        let types: Vec<_> = self.args.iter().map(|arg| arg.typed().1).collect();
        tx.prepare_typed_cached(self.sql, &types).await.map(Some)
    }

    /// As [`send`](Self::send), with what [`prepare`](Self::prepare) gave.
    pub(crate) async fn send_as(
        &self,
        client: &Client,
        named: Option<Statement>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        match named {
            Some(statement) => {
                client.query(&statement, &self.args.iter().map(|arg| arg.typed().0).collect::<Vec<_>>()).await
            }
            None => self.send(client).await,
        }
    }
}

pub(crate) fn micros(span: Duration) -> i64 {
    span.min(FOREVER).as_nanos().div_ceil(1000) as i64
}

/// The one row of a statement that always returns one.
pub(crate) fn only(rows: Vec<Row>) -> Result<Row, Error> {
    rows.into_iter().next().ok_or_else(|| Error::config("a row is missing from the schema `ackord`"))
}

fn progress(state: &str, attempts: i64, error: Option<String>, detail: Option<&str>) -> Result<Progress, Error> {
    let attempts = attempts.try_into().unwrap_or(u32::MAX);
    Ok(Progress { state: state.parse()?, attempts, error, detail: Detail::decode(detail) })
}

/// Reads columns by position.
pub(crate) trait Columns {
    fn at<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T, Error>;

    /// An array, which is empty if the column is null.
    fn array<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<Vec<T>, Error> {
        self.at::<Option<_>>(column).map(Option::unwrap_or_default)
    }

    fn count(&self, column: usize) -> Result<u64, Error> {
        self.at(column).map(|count: i64| count.try_into().unwrap_or(0))
    }

    fn optional_time(&self, column: usize) -> Result<Option<Timestamp>, Error> {
        Ok(self.at::<Option<SystemTime>>(column)?.map(|time| time.try_into().unwrap_or(Timestamp::MAX)))
    }

    fn time(&self, column: usize) -> Result<Timestamp, Error> {
        self.optional_time(column).map(Option::unwrap_or_default)
    }

    /// Four columns: state, attempts, error, detail. If the state is null, the progress is `otherwise`.
    fn progress(&self, first: usize, otherwise: fn() -> Progress) -> Result<Progress, Error> {
        match self.at(first)? {
            Some(state) => progress(state, self.at(first + 1)?, self.at(first + 2)?, self.at(first + 3)?),
            None => Ok(otherwise()),
        }
    }

    /// The same four columns, as arrays.
    fn progresses(&self, first: usize) -> Result<Vec<Progress>, Error> {
        let counted = self.array(first)?.into_iter().zip(self.array(first + 1)?);
        let explained = self.array(first + 2)?.into_iter().zip(self.array(first + 3)?);
        counted.zip(explained).map(|((state, tries), (error, detail))| progress(state, tries, error, detail)).collect()
    }

    /// The first five columns: id, topic, key, envelope, body.
    fn message(&self) -> Result<(Message, Option<String>), Error> {
        let body = Bytes::copy_from_slice(self.at::<Option<&[u8]>>(4)?.unwrap_or_default());
        let (id, topic, key, envelope) = (self.at(0)?, self.at(1)?, self.at(2)?, self.at(3)?);
        Ok(Message::from_parts(Parts { id, topic, key, envelope, body }))
    }
}

impl Columns for Row {
    fn at<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T, Error> {
        self.try_get(column).map_err(DriverError::into_error)
    }
}
