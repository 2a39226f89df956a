//! An app of pm2's.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use readiness_probes::{files, process};
use serde::Deserialize;
use serde_json::Value;

use super::definition::{Address, Answer, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState};
use crate::sys::account::own_home;
use crate::target::{Evidence, RecoveryActions};

pub(super) const PM2: Supervisor = Supervisor {
    name: "pm2",
    scope: Scope::System,
    recognise: |lineage| {
        // The daemon calls itself `PM2 vN: God Daemon (FOLDER)`.
        let title = lineage.parent.argv.join(" ");
        let (_, folder) = title.strip_prefix("PM2 ")?.split_once('(')?;
        let folder = folder.trim_end().strip_suffix(')')?;
        Some(lineage.address(lineage.process.variable("name")?, Some(folder.into())))
    },
    find_in_files: |_| None,
    query: |app, subject| Box::pin(query(app, subject)),
};

#[derive(Deserialize)]
struct App {
    name: String,
    #[serde(default)]
    pid: Option<u32>,
    pm2_env: Value,
}

async fn query(app: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let folder = app.server.as_ref().map_or_else(|| own_home().join(".pm2"), PathBuf::from);
    // Any command would start a new daemon, with no apps.
    let daemon = files::read_text(&folder.join("pm2.pid"), 64).unwrap_or_default();
    daemon.trim().parse().ok().and_then(process::identify).context("pm2 is not running")?;
    let pm2 = |words: &[&str]| {
        let mut launch = app.command("pm2", words, subject)?;
        launch.env.insert("PM2_HOME".into(), folder.clone().into());
        anyhow::Ok(launch)
    };
    let listed = pm2(&["jlist"])?.output(QUERY_LIMIT).await?.success()?;
    // A warning about its version may come first.
    let apps: Vec<App> = serde_json::from_str(listed.lines().last().unwrap_or_default())
        .context("`pm2 jlist` printed no list")?;
    let App { pid, pm2_env: settings, .. } = apps
        .into_iter()
        .find(|it| it.name == app.name)
        .context(r#"pm2 has no such app: add it again, or set supervisor = "none""#)?;
    let evidence = Evidence::default();
    let state = state_of(&settings, subject.ending.was_told(&evidence));
    // This also starts an app that is at rest. `pm2 start` would take the name for a script's.
    let restart = pm2(&["restart", &app.name])?;
    let actions =
        RecoveryActions::of_supervisor(restart.clone(), restart, pm2(&["stop", &app.name])?);
    Ok(Answer { state, pid: pid.filter(|pid| *pid > 0), actions, evidence, runs_once: false })
}

fn state_of(settings: &Value, was_told: bool) -> UnitState {
    match settings["status"].as_str() {
        Some("stopped") if was_told || !rests_by_itself(settings) => UnitState::StopRequested,
        Some("stopped") => UnitState::Idle,
        Some("errored") => UnitState::Failed,
        _ => UnitState::Running,
    }
}

/// Whether the app's last exit would leave it `stopped` though nobody had asked for that. pm2 gives an app
/// that was killed the exit code 0.
fn rests_by_itself(settings: &Value) -> bool {
    // pm2 keeps each setting as it was written: a value or its text, alone or in a list.
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let (codes, last) = (&settings["stop_exit_codes"], &settings["exit_code"]);
    let codes = match codes {
        Value::Null => &[],
        Value::Array(codes) => codes.as_slice(),
        code => std::slice::from_ref(code),
    };
    text(&settings["autorestart"]) == "false"
        || codes.iter().any(|code| last.is_null() || text(code) == text(last))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::UnitState::{Failed, Idle, Running, StopRequested};

    #[test]
    fn a_stop_is_told_from_an_exit_that_pm2_leaves_alone() {
        for (status, exit_code, autorestart, stop_exit_codes, was_told, expected) in [
            ("online", json!(1), json!(true), json!(78), false, Running),
            ("errored", json!(1), json!(true), json!(78), false, Failed),
            ("stopped", json!(0), json!(true), json!(null), false, StopRequested),
            ("stopped", json!(0), json!(true), json!(78), false, StopRequested),
            ("stopped", json!(78), json!(true), json!(78), false, Idle),
            ("stopped", json!(null), json!(true), json!(78), false, Idle),
            ("stopped", json!(0), json!(true), json!(["78", "0"]), false, Idle),
            ("stopped", json!(0), json!(true), json!([78, 0]), true, StopRequested),
            ("stopped", json!(1), json!(false), json!(null), false, Idle),
            ("stopped", json!(1), json!("false"), json!(null), false, Idle),
        ] {
            let settings = json!({
                "status": status,
                "exit_code": exit_code,
                "autorestart": autorestart,
                "stop_exit_codes": stop_exit_codes,
            });
            assert_eq!(super::state_of(&settings, was_told), expected, "{settings}");
        }
    }
}
