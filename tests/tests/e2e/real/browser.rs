//! Chromium, driven through WebDriver.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use readiness_tests::http::Request;
use readiness_tests::{Port, Sandbox, wait_for, wait_for_ok};
use serde_json::{Value, json};

/// WebDriver's codes for two keys.
pub(super) const TAB: &str = "\u{e004}";
pub(super) const ENTER: &str = "\u{e007}";

pub(super) struct Browser {
    session: String,
    _port: Port,
}

impl Browser {
    /// A phone-sized browser that can reach only loopback.
    pub(super) fn start(sandbox: &Sandbox) -> Self {
        let port = Port::reserve();
        let driver = sandbox
            .command("chromedriver")
            .arg(format!("--port={}", port.address().port()))
            .start();
        wait_for("ChromeDriver", || {
            assert!(driver.is_alive(), "{driver}");
            Request::get(&port.url("/status")).try_send(Duration::from_secs(5)).is_ok()
        });
        let args = [
            "--headless",
            // Chromium's sandbox does not start as root. It is shown only our own page.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": args},
            "goog:loggingPrefs": {"browser": "ALL"},
        }}});
        let session = post(&port.url("/session"), &capabilities);
        let session = port.url(&format!("/session/{}", session["sessionId"].as_str().unwrap()));
        let browser = Self { session, _port: port };
        browser.resize(390, 844);
        browser
    }

    fn call(&self, command: &str, body: &Value) -> Value {
        post(&format!("{}/{command}", self.session), body)
    }

    fn devtools(&self, method: &str, params: &Value) -> Value {
        self.call("goog/cdp/execute", &json!({"cmd": method, "params": params}))
    }

    pub(super) fn resize(&self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": width < 600});
        self.devtools("Emulation.setDeviceMetricsOverride", &screen);
    }

    pub(super) fn prefer(&self, color_scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": color_scheme}]);
        self.devtools("Emulation.setEmulatedMedia", &json!({"features": features}));
    }

    pub(super) fn set_time_zone(&self, zone: &str) {
        self.devtools("Emulation.setTimezoneOverride", &json!({"timezoneId": zone}));
    }

    pub(super) fn clipboard(&self) -> Value {
        self.devtools("Browser.grantPermissions", &json!({"permissions": ["clipboardReadWrite"]}));
        self.evaluate("navigator.clipboard.readText()")
    }

    pub(super) fn open(&self, url: &str) {
        self.call("url", &json!({"url": url}));
    }

    pub(super) fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    fn element(&self, selector: &str) -> String {
        let found = self.call("element", &json!({"using": "css selector", "value": selector}));
        format!("element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    pub(super) fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector)), &json!({}));
    }

    pub(super) fn type_into(&self, selector: &str, text: &str) {
        self.call(&format!("{}/value", self.element(selector)), &json!({"text": text}));
    }

    /// Presses each key in turn, on whatever has the focus.
    pub(super) fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key.to_string()}))
        });
        let keyboard = json!({"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()});
        self.call("actions", &json!({"actions": [keyboard]}));
    }

    /// The text of each element that matches.
    pub(super) fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self.evaluate(&format!("{all}.map(it => it.innerText.replace(/\\s+/g, ' '))"));
        serde_json::from_value(texts).unwrap()
    }

    pub(super) fn count(&self, selector: &str) -> usize {
        let count = format!("document.querySelectorAll({}).length", json!(selector));
        serde_json::from_value(self.evaluate(&count)).unwrap()
    }

    /// What a person can read.
    pub(super) fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().replace('\u{a0}', " ")
    }

    #[track_caller]
    pub(super) fn wait_for_text(&self, wanted: &str) -> String {
        wait_for_ok(&format!("the page to say {wanted:?}"), || {
            let text = self.text();
            if text.contains(wanted) { Ok(text) } else { Err(text) }
        })
    }

    /// Script errors, blocked content and failed requests, since the last call.
    pub(super) fn console(&self) -> Value {
        self.call("se/log", &json!({"type": "browser"}))
    }

    /// Saves the whole page under `target/tmp/screenshots`, and returns it as Base64.
    pub(super) fn screenshot(&self, name: &str) -> String {
        let size = self.evaluate("[innerWidth, document.documentElement.scrollHeight]");
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let shot = self.devtools(
            "Page.captureScreenshot",
            &json!({"captureBeyondViewport": true, "clip": clip}),
        );
        let data = shot["data"].as_str().unwrap();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), BASE64_STANDARD.decode(data).unwrap())
            .unwrap();
        data.to_owned()
    }
}

/// Closes Chromium, which would outlive its driver.
impl Drop for Browser {
    fn drop(&mut self) {
        let _ = Request::new("DELETE", &self.session).try_send(Duration::from_secs(60));
    }
}

fn post(url: &str, body: &Value) -> Value {
    let response = Request::post(url, body).send();
    assert_eq!(response.status, 200, "{url}: {}", response.body);
    response.json()["value"].take()
}
