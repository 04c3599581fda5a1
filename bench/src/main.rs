//! Measures ackord beside the bare limit of each kind of work. Run it with `bench/run`.
//!
//! Every measurement is a process of its own, so that none inherits another's memory or connections.

mod cases;
mod lab;
mod report;
mod rows;
mod wire;

use anyhow::{Context, Result, ensure};
use cases::{Case, Measure};
use clap::Parser;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Measures ackord beside the bare limit of each kind of work.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose name contains one of these.
    only: Vec<String>,
    /// How often everything is measured. The table shows medians.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// A shell command to run after each round, such as another library's benchmark.
    #[arg(long)]
    between: Option<String>,
    /// Where to write a chart, as SVG.
    #[arg(long)]
    chart: Option<PathBuf>,
    #[arg(long, hide = true)]
    case: Option<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(case) = options.case {
        let measure = tokio::runtime::Runtime::new()?.block_on(serde_json::from_str::<Case>(&case)?.measure())?;
        println!("{}", serde_json::to_string(&measure)?);
        return Ok(());
    }
    let mut rows = rows::all();
    rows.retain(|row| options.only.is_empty() || options.only.iter().any(|part| row.name.contains(part)));
    ensure!(!rows.is_empty() && options.rounds > 0, "there is nothing to measure");

    let mut rounds = Vec::new();
    for round in 1..=options.rounds {
        let mut measures = BTreeMap::new();
        for case in rows.iter().flat_map(rows::Row::cases) {
            if let std::collections::btree_map::Entry::Vacant(entry) = measures.entry(case) {
                let measure = measure_apart(case)?;
                eprintln!("round {round}: {case:?}: {:.2}", measure.value);
                entry.insert(measure);
            }
        }
        rounds.push(measures);
        if let Some(command) = &options.between {
            ensure!(Command::new("sh").args(["-c", command]).status()?.success(), "the command between rounds failed");
        }
    }
    let results: Vec<_> = rows.iter().map(|row| report::Outcome::of(row, &rounds)).collect();
    println!("{}", report::table(&results));
    options.chart.map_or(Ok(()), |path| std::fs::write(path, report::chart(&results)).context("cannot write the chart"))
}

fn measure_apart(case: Case) -> Result<Measure> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args(["--case", &serde_json::to_string(&case)?]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{case:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}
