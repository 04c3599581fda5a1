//! Counters belong to the process, so each test that reads one has a consumer of its own.

use crate::PATIENCE;
use crate::mock::Mock;
use crate::service::{SECRET, Service, deliver};
use ackord::{Mailbox, State};
use ackord_testkit::eventually;
use axum::http::StatusCode;
use serde_json::json;
use std::collections::BTreeSet;

fn value(metrics: &str, series: &str) -> f64 {
    let found = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("no {series} in:\n{metrics}")).parse().unwrap()
}

/// A service with a handled message, a dead one, and one that waits behind that.
async fn troubled(queue: &str) -> Service {
    let mock = Mock::closed()
        .open(|seen, _| async move { if seen.text() == "bad" { StatusCode::BAD_REQUEST } else { StatusCode::OK } });
    let service = Service::start(&deliver(queue, &format!("{}/{SECRET}", mock.url))).await;
    let line = |body: &str, key: &str| json!({ "id": body, "topic": queue, "key": key, "body": body });
    service.send(json!([line("good", "1"), line("bad", "2"), line("behind", "2")])).await;
    for (id, state) in [("good", State::Confirmed), ("bad", State::Dead), ("behind", State::Pending)] {
        service.reaches(queue, id, state).await;
    }
    service.counts(&Mailbox::Outbox, State::Confirmed, 3).await;
    service
}

#[tokio::test]
async fn a_scrape_shows_what_is_dead_blocked_and_waiting() {
    let service = troubled("scraped").await;
    let deaths = r#"ackord_settled_total{mailbox="inbox:scraped",state="dead"}"#;
    eventually("the death is counted", PATIENCE, async || value(&service.metrics().await, deaths) == 1.0).await;
    let metrics = service.metrics().await;
    for (series, expected) in [
        (r#"ackord_messages{mailbox="inbox:scraped",state="dead"}"#, 1.0),
        (r#"ackord_messages{mailbox="inbox:scraped",state="pending"}"#, 1.0),
        (r#"ackord_messages{mailbox="outbox",state="confirmed"}"#, 3.0),
        (r#"ackord_blocked_keys{mailbox="inbox:scraped"}"#, 1.0),
        (r#"ackord_oldest_waiting_seconds{mailbox="outbox"}"#, 0.0),
        (r#"ackord_settled_total{mailbox="inbox:scraped",state="confirmed"}"#, 1.0),
        (r#"ackord_deliveries_total{mailbox="inbox:scraped",result="new"}"#, 3.0),
        (r#"ackord_attempt_seconds_bucket{mailbox="inbox:scraped",le="+Inf"}"#, 2.0),
        ("ackord_store_up", 1.0),
        ("ackord_ready", 1.0),
    ] {
        assert_eq!(value(&metrics, series), expected, "{series}");
    }
    assert!(value(&metrics, r#"ackord_posts_total{status="200"}"#) >= 1.0);
    assert!(!metrics.contains(SECRET));

    let age = r#"ackord_oldest_waiting_seconds{mailbox="inbox:scraped"}"#;
    let before = value(&metrics, age);
    eventually("the age grows", PATIENCE, async || value(&service.metrics().await, age) > before).await;
}

#[tokio::test]
async fn an_empty_inbox_shows_zeros_under_its_exact_name() {
    let mock = Mock::closed();
    let names = [("a\"} 1\nforged{b=\"", r#"a\"} 1\nforged{b=\""#), (r#"c\"\"#, r#"c\\\"\\"#), (r"d\\n", r"d\\\\n")];
    let config: String = names.iter().map(|(name, _)| deliver(name, &mock.url)).collect();
    let metrics = Service::start(&config).await.metrics().await;
    for (_, label) in names {
        assert_eq!(value(&metrics, &format!("ackord_blocked_keys{{mailbox=\"inbox:{label}\"}}")), 0.0);
        assert_eq!(value(&metrics, &format!("ackord_settled_total{{mailbox=\"inbox:{label}\",state=\"dead\"}}")), 0.0);
    }
    assert!(metrics.lines().all(|line| line.is_empty() || line.starts_with("# ") || line.starts_with("ackord_")));
}

#[tokio::test]
async fn the_docs_and_the_sample_rules_name_the_real_metrics() {
    let metrics = troubled("documented").await.metrics().await;
    let families = |mark| metrics.lines().filter_map(move |line| line.strip_prefix(mark)?.split(' ').next());
    let real: BTreeSet<_> = families("# TYPE ").map(String::from).collect();
    assert!(real.iter().eq(families("# HELP ").collect::<BTreeSet<_>>()), "one lacks its help:\n{metrics}");

    let named_in = |file: &str| -> BTreeSet<String> {
        let text = std::fs::read_to_string(format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        words.filter(|word| word.starts_with("ackord_")).map(Into::into).collect()
    };
    assert_eq!(named_in("telemetry.md"), real);
    let ruled = named_in("alert-rules.yml");
    assert!(ruled.len() >= 4 && ruled.is_subset(&real), "{ruled:?}");
}
