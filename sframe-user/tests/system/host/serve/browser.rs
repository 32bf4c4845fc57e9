//! Headless Chromium or Firefox, driven over WebDriver.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{client, rest_of_line};
use crate::support::{Process, command, provided, text};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const DOWN: &str = "\u{e015}";

const FLAGS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    // The tests run as root.
    "--no-sandbox",
    // The rest keep it off the network.
    "--remote-debugging-pipe",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Make {
    Chromium,
    Firefox,
}

pub struct Browser {
    make: Make,
    driver: Process,
    session: String,
    _home: TempDir,
}

/// Left to itself, ChromeDriver picks a port that is free on IPv6, and fails if IPv4's is not.
fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Browser {
    pub fn start(make: Make) -> Self {
        let home = tempfile::tempdir().unwrap();
        let (mut driver, marker, options) = match make {
            Make::Chromium => (
                command(&["chromedriver", &format!("--port={}", free_port())]),
                "started successfully on port ",
                json!({"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}}),
            ),
            Make::Firefox => (
                command(&[
                    &text(&provided("SFRAME_TEST_GECKODRIVER")),
                    "--port=0",
                    "--websocket-port=0",
                ]),
                "Listening on 127.0.0.1:",
                // The preferences keep it off the network.
                json!({"moz:firefoxOptions": {
                    "binary": "/usr/lib/firefox-esr/firefox-esr",
                    "args": ["-headless"],
                    "prefs": {"network.dns.disabled": true, "network.proxy.type": 0},
                }}),
            ),
        };
        driver.env("HOME", home.path()).env("TMPDIR", home.path());
        let driver = Process::spawn(driver);
        let port = rest_of_line(&driver, marker);
        let session = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut browser = Self { make, driver, session, _home: home };
        let answer = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", answer["sessionId"].as_str().unwrap());
        browser.resize(1400, 950);
        browser
    }

    pub fn resize(&self, width: u32, height: u32) {
        self.post("/window/rect", json!({"width": width, "height": height}));
    }

    /// Presses keys wherever the focus is.
    pub fn type_on(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "k", "actions": Value::from_iter(strokes)}]}),
        );
        self.settle();
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
        self.settle();
    }

    /// `action` is `back` or `refresh`.
    pub fn navigate(&self, action: &str) {
        self.post(&format!("/{action}"), json!({}));
        self.settle();
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that a CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let elements = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.evaluate(&format!("{elements}.map(it => it.textContent)")))
            .unwrap()
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.post(&format!("{}/click", self.find(xpath)), json!({}));
        self.settle();
    }

    #[track_caller]
    pub fn press(&self, id: &str, keys: &str) {
        let element = self.find(&format!("//*[@id='{id}']"));
        self.post(&format!("{element}/value"), json!({"text": keys}));
        self.settle();
    }

    /// Replaces the text of a field.
    #[track_caller]
    pub fn fill(&self, id: &str, keys: &str) {
        // Control and A.
        self.press(id, "\u{e009}a");
        self.press(id, keys);
    }

    pub fn drag(&self, from_x: u64, to_x: u64, y: u64) {
        let actions = json!([
            {"type": "pointerMove", "x": from_x, "y": y},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerMove", "x": to_x, "y": y},
            {"type": "pointerUp", "button": 0},
        ]);
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "m", "actions": actions}]}),
        );
        self.settle();
    }

    /// No script errors, failed requests or breaches of the security policy. Only Chromium tells.
    #[track_caller]
    pub fn assert_no_complaints(&self) {
        if self.make == Make::Chromium {
            assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
        }
    }

    /// Into cargo's folder for tests' files, for people to look at.
    pub fn save_screenshot(&self, name: &str) {
        let mut response = client().get(format!("{}/screenshot", self.session)).call().unwrap();
        let picture: Value =
            serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{:?}.png", self.make));
        fs::write(path, BASE64_STANDARD.decode(picture["value"].as_str().unwrap()).unwrap())
            .unwrap();
    }

    #[track_caller]
    pub fn wait_until(&self, expression: &str) {
        self.driver.wait_until(expression, || self.evaluate(expression) == true);
    }

    fn settle(&self) {
        self.wait_until("document.body?.ariaBusy !== 'true'");
    }

    #[track_caller]
    fn find(&self, xpath: &str) -> String {
        let found = self.post("/element", json!({"using": "xpath", "value": xpath}));
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let request = client().post(format!("{}{path}", self.session));
        let mut response = request.send(body.to_string()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert_eq!(response.status(), 200, "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = client().delete(&self.session).call();
    }
}
