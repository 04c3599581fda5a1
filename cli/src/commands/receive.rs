use super::working::Working;
use crate::options::pair;
use crate::{Backends, output, signals};
use ackord::core::handler::{Handled, Job, Shape};
use ackord::core::message::MAX_DELAY;
use ackord::{Ackord, Failure, Handler, Message, Overflow, Queue, Source, async_trait, line::Line};
use anyhow::{Result, bail};
use humantime::parse_duration;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Receive {
    /// The queue. It is declared if it is missing
    queue: String,
    /// The name of the inbox, and the one that senders expect [default: the queue's]
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Take an exchange's messages whose topic fits: * is one word, # any number; may be repeated
    #[arg(long, value_name = "EXCHANGE:PATTERN", value_parser = pair(':'))]
    bind: Vec<(String, String)>,
    /// Where ids are: message_id, correlation_id or header:NAME [default: message_id]
    #[arg(long, value_name = "SOURCE")]
    id_from: Option<Source>,
    /// Where keys are: as for ids, or constant:TEXT for one total order [default: header:ackord-key]
    #[arg(long, value_name = "SOURCE")]
    key_from: Option<Source>,
    /// Declare and bind nothing, so that read permission is enough
    #[arg(long, conflicts_with_all = ["bind", "ttl", "max_length"])]
    existing: bool,
    /// In a new queue: how long a message may wait before the broker dead-letters it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// In a new queue: the most messages that may wait. Senders of more wait and try again
    #[arg(long, value_name = "N")]
    max_length: Option<NonZeroU64>,
    /// Have a full queue dead-letter its oldest message instead
    #[arg(long, requires = "max_length")]
    drop_oldest: bool,
    /// Take dead letters from this queue [default: QUEUE.dead]
    #[arg(long, value_name = "QUEUE")]
    dead_letter_queue: Option<String>,
    #[command(flatten)]
    working: Working,
}

impl Receive {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let (stop, broker) = (signals::stop()?, backends.broker()?);
        let Some(store) = backends.awaited_store(&stop).await? else { return Ok(()) };
        let printer = Printer { stop: stop.clone(), fault: Arc::default() };
        let builder = Ackord::builder(store, broker).relay(false).consume(self.to_queue(), printer.clone());
        self.working.run(builder, &stop).await?;
        match printer.fault.get() {
            Some(fault) => bail!("{fault}; what was not printed stays in the inbox for the next run"),
            None => Ok(()),
        }
    }

    fn to_queue(&self) -> Queue {
        let overflow = if self.drop_oldest { Overflow::DropOldest } else { Overflow::Reject };
        let mut queue = if self.existing { Queue::existing(&self.queue) } else { Queue::new(&self.queue) };
        queue = self.bind.iter().fold(queue, |queue, (exchange, pattern)| queue.bind(exchange, pattern));
        queue = self.consumer.iter().fold(queue, Queue::consumer);
        queue = self.id_from.iter().cloned().fold(queue, Queue::id_from);
        queue = self.key_from.iter().cloned().fold(queue, Queue::key_from);
        queue = self.ttl.into_iter().fold(queue, Queue::ttl);
        queue = self.max_length.iter().fold(queue, |queue, length| queue.max_length(length.get(), overflow));
        queue = self.dead_letter_queue.iter().fold(queue, Queue::dead_letters_from);
        // A slow reader of stdout is no message's fault.
        queue.deadline(MAX_DELAY)
    }
}

/// Handles messages by printing them. Once stdout has failed, it stops the command and charges no message.
#[derive(Clone)]
struct Printer {
    stop: CancellationToken,
    fault: Arc<OnceLock<String>>,
}

#[async_trait]
impl Handler for Printer {
    fn shape(&self) -> Shape {
        Shape { batch: 1000, concurrency: 1, max_concurrency: 1 }
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        let fault = match self.fault.get() {
            Some(fault) => fault,
            None => {
                let lines = job.inputs::<Message>()?.into_iter().map(Line::from);
                let Err(error) = tokio::task::spawn_blocking(|| output::json_lines(lines)).await? else {
                    return Ok(Handled::Done);
                };
                self.fault.get_or_init(|| format!("{error:#}"))
            }
        };
        self.stop.cancel();
        Err(Failure::unavailable(fault.as_str()))
    }
}
