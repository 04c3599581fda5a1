//! Arbitrary brokers' URLs. Making a broker connects to nothing, and none is used.

use crate::hostile::like;
use ackord::Error;
use libtest_mimic::Trial;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const SCHEME: &str = r"(amqps?(\+lapin|\+amqprs)?|AMQP|nats|nats\+tls|local|[a-z+]{0,4})(://|://|://|:/|:|)";
const NOISE: &str = r"([:/?#@,&=%\[\]\\. \x00\n]|%[0-9a-f]{2}|[a-z0-9]|[é𝄞\u{202e}]|://|heartbeat=|replicas=){0,8}";

pub fn trials() -> Vec<Trial> {
    vec![Trial::test("urls::no_url_panics_or_shows_its_password", || Ok(no_url_panics_or_shows_its_password()?))]
}

fn no_url_panics_or_shows_its_password() -> Result<(), impl std::fmt::Display> {
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let url = (like(SCHEME), like(NOISE), like(NOISE), like(NOISE))
        .prop_map(|(scheme, before, after, rest)| format!("{scheme}app:{before}S3CRET{after}@{rest}"));
    TestRunner::new(config).run(&url, |url| {
        if let Err(error) = ackord::broker(&url) {
            let shown = format!("{error} {error:?}");
            prop_assert!(matches!(error, Error::Config { .. }) && !shown.to_uppercase().contains("S3CRET"), "{shown}");
        }
        Ok(())
    })
}
