//! `GET /metrics`.

use ackord::{Ackord, Mailbox};
use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use metrics::{describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

const BUCKETS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 300.0];
/// Half of Prometheus's default time-out, so that a store which hangs does not hide the other metrics.
const STATS_TIME: Duration = Duration::from_secs(5);
const UPKEEP: Duration = Duration::from_secs(5);

/// A process has one recorder. If the application has installed its own, the counters go there.
static RECORDER: LazyLock<Option<PrometheusHandle>> =
    LazyLock::new(|| PrometheusBuilder::new().set_buckets(&BUCKETS).and_then(PrometheusBuilder::install_recorder).ok());

pub struct Scraper {
    /// Shown even while they are empty, since a rule cannot tell a missing series from a missing service.
    mailboxes: Vec<Mailbox>,
}

impl Scraper {
    pub fn install(mut inboxes: Vec<Mailbox>) -> Self {
        LazyLock::force(&RECORDER);
        describe_counter!("ackord_posts_total", "Requests to enqueue, by the status of the answer.");
        describe_counter!("ackord_posted_messages_total", "Messages in the requests that were accepted.");
        describe_histogram!("ackord_post_seconds", "How long a request to enqueue took.");
        inboxes.push(Mailbox::Outbox);
        Self { mailboxes: inboxes }
    }

    /// Folds samples into their buckets, for ever. Otherwise they pile up until a scrape that may never come.
    pub async fn upkeep() {
        loop {
            tokio::time::sleep(UPKEEP).await;
            RECORDER.iter().for_each(PrometheusHandle::run_upkeep);
        }
    }
}

pub async fn scrape(State(state): State<Arc<(Scraper, Ackord)>>) -> impl IntoResponse {
    let (scraper, ackord) = &*state;
    let stats = tokio::time::timeout(STATS_TIME, ackord.store().stats()).await.ok().and_then(Result::ok);
    // A recorder for this scrape alone, so that no gauge outlives what it measured.
    let snapshot = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&snapshot, || {
        describe_gauge!("ackord_ready", "Whether this process reaches its store and its broker.");
        gauge!("ackord_ready").set(u8::from(ackord.health().is_ready()));
        describe_gauge!("ackord_store_up", "Whether the store answered this scrape.");
        gauge!("ackord_store_up").set(u8::from(stats.is_some()));
        if let Some(mut stats) = stats {
            for mailbox in &scraper.mailboxes {
                stats.entry(mailbox.clone()).or_default();
            }
            ackord::record_stats(&stats);
        }
    });
    let text: String = RECORDER.iter().chain([&snapshot.handle()]).map(PrometheusHandle::render).collect();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
