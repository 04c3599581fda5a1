//! Private servers, run through `scripts/server`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use url::Url;

use crate::shared::root;
use crate::unique;

const NO_ARGS: [&str; 0] = [];

fn command(action: &str, dir: &Path) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/server"));
    command.arg(action).arg(dir).stdin(Stdio::null());
    command
}

/// Runs `scripts/server`, and returns what it printed.
pub(crate) fn script(action: &str, dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let mut command = command(action, dir);
    let output = command.args(args).output().expect("scripts/server runs");
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

/// A server of one test's own, on loopback. Dropping it kills it and deletes its data.
///
/// Every method blocks until it has taken effect: seconds, for starting RabbitMQ.
#[derive(Debug)]
pub struct Server {
    dir: PathBuf,
    url: String,
}

impl Server {
    /// Starts RabbitMQ.
    pub fn rabbitmq() -> Self {
        Self::rabbitmq_with("")
    }

    /// Starts RabbitMQ with these lines added to `rabbitmq.conf`.
    pub fn rabbitmq_with(extra_config: &str) -> Self {
        Self::create("rabbitmq", &["--config", extra_config])
    }

    /// Starts a RabbitMQ cluster. Any node can be killed and started, but the others cannot be
    /// controlled once the first is dropped.
    pub fn rabbitmq_cluster(nodes: usize) -> Vec<Self> {
        let first = Self::rabbitmq();
        let peer = first.dir.to_str().expect("a UTF-8 path").to_owned();
        std::iter::once(first).chain((1..nodes).map(|_| Self::create("rabbitmq", &["--peer", &peer]))).collect()
    }

    /// Starts PostgreSQL. The URL names its empty `postgres` database.
    pub fn postgres() -> Self {
        Self::create("postgres", &[])
    }

    /// Starts PgBouncer, in transaction mode, before the database of another test server.
    pub fn pgbouncer(postgres_url: &str) -> Self {
        let mut url = Url::parse(postgres_url).expect("a PostgreSQL URL");
        let mut server = Self::create("pgbouncer", &["--peer", &url.port().expect("a port").to_string()]);
        url.set_port(Url::parse(&server.url).unwrap().port()).unwrap();
        server.url = url.into();
        server
    }

    /// Starts a durable Redis. Lines of `extra_config` override its `redis.conf`.
    pub fn redis(extra_config: &str) -> Self {
        Self::create("redis", &["--config", extra_config])
    }

    /// Starts NATS with JetStream.
    pub fn nats() -> Self {
        Self::nats_with("")
    }

    /// Starts NATS. Blocks of `extra_config` override those of the same name in its configuration.
    pub fn nats_with(extra_config: &str) -> Self {
        Self::create("nats", &["--config", extra_config])
    }

    /// Starts a NATS cluster. JetStream serves a moment later, once it has elected a leader.
    pub fn nats_cluster(nodes: usize) -> Vec<Self> {
        let dirs: Vec<_> = (0..nodes).map(|_| root().join(unique("nats"))).collect();
        let peer = dirs[0].to_str().expect("a UTF-8 path");
        dirs.iter().map(|dir| Self::create_in(dir.clone(), "nats", &["--peer", peer])).collect()
    }

    fn create(kind: &str, options: &[&str]) -> Self {
        Self::create_in(root().join(unique(kind)), kind, options)
    }

    fn create_in(dir: PathBuf, kind: &str, options: &[&str]) -> Self {
        // Made first, so that a server which fails half-way is removed too.
        let mut server = Self { dir, url: String::new() };
        script("create", &server.dir, [&[kind], options].concat());
        server.url = std::fs::read_to_string(server.dir.join("url")).unwrap().trim().to_owned();
        server
    }

    /// Its URL, with credentials.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir.join("log")).unwrap()).into_owned()
    }

    /// Makes RabbitMQ write down its quorum queues' names now. Killed in the first seconds of a queue's life, it
    /// otherwise forgets that queue's log, and the queue never serves again.
    pub fn save_queue_names(&self) {
        self.ctl(["eval", "[ok = dets:sync(Table) || Table <- dets:all()]."]);
    }

    /// Ends it with SIGKILL.
    pub fn kill(&self) {
        script("kill", &self.dir, NO_ARGS);
    }

    /// Shuts it down cleanly.
    pub fn stop(&self) {
        script("stop", &self.dir, NO_ARGS);
    }

    /// Starts it again, with the same data and port.
    pub fn start(&self) {
        script("start", &self.dir, NO_ARGS);
    }

    /// Runs `rabbitmqctl`, `psql` or `redis-cli` on it, and returns what that printed.
    pub fn ctl(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
        script("ctl", &self.dir, args)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.dir.join("log")).unwrap_or_default();
            let is_complaint = |line: &&str| {
                ["[warning]", "[error]", "ERROR", "FATAL", "[ERR]"].iter().any(|mark| line.contains(mark))
            };
            let complaints: Vec<_> = log.lines().filter(is_complaint).take(20).collect();
            eprintln!("--- the first complaints of {}\n{}", self.dir.display(), complaints.join("\n"));
        }
        // No panic: the test may be unwinding, and `scripts/servers stop` tries again.
        let _ = command("remove", &self.dir).status();
    }
}
