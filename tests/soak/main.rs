//! Long runs through many faults. `scripts/soak` builds and starts this.

mod cluster;
mod faults;
mod job;
mod levels;
mod run;

use ackord_tests::{Books, Tally};
use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

/// Long runs through many faults, on private servers. Each fails if its tally is wrong.
#[derive(Parser)]
#[command(name = "scripts/soak")]
enum Command {
    /// From business transactions to a transactional handler, on RabbitMQ and SQLite, while the sender, the consumer
    /// and the broker are killed
    Job(job::Options),
    /// Keyed messages through a three-node RabbitMQ cluster and PostgreSQL, with three relays and three consumers
    Cluster(cluster::Options),
    /// Compare the business tables of a run
    Check {
        /// The URL of the database with the orders
        orders: String,
        /// The URL of the database with the dispatches
        dispatches: String,
    },
}

/// An AMQP client.
#[derive(Clone, Copy, ValueEnum)]
enum Client {
    Lapin,
    Amqprs,
}

impl Client {
    fn name(self) -> &'static str {
        match self {
            Self::Lapin => "lapin",
            Self::Amqprs => "amqprs",
        }
    }

    /// The URL of the broker whose nodes have these URLs.
    fn url(self, nodes: &[String]) -> String {
        let hosts: Vec<_> = nodes.iter().map(|url| format!("127.0.0.1:{}", port(url))).collect();
        format!("amqp+{}://{}", self.name(), hosts.join(","))
    }
}

fn port(url: &str) -> &str {
    url.rsplit(':').next().and_then(|rest| rest.split('/').next()).unwrap_or_default()
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Job(options) => job::run(options).await,
        Command::Cluster(options) => cluster::run(options).await,
        Command::Check { orders, dispatches } => {
            let tally = Tally::read(&Books::open(&orders)?, &Books::open(&dispatches)?).await?;
            println!("{tally}");
            ensure!(tally.is_right(), "the dispatches do not match the orders");
            Ok(())
        }
    }
}
