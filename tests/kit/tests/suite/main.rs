//! The faults that other tests rely on really happen.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use ackord_testkit::{Process, Server};
use url::Url;

fn listens(url: &str) -> bool {
    TcpStream::connect(("127.0.0.1", Url::parse(url).unwrap().port().unwrap())).is_ok()
}

#[test]
fn server_keeps_its_data_and_port_until_it_is_dropped() {
    let server = Server::postgres();
    let url = server.url();
    server.ctl(["-c", "CREATE TABLE kept AS SELECT 17"]);
    for end in [Server::kill, Server::stop] {
        end(&server);
        assert!(!listens(&url));
        server.start();
        assert_eq!(server.ctl(["-c", "TABLE kept"]).trim(), "17");
    }
    drop(server);
    assert!(!listens(&url));
}

#[tokio::test]
async fn paused_process_hears_a_signal_once_resumed() {
    let mut process = Process::spawn(Command::new("sleep").arg("600"));
    process.pause();
    process.terminate();
    process.resume();
    assert_eq!(process.wait(Duration::from_secs(30)).await.signal(), Some(15));
}
