use crate::support::assert_config;
use ackord_amqp::{Endpoint, Login};
use ackord_core::ExposeSecret;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn summary(endpoint: &Endpoint) -> String {
    let hosts: Vec<_> = endpoint.hosts.iter().map(ToString::to_string).collect();
    let Login::Plain { user, password } = &endpoint.login else { panic!("no password") };
    format!("{user} {} {} {} {}", password.expose_secret(), hosts.join(","), endpoint.vhost, endpoint.heartbeat)
}

#[test]
fn urls_are_read_as_people_write_them() {
    for (url, expected) in [
        ("amqp://h", "guest guest h:5672 / 10"),
        ("amqp://h/", "guest guest h:5672 / 10"),
        ("amqp://h//", "guest guest h:5672 / 10"),
        (" AMQP://h/%2f\n", "guest guest h:5672 / 10"),
        ("amqps+lapin://u:p%40ss@h/shop/", "u p@ss h:5671 shop 10"),
        ("amqp+amqprs://u:p@,s:s@h?heartbeat=30", "u p@,s:s h:5672 / 30"),
        ("amqp://u:p@a:1,[::1],10.0.0.1:3/a%2Fb", "u p a:1,[::1]:5672,10.0.0.1:3 a/b 10"),
    ] {
        assert_eq!(summary(&Endpoint::parse(url).unwrap()), expected, "{url}");
    }
}

#[test]
fn a_bad_url_is_refused_with_its_cause() {
    for (url, cause) in [
        ("u:s3cret@h", "must start with amqp://"),
        ("amqp://u:s3cret@", "host"),
        ("amqp://u:s3cret@a,,b", "host"),
        ("amqp://u:s3cret@h:99999", "port"),
        ("amqp://u:1/s3cret@h", "percent-encode"),
        ("amqp://u:1?s3cret@h", "percent-encode"),
        ("amqp://u:s3cret%ff@h", "the password is not UTF-8"),
        (&format!("amqp://u:s3cret@h/{}", "v".repeat(256)), "255 bytes"),
        ("amqp://h?password=s3cret", "unknown option \"password\""),
        ("amqp://h?heartbeat=0", "heartbeat must be"),
        ("amqp://h?cacertfile=ca.pem", "need amqps://"),
        ("amqps://h?certfile=me.pem", "together"),
        ("amqps://h?auth_mechanism=external", "needs certfile"),
    ] {
        assert_config(Endpoint::parse(url), cause);
    }
}

const HOSTILE: &str = r"([:/?#@,&=%\[\]\\. \x00\n]|%[0-9a-f]{2}|[a-z0-9]|\PC|heartbeat=){0,12}";

/// A bare pattern would be compiled anew for each case.
fn three(pattern: &str) -> impl Strategy<Value = [String; 3]> + use<> {
    proptest::array::uniform3(proptest::string::string_regex(pattern).unwrap().boxed())
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_url_panics_or_shows_its_password([before, after, rest] in three(HOSTILE)) {
        let parsed = Endpoint::parse(&format!("amqp://u:{before}S3CRET{after}@{rest}"));
        let shown = format!("{parsed:?}");
        prop_assert!(!shown.to_uppercase().contains("S3CRET"), "{shown}");
    }

    #[test]
    fn percent_encoded_parts_come_back_whole(parts in three(r"[\PC:/?#@,%]{1,12}")) {
        let [user, password, vhost] = parts.each_ref().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let endpoint = Endpoint::parse(&format!("amqp://{user}:{password}@h/{vhost}")).unwrap();
        prop_assert_eq!(summary(&endpoint), format!("{} {} h:5672 {} 10", parts[0], parts[1], parts[2]));
    }
}
