//! Whether a long-lived process stays level.

use ackord_tests::Usage;
use anyhow::{Result, ensure};

/// Prints the medians of each quarter of a run. The first is the warm-up, and the last must be level with the second.
pub fn judge(name: &str, samples: &[Usage]) -> Result<()> {
    ensure!(samples.len() >= 4, "{name} was sampled only {} times", samples.len());
    let medians = |figure: fn(&Usage) -> usize| -> [usize; 4] {
        std::array::from_fn(|quarter| {
            let part = &samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4];
            let mut figures: Vec<_> = part.iter().map(figure).collect();
            figures.sort_unstable();
            figures[figures.len() / 2]
        })
    };
    let (memory, files) = (medians(|usage| usage.memory), medians(|usage| usage.files));
    println!("{name}, by quarter: {memory:?} MiB resident, {files:?} open files");
    // An allocator keeps what the largest batch needed, and the pools hold up to 12 connections.
    ensure!(memory[3] <= memory[1] + memory[1] / 4 + 8, "the memory of {name} grows");
    ensure!(files[3] <= files[1] + 12, "the open files of {name} grow");
    Ok(())
}
