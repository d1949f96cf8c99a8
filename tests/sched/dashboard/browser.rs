//! Headless Chromium, driven through WebDriver.

use serde_json::{Value, json};

use super::send;
use crate::world::{Running, World, eventually};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// The fields are dropped in this order.
pub struct Browser {
    session: String,
    _driver: Running,
    _home: World,
}

impl Browser {
    /// In Tokyo's zone.
    pub fn start() -> Self {
        let home = World::empty().set("TZ", "Asia/Tokyo");
        // It picks a port that is free for IPv6, and gives up if another test has it for IPv4.
        let start = |_| {
            let mut driver = home
                .start_as("driver", home.program("chromedriver").env("TMPDIR", home.root()).arg("--port=0"));
            let has_started = || home.read("driver.out").contains("successfully on port");
            crate::world::eventually(
                || has_started() || driver.0.try_wait().unwrap().is_some(),
                || home.read("driver.out"),
            );
            has_started().then_some(driver)
        };
        let driver = (0..5).find_map(start).unwrap_or_else(|| panic!("{}", home.read("driver.out")));
        let port =
            home.read("driver.out").trim_end_matches(['.', '\n']).rsplit(' ').next().unwrap().to_owned();
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1200,900",
        ];
        // Chromium does not start as root otherwise.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted =
            json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), _driver: driver, _home: home };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn post(&self, command: &str, arguments: Value) -> Result<Value, String> {
        let reply = send("POST", &format!("{}{command}", self.session), &[], &arguments.to_string());
        if reply.status == 200 { Ok(reply.json()["value"].take()) } else { Err(reply.body) }
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .unwrap_or_default()
    }

    /// What is shown of the first element that the selector finds.
    pub fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({}).innerText", json!(selector)));
        text.as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        eventually(
            || self.text(selector).contains(text),
            || format!("no {text:?} in {selector}: {}", self.text("body")),
        );
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, arguments: Value) {
        let act = || {
            let element = self.post("/element", json!({ "using": "css selector", "value": selector }))?;
            self.post(&format!("/element/{}/{action}", element[ELEMENT].as_str().unwrap()), arguments.clone())
        };
        eventually(|| act().is_ok(), || format!("cannot {action} {selector}: {}", self.text("body")));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// `\n` is the Enter key.
    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({ "text": text.replace('\n', "\u{e007}") }));
    }

    /// Script errors, and whatever the content security policy has blocked.
    pub fn errors(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" })).unwrap()
    }

    pub fn pretend_to_be_a_phone(&self) {
        let screen = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send("DELETE", &self.session, &[], "");
    }
}
