//! The log, on stderr.

use super::{progress, text::inert};
use std::io::{self, Write};
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{EnvFilter, LevelFilter, filter_fn};
use tracing_subscriber::{fmt, prelude::*};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    let asked = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default();
    let levels = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).parse_lossy(&asked);
    let lines = fmt::layer().with_ansi(false).with_writer(|| Stderr).log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_target(false).boxed(),
        Format::Json => lines.json().boxed(),
    };
    let sources = filter_fn(move |event| is_heard(event, &asked));
    // This fails only if a logger is in place, and then there is a log.
    let _ = tracing_subscriber::registry().with(lines).with(sources).with(levels).try_init();
}

/// ackord reports what its clients meet, so their own logs are noise unless asked for by name. Their debugging
/// output is never shown: it dumps frames, and with them passwords and bodies.
fn is_heard(event: &Metadata<'_>, asked: &str) -> bool {
    let source = event.target().split("::").next().unwrap_or_default();
    source.starts_with("ackord") || (*event.level() <= Level::INFO && asked.contains(source))
}

/// Takes one whole event in each write, and keeps it to one line.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", inert(String::from_utf8_lossy(event).trim_end()));
        progress::aside(|| io::stderr().write_all(line.as_bytes()))?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
