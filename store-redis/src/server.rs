//! What a server must be like before messages are trusted to it. It is checked on every new connection, since a
//! restart or a failover can bring other settings.

use crate::address::Address;
use crate::errors::{damaged, translate};
use crate::script::{CREATE, FORBIDDEN};
use ackord_core::Error;
use redis::InfoDict;
use redis::aio::MultiplexedConnection;
use std::collections::HashMap;

/// The layout of keys and records that this release writes. A store's `min-format` is the oldest that may use it.
const FORMAT: u32 = 1;

/// Checks the server, makes the store if it is missing, and returns its identity. A store that has vanished is made
/// again under the identity that is `known`.
pub(crate) async fn open(
    client: &mut MultiplexedConnection,
    address: &Address,
    known: Option<&String>,
) -> Result<String, Error> {
    check_info(&redis::cmd("INFO").query_async(client).await.map_err(translate)?)?;
    check_fsync(client, address.assume_fsync).await?;
    let prefix = &address.prefix;
    let forbidden: Vec<String> = FORBIDDEN.call(prefix, None).send(client).await.map_err(translate)?;
    if !forbidden.is_empty() {
        let commands = forbidden.join(", ");
        return Err(Error::config(format!(
            "the Redis user may not run {commands}; grant them, with the keys ~{prefix}:* and the channel &{prefix}:wake"
        )));
    }

    // Reading first lets an existing store open on a server that is full or read-only.
    let mut read = redis::cmd("HMGET");
    read.arg(format!("{prefix}:store")).arg("identity").arg("min-format");
    let mut header: (Option<String>, Option<u32>) = read.query_async(client).await.map_err(translate)?;
    if header.0.is_none() {
        let identity = known.cloned().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        header = CREATE.call(prefix, None).arg(identity).arg(FORMAT).send(client).await.map_err(translate)?;
    }
    match header {
        (Some(identity), Some(..=FORMAT)) => Ok(identity),
        (Some(_), Some(needed)) => Err(Error::config(format!(
            "a newer ackord has marked this Redis store incompatible: it needs format {needed}, and this release knows \
             {FORMAT}; upgrade ackord"
        ))),
        _ => Err(damaged()),
    }
}

fn check_info(info: &InfoDict) -> Result<(), Error> {
    let field = |name| info.get::<String>(name).unwrap_or_default();
    // While it loads its data, a server reports that it keeps no append-only file.
    if field("loading") == "1" || field("async_loading") == "1" {
        return Err(Error::unavailable("Redis is loading its data"));
    }
    let version = field("redis_version");
    if version.split('.').next().and_then(|major| major.parse().ok()) < Some(7_u32) {
        return Err(Error::config(format!("the Redis server has version {version:?}; ackord needs 7 or later")));
    }
    if field("cluster_enabled") == "1" {
        return Err(Error::config("ackord does not support Redis Cluster; use a server with `cluster-enabled no`"));
    }
    if field("slave_read_only") == "0" {
        return Err(Error::config(
            "Redis is a replica with `replica-read-only no`, so it could forget what is written; connect to the primary",
        ));
    }
    let appendonly = if field("aof_enabled") == "1" { "yes" } else { "no" };
    require("maxmemory-policy", &field("maxmemory_policy"), "noeviction", "evict messages when it is full")?;
    require("appendonly", appendonly, "yes", "forget messages when it restarts")
}

/// `INFO` does not show these settings, and managed services often forbid `CONFIG`.
async fn check_fsync(client: &mut MultiplexedConnection, is_assumed: bool) -> Result<(), Error> {
    const NEEDED: [(&str, &str); 2] = [("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
    let mut read = redis::cmd("CONFIG");
    read.arg("GET").arg(&NEEDED.map(|(name, _)| name));
    let settings: HashMap<String, String> = match read.query_async(client).await {
        Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => HashMap::new(),
        reply => reply.map_err(translate)?,
    };
    NEEDED.into_iter().try_for_each(|(name, needed)| match settings.get(name) {
        Some(found) => require(name, found, needed, "forget its latest messages in a power cut"),
        None if is_assumed => Ok(()),
        None => Err(Error::config(format!(
            "Redis does not show its {name} setting; allow CONFIG GET, or make sure of `{name} {needed}` and add \
             ?assume_fsync=true to the URL"
        ))),
    })
}

fn require(name: &str, found: &str, needed: &str, harm: &str) -> Result<(), Error> {
    if found == needed {
        return Ok(());
    }
    Err(Error::config(format!("Redis has `{name} {found}`, so it could {harm}; set `{name} {needed}` in redis.conf")))
}
