//! The real engine, in this process, against the shared servers.
//!
//! A test is named `topic::behaviour::broker_store`. `ACKORD_TEST_FULL=1` runs the crowded ones at full size everywhere.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

/// Defines a module's `trials`: each `async fn(Lab)` on each of the set-ups that it is listed under.
macro_rules! trials {
    ($($setups:expr => $($test:ident),+;)+) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let mut trials = Vec::new();
            $($(
                let name = format!("{}::{}", module_path!().trim_start_matches("engine::"), stringify!($test));
                trials.extend($setups.iter().map(|setup| setup.trial(&name, |lab| Box::pin($test(lab)))));
            )+)+
            trials
        }
    };
}

mod alone;
mod batches;
mod cleanup;
mod deaths;
mod duplicates;
mod end_to_end;
mod harness;
mod hostile;
mod lab;
mod leases;
mod lost;
mod order;
mod outsider;
mod plain_clients;
mod priority;
mod publishing;
mod receipts;
mod seen;
mod setup;
mod sources;
mod stalls;
mod timing;
mod transactions;
mod urls;

/// Most tests spend their time waiting, so more run at once than there are cores.
const THREADS: usize = 8;

fn main() {
    let mut arguments = libtest_mimic::Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    // The longest come first.
    let trials = [
        lost::trials(),
        order::trials(),
        leases::trials(),
        publishing::trials(),
        cleanup::trials(),
        alone::trials(),
        batches::trials(),
        deaths::trials(),
        duplicates::trials(),
        end_to_end::trials(),
        harness::trials(),
        hostile::trials(),
        plain_clients::trials(),
        priority::trials(),
        receipts::trials(),
        sources::trials(),
        stalls::trials(),
        timing::trials(),
        transactions::trials(),
        urls::trials(),
    ];
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit();
}
