//! The service, on SQLite.

use super::command::{ackord, child_peak_mib, line};
use super::{Load, Measure, rate};
use crate::lab::{BrokerKind, Lab, StoreKind};
use crate::wire::Wire;
use ackord::{Mailbox, State};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::process::Child;
use tokio::time::sleep;

const TOKEN: &str = "a-token-for-the-benchmark-alone";

/// An endpoint that does nothing but count.
async fn endpoint() -> Result<(String, Arc<AtomicUsize>)> {
    let (listener, calls) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicUsize::new(0)));
    let (url, counter) = (format!("http://{}/", listener.local_addr()?), calls.clone());
    let count = async move |_: axum::body::Bytes| {
        counter.fetch_add(1, Relaxed);
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(count)).into_future());
    Ok((url, calls))
}

fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(ackord_tls::TlsFiles::default().client_config()?)
        .no_proxy()
        .build()?)
}

/// Posts one message at a time from each of 32 connections.
async fn post_all(url: &str, queue: &str, load: Load) -> Result<Measure> {
    let (client, lines) = (client()?, (0..load.count).map(|_| line(queue, load)).collect::<Result<Vec<_>>>()?);
    let post = async |line: String| {
        let request = client.post(url).bearer_auth(TOKEN).header("content-type", "application/json");
        request.body(line).send().await?.error_for_status()?.bytes().await?;
        Ok(())
    };
    rate(load.count, stream::iter(lines).map(post).buffer_unordered(32).try_collect()).await
}

/// Starts `ackord run`, and returns it with its address once it answers.
async fn service(lab: &Lab, deliver: &str) -> Result<(Child, String)> {
    let address = TcpListener::bind("127.0.0.1:0").await?.local_addr()?;
    let config = lab.folder.path().join("ackord.toml");
    std::fs::write(&config, format!("listen = \"{address}\"\n{deliver}"))?;
    let mut child = ackord(lab)?.args(["run", "--config"]).arg(config).env("ACKORD_SEND_TOKEN", TOKEN).spawn()?;
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(child.try_wait()?.is_none(), "the service has ended");
        sleep(Duration::from_millis(5)).await;
    }
    Ok((child, format!("http://{address}")))
}

/// Waits until the service has settled everything, and checks how much that was.
async fn expect_confirmed(lab: &Lab, mailbox: &Mailbox, count: usize) -> Result<()> {
    while lab.store.busy(mailbox).await? {
        sleep(Duration::from_millis(20)).await;
    }
    lab.expect_messages(mailbox, State::Confirmed, count).await
}

pub async fn bare(load: Load) -> Result<Measure> {
    let (url, calls) = endpoint().await?;
    let measure = post_all(&url, "bench", load).await?;
    ensure!(calls.load(Relaxed) == load.count, "the endpoint saw {calls:?} posts");
    Ok(measure)
}

/// The service relays to RabbitMQ meanwhile.
pub async fn post(load: Load) -> Result<Measure> {
    let (lab, wire) = (Lab::open(StoreKind::Sqlite).await?, Wire::open(BrokerKind::Lapin).await?);
    let (child, url) = service(&lab, "").await?;
    let measure = post_all(&format!("{url}/v1/messages"), &wire.queue, load).await?;
    expect_confirmed(&lab, &Mailbox::Outbox, load.count).await?;
    wire.close(load.count).await?;
    Ok(Measure { peak_mib: child_peak_mib(&child)?, ..measure })
}

pub async fn deliver(load: Load) -> Result<Measure> {
    let (lab, wire) = (Lab::open(StoreKind::Sqlite).await?, Wire::open(BrokerKind::Lapin).await?);
    wire.fill(load, false).await?;
    let (url, calls) = endpoint().await?;
    let mut child = None;
    let work = async {
        child = Some(service(&lab, &format!("[[deliver]]\nqueue = \"{}\"\nurl = \"{url}\"\n", wire.queue)).await?.0);
        while calls.load(Relaxed) < load.count {
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    let measure = rate(load.count, work).await?;
    expect_confirmed(&lab, &Mailbox::inbox(&wire.queue), load.count).await?;
    let peak_mib = child.as_ref().map_or(Ok(0.0), child_peak_mib)?;
    wire.close(0).await?;
    Ok(Measure { peak_mib, ..measure })
}
