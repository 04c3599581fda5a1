use crate::Backends;
use crate::options::pair;
use crate::output::{self, progress};
use ackord::core::message::MAX_BODY;
use ackord::{Error, Message, Store, line};
use anyhow::{Context, Result, bail, ensure};
use humantime::parse_duration;
use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
#[command(override_usage = "ackord send [OPTIONS] <TOPIC> [BODY]\n       ackord send --file <FILE>")]
pub struct Send {
    /// Enqueue JSON Lines (- is stdin): all of them, or none
    #[arg(long, conflicts_with = "One")]
    file: Option<PathBuf>,
    #[command(flatten)]
    one: One,
}

#[derive(clap::Args)]
struct One {
    /// The routing key. With no exchange, the name of a queue
    #[arg(required_unless_present = "file")]
    topic: Option<String>,
    /// The body. If left out it is read from stdin, or is empty at a terminal
    #[arg(allow_negative_numbers = true)]
    body: Option<OsString>,
    /// The exchange to publish to
    #[arg(long)]
    exchange: Option<String>,
    /// The id. Sending the same message under it again does nothing [default: a new UUID]
    #[arg(long)]
    id: Option<String>,
    /// Messages with the same key are handled in order
    #[arg(long)]
    key: Option<String>,
    /// A text header; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair('='))]
    header: Vec<(String, String)>,
    /// Ask this consumer for receipts; may be repeated
    #[arg(long, value_name = "CONSUMER")]
    expect: Vec<String>,
    /// Hold the message in the outbox for this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// How long the message may wait in a queue before the broker dead-letters it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// The body's media type
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The conversation that the message belongs to [default: the id]
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Count the message as confirmed even if no queue takes it
    #[arg(long)]
    broadcast: bool,
}

impl Send {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        // First, so that a store which cannot be used does not use up stdin.
        let store = backends.store().await?;
        let messages = match self.file {
            Some(path) => send_file(&*store, &path).await?,
            None => {
                let messages = vec![self.one.into_message()?];
                store.submit(&messages).await?;
                messages
            }
        };
        output::lines(messages.iter().map(|message| &message.id))
            .context("all is enqueued, but the ids were not printed")
    }
}

impl One {
    fn into_message(self) -> Result<Message> {
        let body = self.body.map_or_else(piped_body, |body| Ok(body.into_encoded_bytes()))?;
        let mut message = Message::new(self.topic.unwrap_or_default(), body);
        message.id = self.id.unwrap_or(message.id);
        // AMQP's default exchange is named by the empty string.
        message.exchange = self.exchange.filter(|exchange| !exchange.is_empty());
        message.key = self.key;
        message.headers = self.header.into_iter().map(|(name, value)| (name, value.into())).collect();
        message.expect = self.expect;
        message.broadcast = self.broadcast;
        message.properties.content_type = self.content_type;
        message.properties.correlation_id = self.correlation_id;
        let message = self.delay.into_iter().fold(message, Message::delay);
        Ok(self.ttl.into_iter().fold(message, Message::ttl))
    }
}

fn piped_body() -> Result<Vec<u8>> {
    let mut body = Vec::new();
    if !stdin().is_terminal() {
        stdin().take(MAX_BODY as u64 + 1).read_to_end(&mut body).context("cannot read the body from stdin")?;
    }
    ensure!(body.len() <= MAX_BODY, "the body on stdin is over the limit of {MAX_BODY} bytes");
    Ok(body)
}

async fn send_file(store: &dyn Store, path: &Path) -> Result<Vec<Message>> {
    let (numbers, messages) = read(path).context("nothing was enqueued")?;
    if messages.is_empty() {
        tracing::warn!("the input holds no message");
        return Ok(messages);
    }
    let _spinner = progress::spinner("enqueueing");
    let Err(error) = store.submit(&messages).await else { return Ok(messages) };
    let Error::Conflict { id } = &error else { return Err(error.into()) };
    let mut namesakes = numbers.iter().zip(&messages).filter(|(_, message)| message.id == *id);
    let Some((first, original)) = namesakes.next() else { return Err(error.into()) };
    match namesakes.find(|(_, message)| !message.repeats(original, true)) {
        Some((second, _)) => {
            bail!("nothing was enqueued: line {second}: the id {id:?} is on line {first} too, with a different message")
        }
        None => bail!("nothing was enqueued: line {first}: {error}"),
    }
}

/// The messages, and the number of each one's line.
fn read(path: &Path) -> Result<(Vec<usize>, Vec<Message>)> {
    let (input, size): (Box<dyn Read>, _) = if path != "-" {
        let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        let size = file.metadata().ok().filter(|facts| facts.is_file()).map(|facts| facts.len());
        (Box::new(file), size)
    } else if stdin().is_terminal() {
        // A bar would draw over what is being typed.
        return Ok(line::messages(stdin()).collect::<Result<_, _>>()?);
    } else {
        (Box::new(stdin()), None)
    };
    Ok(line::messages(progress::bytes("reading", size).wrap_read(input)).collect::<Result<_, _>>()?)
}
