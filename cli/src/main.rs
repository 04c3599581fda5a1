//! The `ackord` command. It parses, wires and prints; the `ackord` crate decides.

mod backends;
mod commands;
mod options;
mod output;
mod secrets;
mod signals;

use backends::Backends;
use clap::{CommandFactory, Parser};
use commands::Command;
use output::{Closed, log, text::inert};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

const WRONG_CALL: u8 = 2;

/// Carries messages between services without losing or repeating them.
#[derive(Parser)]
#[command(name = "ackord", version, styles = clap::builder::Styles::plain(), after_help = "Exit status: 0 on success, 1 on a failure, 2 on a wrong call.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    backends: Backends,
    /// The form of the log on stderr. RUST_LOG sets its level
    #[arg(long, global = true, env = "ACKORD_LOG_FORMAT", default_value = "text", value_name = "FORMAT", help_heading = options::GLOBAL)]
    log_format: log::Format,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    let (text, status) = match error.downcast_ref::<clap::Error>() {
        Some(help) if !help.use_stderr() => {
            let _ = help.print();
            return ExitCode::SUCCESS;
        }
        Some(wrong) => (explain(wrong), WRONG_CALL.into()),
        // Whoever reads the output has all that they want, as with `ackord list | head`.
        None if error.is::<Closed>() => return ExitCode::SUCCESS,
        None => (format!("error: {}", inert(&secrets::conceal(ackord::core::describe(&*error)))), ExitCode::FAILURE),
    };
    let _ = writeln!(std::io::stderr(), "{text}");
    status
}

fn run() -> anyhow::Result<()> {
    let cli = Cli::try_parse()?;
    log::start(cli.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(cli.command.run(cli.backends));
    // A write to a full pipe never ends, and must not keep the process from exiting.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

/// The parser's error, in which only the parser's own line ends are left as they are.
fn explain(wrong: &clap::Error) -> String {
    // Its plain form would drop escapes from the quoted arguments, which then could not be found.
    let mut text = secrets::conceal(wrong.render().ansi().to_string());
    for given in std::env::args_os().skip(1) {
        for part in given.to_string_lossy().split('=').filter(|part| !part.trim().is_empty()) {
            text = text.replace(part, &inert(part));
        }
    }
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}

/// A mistake in the call that the parser cannot see.
fn wrong_call(reason: &str) -> anyhow::Error {
    Cli::command().error(clap::error::ErrorKind::InvalidValue, reason).into()
}
