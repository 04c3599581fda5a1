//! The soak: a RabbitMQ cluster, PostgreSQL, three relays and three consumers, through a schedule of faults.

use crate::faults::{self, Fault, MIX, Target, Targets};
use crate::run::{Service, come_to_rest, declare_queue, follow, judge, role, start};
use crate::{Client, levels};
use ackord_testkit::{Proxy, Server};
use ackord_tests::{Cue, Role, Sending, Style, Usage};
use anyhow::Result;
use clap::value_parser;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

/// How many faults' worth of orders the sender is ahead, so that every fault falls while orders are on their way.
const LEAD: i64 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// How many orders are committed. Each customer, and so each key, has a hundred
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(i64).range(10_000..=100_000_000))]
    orders: i64,
    /// The least number of faults
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u16).range(1..=5000))]
    faults: u16,
    /// The AMQP client
    #[arg(long, value_enum, default_value = "lapin")]
    client: Client,
    /// Decides the order of the faults and their targets
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub async fn run(Options { orders, faults, client, seed }: Options) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (schedule, customers) = (faults::schedule(faults.into(), &mut random), orders / 100);
    println!("3 RabbitMQ nodes through {}, PostgreSQL, 3 relays, 3 consumers", client.name());
    println!("{orders} orders under {customers} keys, {} faults, seed {seed}", schedule.len());
    let database = Server::postgres();
    let service = Service::create(database.url()).await?;
    let sending = Sending { per_transaction: customers.min(500), customers, roll_back_every: None };
    let targets = set_up(database, client, sending).await?;

    let elders = [targets.relays[0].lock().await.process.id(), targets.consumers[0].lock().await.process.id()];
    let (began, mut samples) = (Instant::now(), [Vec::new(), Vec::new()]);
    let sampling = async {
        loop {
            samples.iter_mut().zip(elders).for_each(|(samples, elder)| samples.extend(Usage::of(elder)));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let worked = tokio::select! {
        worked = strike(&targets, &service, &schedule, orders, &mut random) => worked,
        never = sampling => never,
    };
    println!("{:>4} s  ended", began.elapsed().as_secs());
    if worked.is_ok() {
        for (fault, _, name) in MIX {
            println!("{:>6}  {name}", schedule.iter().filter(|struck| **struck == fault).count());
        }
    }
    let level = levels::judge("the first relay", &samples[0]).and(levels::judge("the first consumer", &samples[1]));
    let judged = judge(&service, &service).await;
    targets.ensure_alive().await.and(worked).and(judged).and(level)
}

async fn set_up(database: Server, client: Client, sending: Sending) -> Result<Targets> {
    fn target<T>(inner: T) -> Target<T> {
        Arc::new(inner.into())
    }
    let nodes = Server::rabbitmq_cluster(3);
    declare_queue(&nodes).await?;
    let proxies: Vec<_> = nodes.iter().map(|node| Proxy::to(node.url())).collect();
    let near = |node: usize| {
        let hosts: Vec<_> = proxies.iter().cycle().skip(node).take(3).map(Proxy::url).collect();
        role(client.url(&hosts), &database.url())
    };
    let consumers = [Style::Batch, Style::Shared, Style::Batch].into_iter().enumerate();
    let consumers = consumers.map(|(node, style)| start(Role { handler: Some(style), ..near(node) }).map(target));
    Ok(Targets {
        consumers: consumers.collect::<Result<_>>()?,
        relays: (0..3).map(|node| start(Role { relay: true, ..near(node) }).map(target)).collect::<Result<_>>()?,
        sender: target(start(Role { sending: Some(sending), ..near(0) })?),
        proxies: Arc::new(proxies),
        nodes: target(nodes),
        database: target(database),
    })
}

/// Spreads the faults evenly over the orders, and waits for the work to end.
async fn strike(
    targets: &Targets,
    service: &Service,
    schedule: &[Fault],
    orders: i64,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let (began, mut blows) = (Instant::now(), JoinSet::new());
    let share = |step| orders * step / (schedule.len() as i64 + LEAD);
    for (step, &fault) in (1..).zip(schedule) {
        let blow = targets.aim(fault, random).await;
        let before = follow(&service.books, async |_| true).await?;
        targets.sender.lock().await.cue(Cue::PlaceUpTo(share(step + LEAD)));
        let dispatched = follow(&service.books, async |progress| progress > before.max(share(step))).await?;
        blows.spawn_blocking(blow);
        if step % 10 == 0 {
            println!("{:>4} s  fault {step}, at about {dispatched} dispatches", began.elapsed().as_secs());
        }
        while let Some(ended) = blows.try_join_next() {
            ended??;
        }
    }
    blows.join_all().await.into_iter().collect::<Result<()>>()?;
    come_to_rest(service, service, orders).await
}
