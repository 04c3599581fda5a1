//! The main job: two services, each with its SQLite file, and one RabbitMQ between them.

use crate::Client;
use crate::run::{Service, come_to_rest, declare_queue, ensure_alive, follow, judge, role, start};
use ackord_testkit::Server;
use ackord_tests::{Cue, Role, Sending, Style};
use anyhow::Result;
use clap::value_parser;
use std::time::Instant;

/// After each ten orders that commit, one is rolled back.
const SENDING: Sending = Sending { per_transaction: 1, customers: 1000, roll_back_every: Some(11) };

#[derive(clap::Args)]
pub struct Options {
    /// How many orders are committed. A tenth as many are rolled back
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(i64).range(1000..=100_000_000))]
    orders: i64,
    /// How often each of the three is killed
    #[arg(long, default_value_t = 3, value_parser = value_parser!(i64).range(1..=100))]
    kills: i64,
    /// The AMQP client
    #[arg(long, value_enum, default_value = "lapin")]
    client: Client,
}

pub async fn run(Options { orders, kills, client }: Options) -> Result<()> {
    let (folder, broker) = (tempfile::tempdir()?, Server::rabbitmq());
    let file = |name| format!("sqlite://{}/{name}.db", folder.path().display());
    let (shop, dispatch) = (Service::create(file("shop")).await?, Service::create(file("dispatch")).await?);
    let role = |service: &Service| role(client.url(&[broker.url()]), &service.url);
    declare_queue(std::slice::from_ref(&broker)).await?;
    let mut consumer = start(Role { handler: Some(Style::Transactional), ..role(&dispatch) })?;
    let mut sender = start(Role { sending: Some(SENDING), relay: true, ..role(&shop) })?;
    let cue = |committed| Cue::PlaceUpTo(committed + committed / 10);
    println!("RabbitMQ through {}, SQLite: {orders} orders to commit, {} to roll back", client.name(), orders / 10);

    let began = Instant::now();
    let work = async {
        // The sender is kept a little ahead, so that every kill falls while orders are on their way.
        let share = |step| orders * step / (3 * kills + 2);
        for (step, victim) in (1..=3 * kills).zip(["sender", "consumer", "broker"].into_iter().cycle()) {
            let before = dispatch.books.progress().await?;
            sender.cue(cue(share(step + 2)));
            let dispatched = follow(&dispatch.books, async |progress| progress > before.max(share(step))).await?;
            ensure_alive(&mut sender).and(ensure_alive(&mut consumer))?;
            match victim {
                "sender" => sender.restart(),
                "consumer" => consumer.restart(),
                _ => broker.kill(),
            }
            println!("{:>4} s  SIGKILL to the {victim}, at {dispatched} dispatches", began.elapsed().as_secs());
            broker.start();
        }
        come_to_rest(&shop, &dispatch, orders).await
    };
    let worked = work.await;
    println!("{:>4} s  ended", began.elapsed().as_secs());
    let judged = judge(&shop, &dispatch).await;
    ensure_alive(&mut sender).and(ensure_alive(&mut consumer)).and(worked).and(judged)
}
