//! A small application on ackord, for tests to harm. Its argument is a [`Role`]; it reads [`Cue`]s and prints [`Event`]s.

mod database;
mod handlers;
mod sender;
mod traps;

use ackord::{Ackord, Fixed, Message, Queue};
use ackord_tests::{Books, Cue, Event, Role};
use anyhow::{Context, Result};
use database::Database;
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use traps::Traps;

const GRACE: Duration = Duration::from_secs(2);
const SIGXFSZ: i32 = 25;

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    let role: Role = serde_json::from_str(&std::env::args().nth(1).context("usage: player ROLE_AS_JSON")?)?;
    let (quota, released) = listen();
    let mut terminated = signal(SignalKind::terminate())?;
    // With this heard, a limit on the size of files makes writes fail, as a full disk does.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;

    let (database, books) = (Database::open(&role.store).await?, Books::open(&role.books)?);
    say(Event::Opened);
    let ackord = start(&role, &database, &books, Traps::new(&role, released)).await?;
    say(Event::Started);
    if let Some(sending) = role.sending {
        tokio::spawn(sender::Sender { database, books, queue: role.queue, sending }.run(quota));
    }
    tokio::select! {
        stopped = ackord.stopped() => stopped?,
        () = report(&ackord) => {}
        _ = terminated.recv() => {}
    }
    let asked = Instant::now();
    ackord.shutdown(GRACE).await?;
    say(Event::Stopped(asked.elapsed()));
    Ok(())
}

async fn start(role: &Role, database: &Database, books: &Books, traps: Traps) -> Result<Ackord> {
    let mut builder = Ackord::builder(database.store(), ackord::broker(&role.broker)?).relay(role.relay);
    let mut queue = Queue::new(&role.queue);
    if let Some((attempts, delay)) = role.retry {
        builder = builder.relay_retry(Fixed::new(attempts, delay));
        queue = queue.retry(Fixed::new(attempts, delay));
    }
    builder = role.lease.into_iter().fold(builder, |builder, lease| builder.lease(lease));
    builder = role.retention.into_iter().fold(builder, |builder, retention| builder.retention(retention));
    queue = role.consumer.iter().fold(queue, Queue::consumer);
    queue = role.deadline.into_iter().fold(queue, Queue::deadline);
    queue = role.concurrency.into_iter().fold(queue, Queue::concurrency);
    if let Some(style) = role.handler {
        builder = builder.consume(queue, traps.around(handlers::make(style, role, database, books, &traps)?));
    }
    for spare in 0..role.spare_queues {
        builder = builder.consume(Queue::new(format!("{}_{spare}", role.queue)), async |_: Message| Ok(()));
    }
    Ok(builder.start().await?)
}

/// Reads cues on a thread, and gives the last order to place and whether traps have been released.
fn listen() -> (watch::Receiver<i64>, watch::Receiver<bool>) {
    let (quota, released) = (watch::Sender::new(0), watch::Sender::new(false));
    let receivers = (quota.subscribe(), released.subscribe());
    std::thread::spawn(move || {
        for cue in serde_json::Deserializer::from_reader(std::io::stdin()).into_iter().map_while(Result::ok) {
            match cue {
                Cue::PlaceUpTo(last) => drop(quota.send_replace(last)),
                Cue::Release => drop(released.send_replace(true)),
            }
        }
        // Whoever started it has gone.
        std::process::exit(1);
    });
    receivers
}

/// Says each change in health and in the number of tasks.
async fn report(ackord: &Ackord) {
    let mut said = [Event::Health(Vec::new()), Event::Tasks(0)];
    loop {
        let problems =
            ackord.health().problems.into_iter().map(|problem| (format!("{:?}", problem.part), problem.reason));
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let now = [Event::Health(problems.collect()), Event::Tasks(tasks)];
        now.iter().filter(|event| !said.contains(event)).cloned().for_each(say);
        said = now;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn say(event: Event) {
    println!("{}", serde_json::json!(event));
}
