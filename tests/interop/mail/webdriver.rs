//! Drives Chromium through chromedriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::free_port;
use crate::support::service::{Running, eventually};
use crate::support::{Desk, ran};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';

pub struct Browser {
    url: String,
    _driver: Running,
}

fn request(method: &str, url: &str, body: &Value) -> Option<Value> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--request", method, "--data-binary", "@-", url]);
    let mut answer: Value =
        serde_json::from_str(&ran(&mut curl, body.to_string().as_bytes()).stdout).ok()?;
    Some(answer["value"].take())
}

impl Browser {
    pub fn start(desk: &Desk) -> Self {
        let port = free_port();
        let driver = Running::start(desk.program("chromedriver").arg(format!("--port={port}")));
        let mut flags =
            vec!["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"];
        // It does not start as root otherwise.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut options = json!({"args": flags});
        if let Ok(program) = std::env::var("CHROMIUM") {
            options["binary"] = program.into();
        }
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}}}});
        let url = format!("http://127.0.0.1:{port}/session");
        let session = eventually("chromedriver answered", || request("POST", &url, &wanted));
        let id = session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}"));
        Self { url: format!("{url}/{id}"), _driver: driver }
    }

    #[track_caller]
    fn command(&self, name: &str, body: Value) -> Value {
        let answer = request("POST", &format!("{}/{name}", self.url), &body).unwrap();
        assert!(answer.get("error").is_none(), "{name}: {}", answer["message"]);
        answer
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    /// The driver's scripts are exempt from the page's policy.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the page has these words, and gives its text.
    #[track_caller]
    pub fn shows(&self, words: &str) -> String {
        let script = json!({"script": "return document.readyState == 'complete' ? document.body.innerText : ''", "args": []});
        eventually(&format!("the page said `{words}`"), || {
            let text = request("POST", &format!("{}/execute/sync", self.url), &script)?;
            text.as_str().filter(|text| text.contains(words)).map(str::to_owned)
        })
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.command(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// Presses Tab until the link or the button with this text has the focus, and then Enter.
    #[track_caller]
    pub fn choose(&self, text: &str) {
        let has_focus = (0..40).any(|_| {
            self.press(&TAB.to_string());
            self.evaluate("document.activeElement.innerText") == text
        });
        assert!(has_focus, "`{text}` cannot be reached by keyboard");
        self.press(&ENTER.to_string());
    }

    pub fn set_width(&self, width: u32) {
        let params =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}),
        );
    }

    /// What the browser has complained of, such as a breach of the page's policy.
    pub fn complaints(&self) -> Value {
        self.command("se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        request("DELETE", &self.url, &json!({}));
    }
}
