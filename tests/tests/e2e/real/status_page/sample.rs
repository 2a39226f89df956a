//! A night that the test chose, written into the state folder for a real sidecar to serve.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use readiness_tests::http::Response;
use readiness_tests::{Sandbox, Sidecar, wait_for};
use serde_json::{Value, json};

use super::start_sidecar;

pub(super) const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

pub(super) struct Sample {
    now: Timestamp,
    pub(super) home_id: String,
    pub(super) sidecar: Sidecar,
}

impl Sample {
    pub(super) fn start(sandbox: &Sandbox) -> Self {
        sandbox.home().enable_api().start_gateway();
        let first = start_sidecar(sandbox);
        let report = first.wait_for_report("health", |it| it["status"] == "ok");
        first.kill();
        let home_id = report["home_id"].as_str().unwrap().to_owned();
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        let folder = sandbox.state_dir().join("history");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{home_id}.jsonl")), history(now, &report)).unwrap();
        Self { now, home_id, sidecar: start_sidecar(sandbox) }
    }

    pub(super) fn ago(&self, seconds: i64) -> Timestamp {
        self.now - SignedDuration::from_secs(seconds)
    }

    pub(super) fn target(&self, name: &str, kind: &str, more: Value) -> Value {
        let target = json!({
            "name": name, "kind": kind, "state": "up", "since": self.ago(12 * DAY), "checked_at": self.now,
            "faults": [], "problems": [], "restarts_left": 3, "restarts_allowed": 3, "incidents": [],
            "watched_seconds": 40 * DAY, "listed_since": self.ago(40 * DAY),
            "uptime": {"24h": 100.0, "7d": 100.0, "30d": 99.99, "90d": 99.97},
        });
        with(target, more)
    }

    pub(super) fn incident(&self, ago: i64, length: i64, more: Value) -> Value {
        let incident = json!({
            "id": self.ago(ago).strftime("inc-%Y%m%d-0%H").to_string(), "started_at": self.ago(ago),
            "ended_at": self.ago(ago - length), "down_seconds": length, "down_bound": "exact", "cause": "died", "faults": [],
            "action": "restarted", "attempts": 1, "outcome": "recovered", "told": ["telegram"],
            "not_yet_told": [],
        });
        with(incident, more)
    }

    pub(super) fn episode(&self, kind: &str, ago: i64, length: i64, more: Value) -> Value {
        let episode = json!({
            "kind": kind, "started_at": self.ago(ago), "ended_at": self.ago(ago - length), "seconds": length,
            "acknowledged": false, "told": ["telegram"], "not_yet_told": [],
        });
        with(episode, more)
    }

    /// The prober's times for the gateway's crash and its fault are a little off the sidecar's.
    pub(super) fn targets(&self) -> Vec<Value> {
        let crash = self.incident(5 * HOUR - 3, 12, json!({"death": "killed, out of memory"}));
        let hang = self.incident(9 * DAY, 95, json!({"cause": "hung", "action": "started afresh"}));
        let crash_loop = json!({"outcome": "open", "ended_at": null, "death": "exited with an error",
            "attempts": 3, "obstacle": "crash loop"});
        let lost = |platform| json!({"check": "platforms", "detail": "platform not connected", "platforms": [platform]});
        let cut_off = self.episode("fault", 8 * HOUR, 2580, json!({"fault": lost("telegram")}));
        vec![
            self.target("assistant", "hermes", json!({"home_id": self.home_id,
                "newest_snapshot": self.ago(3 * HOUR), "incidents": [crash, hang], "episodes": [cut_off],
                "uptime": {"24h": 99.96, "7d": 99.99, "30d": 99.99, "90d": 99.99}})),
            self.target("website", "http", json!({"since": self.ago(14 * HOUR - 130),
                "uptime": {"24h": 99.84, "7d": 99.97, "30d": 99.99, "90d": 99.99},
                "incidents": [self.incident(14 * HOUR, 130, json!({"cause": "failed its check"})),
                    self.incident(20 * DAY, 40, json!({"action": "waited"}))]})),
            self.target("support", "hermes", json!({"state": "degraded", "since": self.ago(2500),
                "faults": [lost("slack")],
                "episodes": [self.episode("fault", 2500, 2500, json!({"fault": lost("slack"), "ended_at": null, "acknowledged": true}))],
                "work": {"window_seconds": HOUR, "answered": 12, "failed": 0},
                "incidents": [self.incident(3 * DAY, 20, json!({}))]})),
            self.target("coder", "tmux", json!({"state": "down", "since": self.ago(4000),
                "obstacle": "crash loop", "restarts_left": 0, "uptime": {"24h": 95.37, "7d": 99.33, "30d": 99.84, "90d": 99.94},
                "incidents": [self.incident(4000, 4000, crash_loop), self.incident(2 * DAY, 8, json!({}))]})),
            self.target("staging", "hermes", json!({"state": "stopped", "since": self.ago(2 * DAY),
                "muted_until": self.ago(-DAY),
                "episodes": [self.episode("stopped", 2 * DAY, 2 * DAY, json!({"ended_at": null}))]})),
        ]
    }

