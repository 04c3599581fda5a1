//! From a backlog to the broker.

use super::{GRACE, Load, Measure, rate};
use crate::lab::{BrokerKind, Lab, StoreKind};
use crate::wire::Wire;
use ackord::{Ackord, Mailbox, State};
use anyhow::Result;
use std::time::Duration;

pub async fn bare(broker: BrokerKind, load: Load, channels: usize) -> Result<Measure> {
    let wire = Wire::with_channels(broker, channels).await?;
    let measure = rate(load.count, async { wire.fill(load, false).await.map(drop) }).await?;
    wire.close(load.count).await?;
    Ok(measure)
}

/// The time runs from before ackord connects until the last message is settled.
pub async fn relay(store: StoreKind, broker: BrokerKind, load: Load, finished: usize) -> Result<Measure> {
    let (lab, wire) = (Lab::open(store).await?, Wire::open(broker).await?);
    lab.preload(&wire.queue, Load { count: finished, ..load }).await?;
    lab.finish_all().await?;
    lab.preload(&wire.queue, load).await?;
    let builder = Ackord::builder(lab.store.clone(), ackord::broker(&broker.url())?);
    let mut running = None;
    let measure =
        rate(load.count, async { Ok(running.insert(builder.start().await?).idle(Duration::ZERO).await?) }).await?;
    if let Some(ackord) = running {
        ackord.shutdown(GRACE).await?;
    }
    lab.expect_messages(&Mailbox::Outbox, State::Confirmed, load.count + finished).await?;
    if load.keys > 0 {
        wire.expect_order(load.count).await?;
    }
    wire.close(if load.keys > 0 { 0 } else { load.count }).await?;
    lab.close().await?;
    Ok(measure)
}
