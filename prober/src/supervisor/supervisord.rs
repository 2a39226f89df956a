//! A program of supervisord's.

use std::path::Path;

use anyhow::{Result, bail};
use readiness_probes::files;

use super::definition::{Address, Answer, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState};
use super::lineage::{Lineage, Member};
use crate::sys::command::failure;
use crate::target::{Evidence, RecoveryActions};

pub(super) const SUPERVISORD: Supervisor = Supervisor {
    name: "supervisord",
    scope: Scope::System,
    recognise,
    find_in_files: |_| None,
    query: |program, subject| Box::pin(query(program, subject)),
};

fn recognise(lineage: &Lineage) -> Option<Address> {
    let variable = |name| lineage.process.variable(name);
    let name =
        variable("SUPERVISOR_PROCESS_NAME").filter(|_| lineage.parent.runs("supervisord"))?;
    let name = match variable("SUPERVISOR_GROUP_NAME") {
        Some(group) if group != name => format!("{group}:{name}"),
        _ => name.into(),
    };
    // The config file has any password, so it comes first if it says where the server is.
    let config = config_of(&lineage.parent).map(|file| format!("--configuration={file}"));
    let url = variable("SUPERVISOR_SERVER_URL").map(|url| format!("--serverurl={url}"));
    Some(lineage.address(name, config.or(url)))
}

fn config_of(server: &Member) -> Option<String> {
    let mut words = server.argv.iter().map(String::as_str);
    let named = loop {
        match words.next()? {
            "-c" | "--configuration" => break words.next()?,
            word if let Some(file) = word.strip_prefix("--configuration=") => break file,
            _ => {}
        }
    };
    let file = server.cwd.as_deref().unwrap_or(Path::new("/")).join(named);
    let text = files::read_text(&file, 1 << 20).ok()?;
    let (_, for_client) = text.split_once("[supervisorctl]")?;
    let mut section = for_client.lines().take_while(|line| !line.starts_with('['));
    section.any(|line| line.starts_with("serverurl")).then(|| file.to_string_lossy().into())
}

async fn query(program: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let supervisorctl = |verb: &str| {
        let words: Vec<_> =
            program.server.as_deref().into_iter().chain([verb, &program.name]).collect();
        program.command("supervisorctl", &words, subject)
    };
    // It exits with 3 for a program that is not running, and prints its errors as it does a status.
    let shown = supervisorctl("status")?.output(QUERY_LIMIT).await?;
    let Some((state, pid)) = read_status(&shown.stdout) else {
        bail!(failure(shown.code, &(shown.stdout + &shown.stderr)))
    };
    let restart = if state == UnitState::Running { "restart" } else { "start" };
    let actions = RecoveryActions::of_supervisor(
        supervisorctl(restart)?,
        supervisorctl("start")?,
        supervisorctl("stop")?,
    );
    Ok(Answer { state, pid, actions, evidence: Evidence::default(), runs_once: false })
}

fn read_status(line: &str) -> Option<(UnitState, Option<u32>)> {
    Some(match line.split_whitespace().skip(1).collect::<Vec<_>>()[..] {
        ["RUNNING", "pid", pid, ..] => (UnitState::Running, pid.trim_end_matches(',').parse().ok()),
        ["STARTING" | "BACKOFF" | "STOPPING", ..] => (UnitState::Running, None),
        ["STOPPED", "Not", "started"] | ["EXITED", ..] => (UnitState::Idle, None),
        ["STOPPED", ..] => (UnitState::StopRequested, None),
        ["FATAL" | "UNKNOWN", ..] => (UnitState::Failed, None),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::UnitState::{Failed, Idle, Running, StopRequested};

    #[test]
    fn each_status_is_read() {
        for (line, expected) in [
            ("a    RUNNING   pid 31, uptime 0:00:03", Some((Running, Some(31)))),
            ("a    STOPPED   Dec 26 11:21 PM", Some((StopRequested, None))),
            ("a    STOPPED   Not started", Some((Idle, None))),
            ("a    EXITED    Dec 26 11:21 PM", Some((Idle, None))),
            (
                "a    FATAL     Exited too quickly (process log may have details)",
                Some((Failed, None)),
            ),
            ("a: ERROR (no such process)", None),
            ("unix:///run/supervisor.sock no such file", None),
        ] {
            assert_eq!(super::read_status(line), expected, "{line}");
        }
    }
}
