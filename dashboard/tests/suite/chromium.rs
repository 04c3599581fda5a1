//! As much of WebDriver as the tests need, on the `chromedriver` that is on the path.

use crate::site::{PATIENCE, client};
use ackord_testkit::{Process, eventually};
use reqwest::Client;
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::{fs, process::Command};
use tempfile::TempDir;

pub struct Chromium {
    client: Client,
    session: String,
    _driver: Process,
    _dir: TempDir,
}

impl Chromium {
    pub async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let log = dir.path().join("log");
        let mut command = Command::new("chromedriver");
        let driver =
            Process::spawn(command.arg("--port=0").env("TMPDIR", dir.path()).stdout(fs::File::create(&log).unwrap()));
        let port = || {
            Some(fs::read_to_string(&log).ok()?.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        eventually("chromedriver listens", PATIENCE, async || port().is_some()).await;
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // The browser ends when the pipe does, so a failed test leaves none behind.
            "--remote-debugging-pipe",
        ];
        let is_root = dir.path().metadata().unwrap().uid() == 0;
        args.extend(is_root.then_some("--no-sandbox"));
        let session = format!("http://127.0.0.1:{}/session", port().unwrap());
        let mut this = Self { client: client(), session, _driver: driver, _dir: dir };
        let wishes = json!({ "goog:chromeOptions": { "args": args }, "timeouts": { "implicit": 10_000 } });
        let started = this.call("", json!({ "capabilities": { "alwaysMatch": wishes } })).await.unwrap();
        this.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        this
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.client.post(format!("{}{path}", self.session)).timeout(3 * PATIENCE);
        let response = request.json(&body).send().await.unwrap();
        let is_success = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if is_success { Ok(value) } else { Err(value) }
    }

    async fn act_on(&self, xpath: &str, action: &str, body: Value) {
        let found = self.call("/element", json!({ "using": "xpath", "value": xpath })).await.unwrap();
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{element}/{action}"), body).await.unwrap();
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await.unwrap();
    }

    /// Clicks the first link or button whose text starts so.
    pub async fn click(&self, label: &str) {
        self.act_on(&format!("(//a | //button)[starts-with(., '{label}')]"), "click", json!({})).await;
    }

    pub async fn fill(&self, field: &str, text: &str) {
        self.act_on(&format!("//input[@name='{field}']"), "value", json!({ "text": text })).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value, Value> {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    /// Waits until the page shows `phrase`. A page may be reloading meanwhile.
    pub async fn sees(&self, phrase: &str) {
        let text = async || self.evaluate("document.body.innerText").await.unwrap_or_default();
        eventually(phrase, PATIENCE, async || text().await.as_str().is_some_and(|text| text.contains(phrase))).await;
    }

    pub async fn quit(self) {
        self.client.delete(&self.session).send().await.unwrap().error_for_status().unwrap();
    }
}
