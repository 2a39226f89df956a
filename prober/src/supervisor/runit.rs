//! A runit service.

use std::path::Path;

use anyhow::{Result, bail};

use super::definition::{Address, Answer, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState};
use crate::sys::command::failure;
use crate::target::{Evidence, RecoveryActions};

pub(super) const RUNIT: Supervisor = Supervisor {
    name: "runit",
    scope: Scope::System,
    recognise: |lineage| lineage.service_folder("runsv", USUAL_FOLDER),
    find_in_files: |_| None,
    query: |service, subject| Box::pin(query(service, subject)),
};

const USUAL_FOLDER: &str = "/etc/service";

async fn query(service: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let sv = |verb| service.command("sv", &[verb, &service.name], subject);
    let shown = sv("status")?.output(QUERY_LIMIT).await?;
    // The status of its logger follows the semicolon.
    let status = shown.stdout.replacen(&format!(" {}:", service.name), "", 1);
    let status = status.split(';').next().unwrap_or_default();
    let evidence = Evidence::default();
    // A `finish` script can take the service down, which looks just like a person's request.
    let has_finish = Path::new(USUAL_FOLDER).join(&service.name).join("finish").exists();
    let state = match status.split(':').next() {
        Some("run" | "finish") => UnitState::Running,
        Some("down") if status.contains("want up") => UnitState::Running,
        Some("down") if !has_finish || subject.ending.was_told(&evidence) => {
            UnitState::StopRequested
        }
        Some("down") => UnitState::Failed,
        _ => bail!(failure(shown.code, &(shown.stdout + &shown.stderr))),
    };
    let pid = status.strip_prefix("run: (pid ").and_then(|it| it.split(')').next()?.parse().ok());
    // By default it fails after seven seconds, though the restart goes on.
    let wait = subject.limits.stop_timeout.as_secs().max(1).to_string();
    let restart = service.command("sv", &["-w", &wait, "restart", &service.name], subject)?;
    let actions = RecoveryActions::of_supervisor(restart, sv("up")?, sv("down")?);
    let runs_once = status.contains("want down") && !status.contains("got TERM");
    Ok(Answer { state, pid, actions, evidence, runs_once })
}
