//! When there is little to do.

use super::enqueue::Writer;
use super::{GRACE, Load, Measure, Via, peak_mib};
use crate::lab::{BrokerKind, Lab, StoreKind};
use crate::report::quantile;
use crate::wire::Wire;
use ackord::{Ackord, Message, Queue};
use anyhow::{Context, Result};
use futures::TryStreamExt;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep};

/// A relay and a consumer on one store, and the moments at which its handler starts.
struct Service {
    lab: Lab,
    wire: Wire,
    ackord: Ackord,
    handled: mpsc::Receiver<Instant>,
}

impl Service {
    async fn start(store: StoreKind) -> Result<Self> {
        let (lab, wire) = (Lab::open(store).await?, Wire::open(BrokerKind::Lapin).await?);
        let (report, handled) = mpsc::channel(16);
        let ackord = Ackord::builder(lab.store.clone(), ackord::broker(&BrokerKind::Lapin.url())?)
            .consume(Queue::new(&wire.queue), async move |_: Message| Ok(report.send(Instant::now()).await?))
            .start()
            .await?;
        Ok(Self { lab, wire, ackord, handled })
    }

    async fn close(self) -> Result<()> {
        self.ackord.shutdown(GRACE).await?;
        self.wire.close(0).await?;
        self.lab.close().await
    }
}

/// From before the business transaction to the handler, beside a bare publish-to-delivery plus three bare commits.
///
/// At 100 a second it takes the 99th percentile of each. After a quiet minute it takes the worst of five services.
pub async fn commit_to_handler(store: StoreKind, after_quiet: bool) -> Result<Measure> {
    let (services, samples, gap) = if after_quiet { (5, 1, 200) } else { (1, 600, 10) };
    let body = Load { count: 1, size: 256, keys: 0 }.body();
    let mut sets = Vec::new();
    for _ in 0..services {
        let (service, bare) = (Service::start(store).await?, Wire::open(BrokerKind::Lapin).await?);
        let (writer, subscription) = (Writer::open(&service.lab, Via::Rust).await?, bare.subscribe(1000).await?);
        sets.push((service, writer, bare, subscription));
    }
    let mut ticks = tokio::time::interval(Duration::from_millis(gap));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let [mut whole, mut deliveries, mut commits] = [const { Vec::new() }; 3];
    let millis = |from: Instant, to: Instant| (to - from).as_secs_f64() * 1000.0;
    for is_warm_up in [true, false] {
        let samples = if is_warm_up { 3 } else { samples };
        [&mut whole, &mut deliveries, &mut commits].into_iter().for_each(Vec::clear);
        sleep(Duration::from_secs(if after_quiet && !is_warm_up { 60 } else { 0 })).await;
        for (service, writer, bare, (_, consumer)) in &mut sets {
            for _ in 0..samples {
                ticks.tick().await;
                let began = Instant::now();
                writer.commit(&body, Some(&service.wire.queue)).await?;
                whole.push(millis(began, service.handled.recv().await.context("the handler is gone")?));
            }
            for _ in 0..samples {
                ticks.tick().await;
                let began = Instant::now();
                let delivered =
                    async { anyhow::Ok((consumer.try_next().await?.context("no delivery")?, Instant::now())) };
                let ((), (delivery, at)) = tokio::try_join!(bare.publish("bare".into(), &body), delivered)?;
                deliveries.push(millis(began, at));
                let began = Instant::now();
                writer.commit(&body, None).await?;
                commits.push(millis(began, Instant::now()));
                delivery.ack(Default::default()).await?;
            }
        }
    }
    let limit = quantile(deliveries, 0.99) + 3.0 * quantile(commits, 0.99);
    let measure = Measure { value: quantile(whole, 0.99), limit: Some(limit), peak_mib: peak_mib("self")? };
    for (service, _, bare, (channel, _consumer)) in sets {
        channel.close(200, "done".into()).await?;
        bare.close(0).await?;
        service.close().await?;
    }
    Ok(measure)
}

pub async fn idle(store: StoreKind) -> Result<Measure> {
    const WATCH: Duration = Duration::from_secs(8);
    let service = Service::start(store).await?;
    sleep(Duration::from_secs(2)).await;
    let before = cpu_time()?;
    sleep(WATCH).await;
    let value = 100.0 * cpu_time()?.saturating_sub(before).div_duration_f64(WATCH);
    let measure = Measure { value, limit: Some(100.0), peak_mib: peak_mib("self")? };
    service.close().await?;
    Ok(measure)
}

/// The time that this process's threads have spent on a core.
fn cpu_time() -> Result<Duration> {
    let of_thread = |thread: std::io::Result<std::fs::DirEntry>| {
        let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(figures.split(' ').next().context("no figures")?.parse()?))
    };
    std::fs::read_dir("/proc/self/task")?.map(of_thread).sum()
}
