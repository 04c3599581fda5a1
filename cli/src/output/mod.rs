//! Data for stdout, and logs and progress for stderr. Nothing here lets a message's text act on a terminal.

pub mod log;
pub mod progress;
pub mod text;

use anyhow::{Context, Result};
use serde::Serialize;
use std::io::{self, BufWriter, ErrorKind, Write};
use text::inert;

/// The reader of stdout has gone.
#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("stdout is closed")
    }
}

impl std::error::Error for Closed {}

/// Prints each text as one line, and flushes.
pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    write(|out| lines.into_iter().try_for_each(|line| writeln!(out, "{}", inert(line.as_ref()))))
}

/// Prints each value as one line of JSON, and flushes.
pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    write(|out| values.into_iter().try_for_each(|value| writeln!(out, "{}", inert(&serde_json::to_string(&value)?))))
}

/// Prints text that ackord made itself, as it is.
pub fn verbatim(text: &[u8]) -> Result<()> {
    write(|out| out.write_all(text))
}

fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write to stdout"),
    }
}
