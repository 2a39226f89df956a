//! The prober, against the stand-in gateway.

mod acknowledge;
mod backups;
mod baseline;
mod canary;
mod causes;
mod certainty;
mod controls;
mod daemon;
mod death;
mod findings;
mod fleet;
mod host;
mod host_repairs;
mod http;
pub(crate) mod incidents;
mod later_versions;
mod leftovers;
mod lookout;
mod new_program;
mod news;
pub(crate) mod origin;
mod own_faults;
mod planned;
mod record;
mod recovery;
mod released_state;
mod schedulers;
mod secrets;
mod settings;
mod setup;
mod sidecar;
mod stops;
mod supervisors;
pub(crate) mod upgrades;
pub(crate) mod usage;
mod work_command;

use std::path::PathBuf;

use readiness_tests::{Home, Output, Process, Sandbox, Signal, wait_for};
use serde_json::Value;

/// Thresholds under which one run confirms a failure and sees a recovery, with no waiting.
const BRISK: [(&str, &str); 5] = [
    ("recheck_interval_seconds", "0.05"),
    ("stable_after_seconds", "0"),
    ("restart_cooldown_seconds", "0"),
    ("supervisor_wait_seconds", "0"),
    ("resolve_after_seconds", "0"),
];

/// Writes a config: the brisk thresholds, changed by the lines of `thresholds`, and then `rest`.
pub(crate) fn configure(sandbox: &Sandbox, thresholds: &str, rest: &str) {
    let kept = BRISK.iter().filter(|(name, _)| !thresholds.contains(name));
    let brisk: String = kept.map(|(name, value)| format!("{name} = {value}\n")).collect();
    sandbox.write_config(&format!("[thresholds]\n{brisk}{thresholds}\n{rest}\n"));
}

/// A sandbox whose gateway is running, and has been seen so by one run.
pub(crate) fn watched(thresholds: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, thresholds, rest);
    sandbox.home().start_gateway();
    check(&sandbox, 0).is_silent();
    sandbox
}

/// One run, which must exit with `code`.
#[track_caller]
pub(crate) fn check(sandbox: &Sandbox, code: i32) -> Output {
    run(sandbox, &[], code)
}

#[track_caller]
pub(crate) fn run(sandbox: &Sandbox, args: &[&str], code: i32) -> Output {
    sandbox.prober(args).run().expect_code(code)
}

pub(crate) fn kill_gateway(home: &Home) {
    home.gateway().expect("a live gateway").kill();
}

/// Each target's state file.
pub(crate) fn state_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let folders = std::fs::read_dir(sandbox.state_dir().join("targets")).unwrap();
    folders
        .map(|folder| folder.unwrap().path().join("state.json"))
        .filter(|file| file.exists())
        .collect()
}

/// Changes each target's state file.
pub(crate) fn edit_state(sandbox: &Sandbox, edit: impl Fn(&mut Value)) {
    for file in state_files(sandbox) {
        let mut state = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        edit(&mut state);
        std::fs::write(file, state.to_string()).unwrap();
    }
}

/// Moves each target's own clock on, as if the prober had gone on watching for this long since the last run.
pub(crate) fn pass_time(sandbox: &Sandbox, seconds: i64) {
    be_away(sandbox, seconds);
    edit_state(sandbox, |state| {
        add(&mut state["state"]["record"]["watch"]["acting"]["secs"], seconds)
    });
}

/// The same, as if it had not been run for this long.
pub(crate) fn be_away(sandbox: &Sandbox, seconds: i64) {
    edit_state(sandbox, |state| add(&mut state["state"]["tick"], seconds * 1000));
}

fn add(number: &mut Value, more: i64) {
    *number = (number.as_i64().unwrap() + more).into();
}

/// The summary for `/fleet`, as the last run left it.
pub(crate) fn summary(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&std::fs::read(sandbox.state_dir().join("fleet.json")).unwrap()).unwrap()
}

/// These fields of `value`, as a list.
pub(crate) fn fields(value: &Value, names: &str) -> Value {
    names.split(' ').map(|name| value[name].clone()).collect()
}

/// Gives the home scheduled jobs whose last runs have failed.
pub(crate) fn fail_jobs(home: &Home, names: &[&str]) {
    let job = |name| {
        serde_json::json!({"name": name, "last_status": "error", "last_error": "exit 3",
            "next_run_at": "2099-01-01T00:00:00Z"})
    };
    home.write("cron/jobs.json", names.iter().map(job).collect::<Value>().to_string());
}

/// The prober's own log.
pub(crate) fn journal(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.state_dir().join("prober.log")).unwrap_or_default()
}

/// Stops the gateway as Ctrl-C would, which it records as a deliberate stop.
pub(crate) fn stop_gateway(home: &Home) {
    home.gateway().expect("a live gateway").signal(Signal::INT);
    wait_for("the gateway to stop", || home.gateway().is_none());
}

/// Leaves what Hermes does when its last platform fails for good: an orderly stop, with a reason.
pub(crate) fn stop_itself(home: &Home) {
    let gateway = home.gateway().expect("a live gateway");
    stop_gateway(home);
    wait_for("the gateway to exit", || !gateway.is_alive());
    let mut state = home.state();
    state["exit_reason"] = "All messaging adapters disconnected".into();
    home.write("gateway_state.json", state.to_string());
}

/// The only target of `prober status --json`.
pub(crate) fn status(sandbox: &Sandbox) -> Value {
    sandbox.prober(&["status", "--json"]).run().json()["targets"][0].take()
}

/// A process that the sandbox does not know of, such as a sidecar that the prober started. It ends on drop.
pub(crate) struct Adopted(pub Process);

impl Adopted {
    pub(crate) fn sidecar(sandbox: &Sandbox) -> Self {
        let log = journal(sandbox);
        let line = log
            .lines()
            .rfind(|line| line.contains("running ") && line.contains("readiness-server"))
            .expect("a start of the sidecar");
        Self(Process::with_pid(line.rsplit(' ').next().unwrap().parse().unwrap()).unwrap())
    }
}

impl Drop for Adopted {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// Assertions on what a run printed.
pub(crate) trait Printed {
    fn says(&self, text: &str) -> &Self;
    fn is_silent(&self);
}

impl Printed for Output {
    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    fn is_silent(&self) {
        assert_eq!((self.stdout.as_str(), self.stderr.as_str()), ("", ""));
    }
}

/// Records a person's message that has no answer yet, as Hermes does in its database and its log.
fn begin_turn(home: &readiness_tests::Home) {
    let now = jiff::ZonedDateTime::now().strftime("%F %T,%3f");
    home.append("logs/gateway.log", &format!("{now} INFO gateway.run: inbound message: chat=2\n"));
    let rows = "INSERT INTO sessions (id, source, session_key, chat_id) VALUES ('1', 'telegram', 'chat', '2');
        INSERT INTO messages (session_id, role, timestamp) VALUES ('1', 'user', unixepoch('subsec'))";
    rusqlite::Connection::open(home.join("state.db")).unwrap().execute_batch(rows).unwrap();
}
