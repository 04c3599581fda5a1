//! `ackord run` as a process. What the service answers and delivers is tested in the courier's crate.

use crate::support::{LIMIT, Site, soon};
use ackord::{Mailbox, State};
use ackord_testkit::{Process, amqp_url, eventually, postgres_url, rabbitmqctl, unique};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const TOKEN: &str = "token-S3CRET";
const SIGNING_SECRET: &str = "whsec_S3CRETS3CRETS3CRETS3CRETS3CRETAA";

/// A program that writes to a file.
struct Daemon {
    process: Process,
    output: PathBuf,
}

impl Daemon {
    fn spawn(site: &Site, command: &mut Command) -> Self {
        let output = site.path(&unique("output"));
        let file = File::create(&output).unwrap();
        Self { process: Process::spawn(command.stdout(file.try_clone().unwrap()).stderr(file)), output }
    }

    fn service(site: &Site, config: &str) -> Self {
        fs::write(site.path("ackord.toml"), config).unwrap();
        let mut command = site.command("run --config ackord.toml").into_std();
        Self::spawn(site, command.env("ACKORD_SEND_TOKEN", TOKEN).env("ACKORD_SIGNING_SECRET", SIGNING_SECRET))
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Waits for a whole line that has `text`.
    async fn says(&mut self, text: &str) -> String {
        let mut found = None;
        let said = async || {
            let has_ended = self.process.exited().is_some();
            found = self
                .output()
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
                .map(Into::into);
            assert!(found.is_some() || !has_ended, "it ended without {text:?}:\n{}", self.output());
            found.is_some()
        };
        eventually(text, LIMIT, said).await;
        found.unwrap()
    }

    async fn address(&mut self) -> String {
        let line = self.says("listening").await;
        let port: String = line.split_once("127.0.0.1:").unwrap().1.chars().take_while(char::is_ascii_digit).collect();
        format!("127.0.0.1:{port}")
    }
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{:?}: {}", command.get_program(), String::from_utf8_lossy(&output.stderr));
}

async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(soon(stream.read_u8()).await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

/// Sends a request's head, and waits until the service asks for the body.
async fn begin_post(address: &str, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let head = format!("Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}", body.len());
    stream
        .write_all(format!("POST /v1/messages HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n").as_bytes())
        .await
        .unwrap();
    assert!(read_until(&mut stream, "\r\n\r\n").await.starts_with("HTTP/1.1 100"));
    stream
}

async fn end_post(mut stream: TcpStream, body: &str) {
    stream.write_all(body.as_bytes()).await.unwrap();
    assert_eq!(read_until(&mut stream, "\r\n").await, "HTTP/1.1 200 OK\r\n");
}

#[tokio::test]
async fn sigterm_lets_a_delivery_and_a_post_end() {
    let (mut site, endpoint) = (Site::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    site.broker = "local://".into();
    let url = format!("http://{}/S3CRET", endpoint.local_addr().unwrap());
    let mut service =
        Daemon::service(&site, &format!("listen = '127.0.0.1:0'\n[[deliver]]\nqueue = 'dispatch'\nurl = '{url}'"));
    let address = service.address().await;
    let [first, last] =
        ["first", "last"].map(|id| format!(r#"{{"id": "{id}", "topic": "dispatch", "body": "pizza"}}"#));
    end_post(begin_post(&address, &first).await, &first).await;
    let (mut delivery, _) = soon(endpoint.accept()).await.unwrap();
    read_until(&mut delivery, "pizza").await;
    let post = begin_post(&address, &last).await;

    service.process.terminate();
    service.says("stopping").await;
    end_post(post, &last).await;
    delivery.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
    assert_eq!(service.process.wait(LIMIT).await.code(), Some(0), "{}", service.output());
    assert!(!service.output().contains("S3CRET"));

    let store = site.open().await;
    let delivered = store.get(&Mailbox::inbox("dispatch"), "first").await.unwrap().unwrap();
    assert_eq!(delivered.progress.state, State::Confirmed);
    assert!(store.get(&Mailbox::Outbox, "last").await.unwrap().is_some());
}

#[tokio::test]
async fn a_mistake_or_a_taken_port_is_refused_at_start() {
    let (site, taken) = (Site::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    for (config, cause) in [
        ("listen = '127.0.0.1:0'\n\nlease = 'S3CRET'".into(), "ackord.toml: line 3"),
        (format!("listen = '{}'", taken.local_addr().unwrap()), "cannot listen on"),
    ] {
        let mut service = Daemon::service(&site, &config);
        service.says(cause).await;
        assert_eq!(service.process.wait(LIMIT).await.code(), Some(1));
        assert!(!service.output().contains("S3CRET"));
    }
}

#[tokio::test]
async fn the_python_example_dispatches_the_orders_that_commit() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/python");
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-example");
    let python = venv.join("bin/python");
    // The example's names are fixed, so it gets a virtual host of its own.
    let host = unique("python");
    std::thread::scope(|threads| {
        threads.spawn(|| {
            rabbitmqctl(["add_vhost", &host]);
            rabbitmqctl(["set_permissions", "-p", &host, "guest", ".*", ".*", ".*"]);
        });
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv));
        succeed(Command::new(&python).args(["-m", "pip", "install", "-r"]).arg(example.join("requirements.txt")));
    });
    let mut site = Site::new();
    (site.store, site.broker) = (postgres_url().await, amqp_url().replace("%2f", &host));
    let script = |name: &str, args: &[&str]| {
        let mut command = Command::new(&python);
        command.env("ACKORD_STORE", &site.store).env("ACKORD_SIGNING_SECRET", SIGNING_SECRET);
        command.arg(example.join(name)).args(args);
        command
    };

    site.ok("migrate").await;
    let mut dispatch = Daemon::spawn(&site, &mut script("dispatch.py", &["--port", "0"]));
    let config = fs::read_to_string(example.join("ackord.toml")).unwrap();
    let (listen, endpoint) = ("127.0.0.1:7070", "127.0.0.1:8080");
    assert!(config.contains(listen) && config.contains(endpoint));
    let mut service =
        Daemon::service(&site, &config.replace(listen, "127.0.0.1:0").replace(endpoint, &dispatch.address().await));
    service.address().await;
    succeed(&mut script("shop.py", &["--declined", "calzone"]));
    succeed(&mut script("shop.py", &["margherita"]));

    dispatch.says("order 2 has a rider: 'margherita'").await;
    service.process.terminate();
    assert!(service.process.wait(LIMIT).await.success(), "{}", service.output());
    let stats = site.open().await.stats().await.unwrap();
    for mailbox in [Mailbox::Outbox, Mailbox::inbox("pizzeria.riders")] {
        assert_eq!(stats[&mailbox].counts, [(State::Confirmed, 1)].into(), "{mailbox}");
    }
    assert_eq!(dispatch.output().matches("has a rider").count(), 1);
}
