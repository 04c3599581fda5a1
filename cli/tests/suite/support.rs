use ackord::core::broker::Topology;
use ackord::core::lifecycle::arrive_dead;
use ackord::core::{Cause, store::Arrival};
use ackord::{Mailbox, Message, Store};
use ackord_testkit::{amqp_url, unique};
use serde_json::Value;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

pub const LIMIT: Duration = Duration::from_secs(90);

/// Fails a test that hangs.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(LIMIT, work).await.expect("the command hung")
}

/// A folder, a store, a broker, and the name of a queue that does not exist yet.
pub struct Site {
    folder: tempfile::TempDir,
    pub store: String,
    pub broker: String,
    pub queue: String,
}

impl Site {
    /// On SQLite and RabbitMQ.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = format!("sqlite://{}", folder.path().join("store.db").display());
        Self { folder, store, broker: amqp_url(), queue: unique("cli") }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command for a line of words, in which `QUEUE` stands for the queue's name.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ackord"));
        command.args(line.replace("QUEUE", &self.queue).split(' ').filter(|word| !word.is_empty()));
        command.env("ACKORD_STORE", &self.store).env("ACKORD_BROKER", &self.broker);
        command.env_remove("RUST_LOG").env_remove("ACKORD_LOG_FORMAT").current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    pub async fn run(&self, line: &str) -> Ended {
        self.start(line).end().await
    }

    /// What a command prints. It must succeed.
    pub async fn ok(&self, line: &str) -> String {
        self.run(line).await.ok()
    }

    /// The lines of JSON that a command prints.
    pub async fn json(&self, line: &str) -> Vec<Value> {
        self.ok(line).await.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The ids that `list` prints with these options.
    pub async fn ids(&self, options: &str) -> Vec<String> {
        ids(&self.json(&format!("list --json {options}")).await)
    }

    pub async fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ended {
        let mut running = Running::start(self.command(line).stdin(Stdio::piped()));
        // A command that refuses its input need not read all of it.
        let _ = running.child.stdin.take().unwrap().write_all(input.as_ref()).await;
        running.end().await
    }

    /// Runs `receive` until it has printed `count` messages. It must then stop cleanly, with no more.
    pub async fn receive(&self, options: &str, count: usize) -> Vec<Value> {
        let mut running = self.start(&format!("receive QUEUE {options}"));
        let mut messages = Vec::new();
        for _ in 0..count {
            messages.push(serde_json::from_str(&running.line().await).unwrap());
        }
        assert_eq!(running.signal("TERM").await.ok(), "");
        messages
    }

    /// Declares the queue as ackord would.
    pub async fn declare(&self) {
        let broker = ackord::broker(&self.broker).unwrap();
        broker.subscriber(&Topology::new(&self.queue)).await.unwrap().close().await;
    }

    pub async fn open(&self) -> Arc<dyn Store> {
        ackord::store(&self.store).await.unwrap()
    }

    /// Stores messages as dead of `error`, after an attempt whose outcome is unknown.
    pub async fn bury(&self, mailbox: &Mailbox, error: &str, messages: impl IntoIterator<Item = Message>) {
        let mut dead = arrive_dead(Cause::Failed, error);
        dead.detail.doubtful = true;
        let arrivals: Vec<_> =
            messages.into_iter().map(|message| Arrival { message, dead: Some(dead.clone()) }).collect();
        self.open().await.store(mailbox, &arrivals, None).await.unwrap();
    }
}

pub fn ids(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| object["id"].as_str().unwrap().into()).collect()
}

/// Messages whose ids are the topic and a number, from 0.
pub fn numbered(topic: &str, count: usize) -> Vec<Message> {
    (0..count).map(|number| Message::with_id(format!("{topic}{number}"), topic, "body")).collect()
}

/// The same URL with another password.
pub fn with_password(url: &str, password: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    url.set_password(Some(password)).unwrap();
    url.into()
}

pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { stdout: child.stdout.take().map(BufReader::new), child }
    }

    /// Starts a command whose stdout is a pipe that nobody reads.
    pub fn unheard(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Self::start(command.stdout(writer))
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        if soon(self.stdout.as_mut().unwrap().read_line(&mut line)).await.unwrap() == 0 {
            let mut log = String::new();
            self.child.stderr.take().unwrap().read_to_string(&mut log).await.unwrap();
            panic!("the command ended early: {log}");
        }
        line
    }

    pub async fn signal(self, signal: &str) -> Ended {
        let id = self.child.id().unwrap().to_string();
        assert!(Command::new("kill").args(["-s", signal, &id]).status().await.unwrap().success());
        self.end().await
    }

    pub async fn end(self) -> Ended {
        let mut out = String::new();
        let read = async {
            if let Some(mut stdout) = self.stdout {
                stdout.read_to_string(&mut out).await.unwrap();
            }
        };
        let output = soon(async { tokio::join!(self.child.wait_with_output(), read).0 }).await.unwrap();
        let ended = Ended { code: output.status.code(), out, log: String::from_utf8(output.stderr).unwrap() };
        assert!(!ended.log.contains("panicked"), "{ended:?}");
        ended
    }
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub out: String,
    pub log: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Self {
        assert!(self.code == Some(code) && self.log.contains(cause), "expected {code} and {cause:?}: {self:?}");
        self
    }
}
