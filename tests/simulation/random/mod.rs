//! Random schedules of messages and faults, after each of which every promise is checked.
//!
//! `ACKORD_SCHEDULES` sets how many are run, and `ACKORD_SEED` the seed of the first.

mod application;
mod cluster;
mod promises;
mod run;
mod schedule;

use crate::world::Event;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use run::{Story, run};
use schedule::{Schedule, schedules};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn runner(seed: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config {
        cases: 1,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    })
}

fn schedule(seed: u64) -> Schedule {
    schedules().new_tree(&mut runner(seed)).unwrap().current()
}

fn breaches(story: &Story) -> Vec<String> {
    promises::CHECKS.iter().filter_map(|(name, check)| Some(format!("{name}: {}", check(story).err()?))).collect()
}

/// Runs the schedule of `seed`. If it breaks a promise, the error tells the story of the smallest one that still does.
fn try_seed(seed: u64) -> Result<(), String> {
    let mut runner = runner(seed);
    let tree = schedules().new_tree(&mut runner).unwrap();
    let test = |schedule| breaches(&run(&schedule)).pop().map_or(Ok(()), |breach| Err(TestCaseError::fail(breach)));
    let Err(TestError::Fail(_, smallest)) = runner.run_one(tree, test) else { return Ok(()) };
    let story = run(&smallest);
    let (journal, breaches) = (&story.journal, breaches(&story).join("\n"));
    Err(format!("{journal}\n{smallest:?}\n\n{breaches}\nrepeat with ACKORD_SEED={seed} ACKORD_SCHEDULES=1"))
}

#[test]
fn every_schedule_keeps_the_promises() {
    let first = setting("ACKORD_SEED", 0);
    let (next, end) = (AtomicU64::new(first), first + setting("ACKORD_SCHEDULES", 1000));
    let work = || {
        let mut seeds = std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|seed| *seed < end);
        seeds.try_for_each(try_seed).inspect_err(|_| next.store(end, SeqCst))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap()).unwrap_or_else(|story| panic!("\n{story}"));
    });
}

#[test]
fn a_seed_replays_identically() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| run(&schedule(seed)));
        assert!(first.journal == second.journal && first.mended == second.mended, "seed {seed} ran differently");
    }
    assert!(run(&schedule(0)).journal != run(&schedule(1)).journal);
}

/// Promises kept on a quiet day would prove nothing.
#[test]
fn schedules_reach_the_hard_cases() {
    let mut missing = vec![
        "abandoned: true",
        "alone: true",
        "process died",
        "missed its deadline",
        "panicked",
        "NO_ROUTE",
        "Suspect",
        "nacked",
        "Purged",
        "dead: true",
        "resends: 1",
        "next: Remember",
        "next: Forget",
        "Announced",
    ];
    for seed in 0..500 {
        let story = run(&schedule(seed));
        let events = story.journal.events().filter(|event| !matches!(event, Event::Note(_)));
        let text: String = events.map(|event| format!("{event:?}")).collect();
        missing.retain(|sign| !text.contains(sign));
        if missing.is_empty() {
            return;
        }
    }
    panic!("no schedule had any of {missing:?}");
}
