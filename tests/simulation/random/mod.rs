//! Random schedules of messages and faults, after each of which every promise is checked.
//!
//! `ACKORD_SCHEDULES` sets how many are run, and `ACKORD_SEED` the seed of the first.

mod application;
mod cluster;
mod generate;
mod promises;
mod run;
mod schedule;

use generate::schedules;
use parking_lot::Mutex;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use run::{Story, run};
use schedule::Schedule;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const SCHEDULES: u64 = 1000;

/// Promises kept on a quiet day would prove nothing, so a full run must have each of these in some journal.
const HARD_CASES: &[&str] = &[
    "abandoned: true",
    "\"alone\":true",
    "process died",
    "missed its deadline",
    "panicked",
    "shares a transaction",
    "NO_ROUTE",
    "Suspect",
    "nacked",
    "Purged",
    "dead: true",
    "\"resends\":1",
    "no_receipt",
    "during an outage",
    "Remember",
    "Forget",
    "Announced",
];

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
fn try_seed(seed: u64, unseen: &Mutex<Vec<&str>>) -> Result<(), String> {
    let mut runner = runner(seed);
    let tree = schedules().new_tree(&mut runner).unwrap();
    let test = |schedule| {
        let story = run(&schedule);
        if !unseen.lock().is_empty() {
            let journal = story.journal.to_string();
            unseen.lock().retain(|sign| !journal.contains(sign));
        }
        breaches(&story).pop().map_or(Ok(()), |breach| Err(TestCaseError::fail(breach)))
    };
    let Err(TestError::Fail(_, smallest)) = runner.run_one(tree, test) else { return Ok(()) };
    let story = run(&smallest);
    let (journal, breaches) = (&story.journal, breaches(&story).join("\n"));
    Err(format!("{journal}\n{smallest:?}\n\n{breaches}\nrepeat with ACKORD_SEED={seed} ACKORD_SCHEDULES=1"))
}

#[test]
fn every_schedule_keeps_the_promises() {
    let (first, count) = (setting("ACKORD_SEED", 0), setting("ACKORD_SCHEDULES", SCHEDULES));
    let (next, end, unseen) = (AtomicU64::new(first), first + count, Mutex::new(HARD_CASES.to_vec()));
    let work = || {
        let mut seeds = std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|seed| *seed < end);
        seeds.try_for_each(|seed| try_seed(seed, &unseen)).inspect_err(|_| next.store(end, SeqCst))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap()).unwrap_or_else(|story| panic!("\n{story}"));
    });
    let unseen = unseen.into_inner();
    assert!(count < SCHEDULES || unseen.is_empty(), "no schedule had any of {unseen:?}");
}

#[test]
fn a_seed_replays_identically() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| run(&schedule(seed)));
        assert!(first.journal == second.journal && first.mended == second.mended, "seed {seed} ran differently");
    }
    assert!(run(&schedule(0)).journal != run(&schedule(1)).journal);
}
