//! What an application does inside its own transaction, on either driver.

use crate::PostgresStore;
use crate::call::{Arg, Call, Columns, only};
use crate::database::answer;
use ackord_core::message::{check_consumer, check_name};
use ackord_core::{Error, Mailbox, Message};
use tokio_postgres::{Row, Transaction};

/// An open transaction of the application's: a `&` [`tokio_postgres::Transaction`], a `&`
/// [`deadpool_postgres::Transaction`], or with the feature `sqlx` the `&mut *tx` of an sqlx transaction.
pub trait Tx: Driver {}

impl<T: Driver> Tx for T {}

/// Public in name only, which seals [`Tx`].
pub trait Driver: Send {
    /// Runs a call that returns one boolean.
    fn ask(&mut self, call: Call<'_>) -> impl Future<Output = Result<bool, Error>> + Send;

    /// Runs a [`Held::call`] for one id.
    fn held(&mut self, call: Call<'_>) -> impl Future<Output = Result<Option<Held>, Error>> + Send;
}

/// What the outbox holds under an id.
pub struct Held {
    pub(crate) message: Message,
    pub(crate) has_body: bool,
}

impl Held {
    pub(crate) fn call<'a>(ids: impl Iterator<Item = &'a str>) -> Call<'a> {
        Call::new("SELECT id, topic, key, envelope, body FROM ackord.held($1)", [Arg::texts(ids)])
    }

    pub(crate) fn read(row: &Row) -> Result<Self, Error> {
        Ok(Self { message: row.message()?.0, has_body: row.at::<Option<&[u8]>>(4)?.is_some() })
    }

    pub(crate) fn check(&self, message: &Message) -> Result<(), Error> {
        let is_repeat = message.repeats(&self.message, self.has_body);
        if is_repeat { Ok(()) } else { Err(Error::Conflict { id: message.id.clone() }) }
    }
}

impl PostgresStore {
    /// Adds a message to the outbox, and returns its id. It is sent if, and only if, `tx` commits.
    ///
    /// The transaction must be on the store's database. Enqueueing the same message under the same id again does
    /// nothing.
    ///
    /// # Errors
    ///
    /// After [`Error::Invalid`] and [`Error::Conflict`] the transaction can go on. After any other, roll it back.
    pub async fn enqueue(&self, mut tx: impl Tx, message: Message) -> Result<String, Error> {
        message.validate()?;
        let envelope = message.envelope();
        let put = || {
            let args = [
                Arg::text(&message.id),
                Arg::text(&message.topic),
                Arg::optional(message.key.as_deref()),
                Arg::optional(envelope.as_deref()),
                Arg::Blob(&message.body),
                Arg::span(message.delay.unwrap_or_default()),
            ];
            Call::new("SELECT ackord.put($1, $2, $3, $4, $5, $6)", args)
        };
        // It goes round again only if clean-up removes the held message between the two statements.
        while !tx.ask(put()).await? {
            if let Some(held) = tx.held(Held::call(std::iter::once(&*message.id))).await? {
                held.check(&message)?;
                break;
            }
        }
        Ok(message.id)
    }

    /// Whether `consumer` meets `id` for the first time, for a consumer loop of your own. The id is remembered if, and
    /// only if, `tx` commits, so do the message's writes in `tx` when this is true.
    ///
    /// While another open transaction has the same id, this waits for its outcome. The id counts as a finished message
    /// in the consumer's inbox, and is forgotten when that inbox is pruned.
    pub async fn first_time(&self, mut tx: impl Tx, consumer: &str, id: &str) -> Result<bool, Error> {
        check_consumer(consumer).and(check_name("id", id))?;
        let args = [Arg::mailbox(&Mailbox::inbox(consumer)), Arg::text(id)];
        tx.ask(Call::new("SELECT ackord.first_time($1, $2)", args)).await
    }
}

impl Driver for &Transaction<'_> {
    async fn ask(&mut self, call: Call<'_>) -> Result<bool, Error> {
        only(answer(call.send(self.client())).await?)?.at(0)
    }

    async fn held(&mut self, call: Call<'_>) -> Result<Option<Held>, Error> {
        answer(call.send(self.client())).await?.first().map(Held::read).transpose()
    }
}

impl Driver for &deadpool_postgres::Transaction<'_> {
    async fn ask(&mut self, call: Call<'_>) -> Result<bool, Error> {
        let asked = async { call.send_as(self.client(), call.prepare(self).await?).await };
        only(answer(asked).await?)?.at(0)
    }

    async fn held(&mut self, call: Call<'_>) -> Result<Option<Held>, Error> {
        (&***self).held(call).await
    }
}
