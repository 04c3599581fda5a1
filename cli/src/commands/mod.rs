//! One module for each command.

mod act;
mod check;
mod list;
mod migrate;
mod receive;
mod relay;
mod send;
mod service;
mod show;
mod status;
mod working;

use crate::{Backends, Cli, output};
use anyhow::Result;
use clap::CommandFactory;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Enqueue one message, or a file of them, and print the ids
    Send(send::Send),
    /// Publish the outbox
    Relay(relay::Relay),
    /// Print one JSON line for each new message in a queue
    Receive(receive::Receive),
    /// Count the messages of each mailbox
    Status(status::Status),
    /// Print one line for each message
    List(list::List),
    /// Print a message, its attempts, its receipts, and what blocks it
    Show(show::Show),
    /// Try dead messages again
    Replay(act::Replay),
    /// Remove dead messages
    Discard(act::Selection),
    /// Create or update the store's schema
    Migrate(migrate::Migrate),
    /// Test the store, the broker and the topology, and say how to fix what is wrong
    Check(check::Check),
    /// Run the service: the relay, HTTP intake and delivery, and the dashboard
    Run(service::Run),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub async fn run(self, backends: Backends) -> Result<()> {
        match self {
            Self::Send(command) => command.run(&backends).await,
            Self::Relay(command) => command.run(&backends).await,
            Self::Receive(command) => command.run(&backends).await,
            Self::Status(command) => command.run(&backends).await,
            Self::List(command) => command.run(&backends).await,
            Self::Show(command) => command.run(&backends).await,
            Self::Replay(command) => command.run(&backends).await,
            Self::Discard(selection) => selection.discard(&backends).await,
            Self::Migrate(command) => command.run(&backends).await,
            Self::Check(command) => command.run(backends).await,
            Self::Run(command) => command.run(backends).await,
            Self::Completions { shell } => {
                // The generator panics if a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ackord", &mut script);
                output::verbatim(&script)
            }
        }
    }
}
