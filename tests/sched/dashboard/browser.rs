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
        // A test's proxy signs its own certificate.
        let wanted = json!({ "acceptInsecureCerts": true, "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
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
    pub fn await_true(&self, expression: &str) {
        eventually(
            || self.evaluate(expression) == true,
            || format!("not {expression}: {}", self.text("body")),
        );
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    /// That of each element that the selector finds, on one line.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map((one) => one.innerText ?? one.textContent)",
            json!(selector)
        );
        let texts: Vec<String> = serde_json::from_value(self.evaluate(&all)).unwrap();
        texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Buttons rest for a moment after each action.
    #[track_caller]
    pub fn await_buttons(&self) {
        self.await_true("document.readyState === 'complete' && !document.body.matches('.sending, .stale')");
    }

    /// Two clicks where the element is now, whatever is there by the second.
    pub fn click_twice(&self, selector: &str, apart_ms: u32) {
        self.await_buttons();
        let middle = "((box) => [box.x + box.width / 2, box.y + box.height / 2])";
        self.click_at(
            &format!("{middle}(document.querySelector({}).getBoundingClientRect())", json!(selector)),
            Some(apart_ms),
        );
    }

    /// The expression gives x and y.
    pub fn click_at(&self, place: &str, again_after_ms: Option<u32>) {
        let place = self.evaluate(&format!("{place}.map(Math.round)"));
        let click = ["pointerDown", "pointerUp"].map(|kind| json!({ "type": kind, "button": 0 }));
        let mut steps =
            [&[json!({ "type": "pointerMove", "x": place[0], "y": place[1] })], &click[..]].concat();
        if let Some(length) = again_after_ms {
            steps.extend([json!({ "type": "pause", "duration": length })].into_iter().chain(click));
        }
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": steps }] }))
            .unwrap();
    }

    /// To whatever has the focus. `\t` is the Tab key, `\n` Enter and `\x1b` Escape.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}").replace('\x1b', "\u{e00c}");
        let steps = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(steps) }] }),
        )
        .unwrap();
    }

    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let has_focus =
            || self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true;
        for _ in (0..60).take_while(|_| !has_focus()) {
            self.press("\t");
        }
        assert!(has_focus(), "Tab does not reach {selector}");
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.await_buttons();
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

    pub fn cookies(&self) -> Value {
        send("GET", &format!("{}/cookie", self.session), &[], "").json()["value"].take()
    }

    pub fn pretend_to_be_a_phone(&self) {
        let screen = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.emulate("setDeviceMetricsOverride", screen);
    }

    pub fn emulate(&self, command: &str, parameters: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": format!("Emulation.{command}"), "params": parameters }),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send("DELETE", &self.session, &[], "");
    }
}