    /// The interval is long, so that the prober is not overdue on a slow machine.
    pub(super) fn summarise(
        &self,
        sandbox: &Sandbox,
        targets: &[Value],
        silence: i64,
        channel: &str,
    ) {
        let summary = json!({
            "version": 1,
            "prober": {"state": "running", "last_run": self.ago(silence), "interval_seconds": 600, "faults": 0},
            "channels": [{"kind": "telegram", "state": channel, "waiting": u8::from(channel != "ok"),
                "last_sent": self.ago(3900)}],
            "targets": targets,
        });
        sandbox.write(".local/state/readiness/fleet.json", summary.to_string());
        wait_for("the summary to be served", || {
            self.sidecar.get("/fleet").json()["targets"].as_array().unwrap().len() == targets.len()
        });
    }
}

fn with(mut value: Value, more: Value) -> Value {
    value.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    value
}

/// Forty days, which end with the checks as they are in `report`.
fn history(now: Timestamp, report: &Value) -> String {
    let ago = |seconds: i64| now - SignedDuration::from_secs(seconds);
    let checks = report["readiness"]["checks"].as_object().unwrap();
    let change = |check: &str, at: i64, verdict: Value| json!({"change": [check, with(json!({"at": ago(at)}), verdict)]});
    let usual = |check: &str, at| {
        let keys = ["status", "detail", "state", "instance"]
            .into_iter()
            .take(if check == "process" { 4 } else { 2 });
        change(check, at, keys.map(|key| (key, checks[check][key].clone())).collect())
    };
    // A little ahead, so that the night does not end with this sidecar's own start.
    let mut lines = vec![json!({"version": 1, "seen": ago(-3)})];
    lines.extend(checks.keys().map(|check| usual(check, 40 * DAY)));
    lines.extend(["turns", "deliveries"].map(|it| change(it, 40 * DAY, json!({"status": "ok"}))));
    for (check, at, length, verdict) in [
        ("process", 9 * DAY, 95, json!({"detail": "api not answering", "state": "hung"})),
        (
            "platforms",
            19 * HOUR,
            200,
            json!({"detail": "platform not connected", "platforms": ["slack"]}),
        ),
        ("process", 16 * HOUR, 1500, json!({"detail": "stopped on purpose", "state": "stopped"})),
        (
            "platforms",
            8 * HOUR,
            2520,
            json!({"detail": "platform not connected", "platforms": ["telegram"]}),
        ),
        ("process", 5 * HOUR, 14, json!({"detail": "exited unexpectedly", "state": "dead"})),
    ] {
        lines.push(change(check, at, with(json!({"status": "degraded"}), verdict)));
        lines.push(usual(check, at - length));
    }
    lines.push(json!({"away": {"from": ago(11 * HOUR), "to": ago(11 * HOUR - 300)}}));
    lines.extend((1..288).rev().map(|back: i64| {
        let busy = ((back as f64 / 23.0).cos() * 2.5 + (back as f64 / 4.0).sin()).max(0.0);
        let used = report["readiness"]["checks"]["disk"]["used_percent"].as_f64().unwrap();
        json!({"levels": {"start": ago(300 * back), "disk_used_percent": used * (1.0 - back as f64 / 2000.0),
            "queues": [busy as u64, 0, u64::from(busy > 2.8)]}})
    }));
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// For [`proxy`](super::proxy): the stand-in gateway has no conversations or jobs to count.
pub(super) fn with_work(path: &str, response: Response) -> Response {
    if path != "/health/detailed" {
        return response;
    }
    let mut report = response.json();
    let checks = &mut report["readiness"]["checks"];
    let well = with(checks["config"].clone(), json!({"window_seconds": HOUR}));
    let turns = json!({"waiting": 1, "oldest_wait_seconds": 12, "answered": 37, "failed": 1});
    checks["turns"] = with(well.clone(), turns);
    checks["deliveries"] = with(well, json!({"delivered": 38, "failed": 0}));
    report["trends"] = json!({
        "disk": {"growth_bytes_per_hour": 240_000_000, "seconds_to_full": 9 * DAY},
        "active_api_runs": {"direction": "rising", "change_per_minute": 0.3},
    });
    response.with_json(&report)
}
