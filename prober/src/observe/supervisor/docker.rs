//! A Docker container.

use anyhow::Result;

use super::{QUERY_LIMIT, Standing, Subject};
use crate::act::Levers;
use crate::system::command::Launch;

const FORMAT: &str = "{{.State.Status}} {{.State.ExitCode}} {{.HostConfig.RestartPolicy.Name}}";

pub(super) async fn ask(container: &str, subject: &Subject<'_>) -> Result<(Standing, Levers)> {
    let docker = |words: &[&str]| Launch::of("docker", &[words, &[container]].concat());
    let shown = docker(&["container", "inspect", "--format", FORMAT])?
        .output(QUERY_LIMIT)
        .await?
        .success()?;
    let standing = match shown.split_whitespace().collect::<Vec<_>>()[..] {
        // Docker would have started it again, or it ended in order on `docker stop`'s SIGTERM.
        ["paused", ..]
        | ["exited", _, "always" | "unless-stopped"]
        | ["exited", "0" | "143", ..] => Standing::ToldToStop,
        ["exited", ..] if subject.exited_cleanly => Standing::ToldToStop,
        ["exited" | "created" | "dead", ..] => Standing::Idle,
        _ => Standing::Running,
    };
    // Docker's own KILL comes before we would give up on the restart.
    let patience = (subject.limits.stop_timeout.as_secs() * 2 / 3).to_string();
    let levers = Levers {
        restart: Some(docker(&["restart", "-t", &patience])?),
        stop: Some(docker(&["stop", "-t", &patience])?),
        start: Some(docker(&["start"])?),
        ..Levers::default()
    };
    Ok((standing, levers))
}
