//! The command line, on SQLite.

use super::consume::EFFECT;
use super::{Load, Measure, peak_mib, rate};
use crate::lab::{Backend, BrokerKind, Lab, StoreKind};
use crate::wire::Wire;
use ackord::{Mailbox, State, line::Line};
use anyhow::{Context, Result, bail, ensure};
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// The `ackord` that was built beside this program.
pub fn ackord(lab: &Lab) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("ackord"));
    command.env("ACKORD_STORE", &lab.url).env("ACKORD_BROKER", BrokerKind::Lapin.url()).env("RUST_LOG", "error");
    command.stdout(Stdio::null()).kill_on_drop(true);
    Ok(command)
}

pub fn child_peak_mib(child: &Child) -> Result<f64> {
    peak_mib(child.id().context("the command has ended")?)
}

pub async fn bare_inserts(load: Load) -> Result<Measure> {
    let lab = Lab::open(StoreKind::Sqlite).await?;
    let Backend::Sqlite(store) = &lab.backend else { bail!("this case needs SQLite") };
    let (mut db, body) = (store.connection()?, load.body());
    let work = async {
        let tx = db.transaction()?;
        tx.execute("CREATE UNIQUE INDEX ids ON effects (id)", [])?;
        for _ in 0..load.count {
            tx.prepare_cached(EFFECT)?.execute((uuid::Uuid::now_v7().to_string(), &body[..]))?;
        }
        Ok(tx.commit()?)
    };
    let measure = rate(load.count, work).await?;
    lab.expect_rows("effects", load.count).await?;
    Ok(measure)
}

pub fn line(queue: &str, load: Load) -> Result<String> {
    Ok(serde_json::to_string(&Line::from(load.message(queue, 0, &load.body())))? + "\n")
}

pub async fn send_file(load: Load) -> Result<Measure> {
    let lab = Lab::open(StoreKind::Sqlite).await?;
    let file = lab.folder.path().join("messages.jsonl");
    std::fs::write(&file, (0..load.count).map(|_| line("bench", load)).collect::<Result<String>>()?)?;
    let mut peak_mib = 0.0;
    let work = async {
        let mut child = ackord(&lab)?.args(["send", "--file"]).arg(&file).spawn()?;
        while child.try_wait()?.is_none() {
            peak_mib = child_peak_mib(&child).unwrap_or(peak_mib);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    let measure = rate(load.count, work).await?;
    lab.expect_messages(&Mailbox::Outbox, State::Pending, load.count).await?;
    Ok(Measure { peak_mib, ..measure })
}

pub async fn receive(load: Load) -> Result<Measure> {
    let (lab, wire) = (Lab::open(StoreKind::Sqlite).await?, Wire::open(BrokerKind::Lapin).await?);
    let deliveries = wire.fill(load, true).await?;
    let mut child = ackord(&lab)?.args(["receive", &wire.queue, "--until-idle"]).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::with_capacity(1 << 16, child.stdout.take().context("no output")?).lines();
    let work = async {
        for _ in 0..load.count {
            lines.next_line().await?.context("too few lines")?;
        }
        Ok(())
    };
    let measure =
        Measure { value: rate(deliveries, work).await?.value, limit: None, peak_mib: child_peak_mib(&child)? };
    ensure!(lines.next_line().await?.is_none() && child.wait().await?.success(), "too many lines, or a failure");
    wire.close(0).await?;
    Ok(measure)
}
