//! The launchd agent: the prober as a daemon, which starts the sidecars.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::xml::escaped;
use super::{Paths, run_tool};
use crate::sys::account::{own_home, own_uid};
use crate::sys::command::Launch;

const HEADING: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
"#;
const MARK: &str = "<!-- Written by `prober init`. -->";
/// launchd itself gives a job 20 seconds to stop.
const LAUNCHCTL_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Agent {
    label: String,
    file: PathBuf,
    domain: String,
}

#[derive(PartialEq)]
enum State {
    Loaded,
    NotLoaded,
    /// The user is not logged in at the screen.
    NoDomain,
}

impl Agent {
    fn of(paths: &Paths) -> Agent {
        let label = format!("local.prober.{}", paths.config_id());
        let file = own_home().join("Library").join("LaunchAgents").join(format!("{label}.plist"));
        Agent { label, file, domain: format!("gui/{}", own_uid()) }
    }

    fn service(&self) -> String {
        format!("{}/{}", self.domain, self.label)
    }

    fn plist(&self, paths: &Paths) -> String {
        let word = |word: &String| format!("    <string>{}</string>\n", escaped(word));
        let arguments: String = paths.prober_argv("daemon").iter().map(word).collect();
        format!(
            r#"{HEADING}{MARK}
<plist version="1.0">
<dict>
  <key>Label</key>
  <string>{}</string>
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>KeepAlive</key>
  <true/>
  <!-- What the prober has started must outlive it. -->
  <key>AbandonProcessGroup</key>
  <true/>
</dict>
</plist>
"#,
            self.label
        )
    }

    fn is_operators(&self) -> bool {
        self.file.symlink_metadata().is_ok()
            && !std::fs::read_to_string(&self.file).is_ok_and(|text| text.contains(MARK))
    }

    async fn state(&self) -> Result<State> {
        let print = Launch::of("launchctl", &["print", &self.service()])?;
        let printed = print.output(LAUNCHCTL_LIMIT).await?;
        match printed.code {
            Some(113) => Ok(State::NotLoaded),
            Some(112 | 125) => Ok(State::NoDomain),
            _ => printed.success().map(|_| State::Loaded).context("`launchctl print` failed"),
        }
    }

    /// `bootout` can return, even with an error, while the job is still stopping.
    async fn unload(&self) -> Result<()> {
        const IN_PROGRESS: Option<i32> = Some(36);
        let bootout = Launch::of("launchctl", &["bootout", &self.service()])?;
        let answer = bootout.output(LAUNCHCTL_LIMIT).await?;
        if answer.code != IN_PROGRESS {
            answer.success().with_context(|| format!("`{}` failed", bootout.shown()))?;
        }
        let began = Instant::now();
        while self.state().await? == State::Loaded {
            ensure!(began.elapsed() < LAUNCHCTL_LIMIT, "launchd does not unload {}", self.label);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

pub(super) fn instructions(paths: &Paths) -> String {
    let agent = Agent::of(paths);
    format!(
        "Save this agent as {} and load it with `launchctl bootstrap {} FILE`, \
         or run `prober init --launchd --install`:\n\n{}",
        agent.file.display(),
        agent.domain,
        agent.plist(paths).trim_end()
    )
}

pub(super) async fn install(paths: &Paths) -> Result<String> {
    let agent = Agent::of(paths);
    let path = agent.file.display().to_string();
    ensure!(
        !agent.is_operators(),
        "{path} was not written by `prober init`, so it is left as it is"
    );
    let state = agent.state().await?;
    if state == State::NoDomain {
        bail!(
            "launchd runs agents only for a user who is logged in at the screen. \
             Log in there, or run `prober init --cron --install`"
        );
    }
    (agent.file.parent().map_or(Ok(()), std::fs::create_dir_all))
        .and_then(|()| std::fs::write(&agent.file, agent.plist(paths)))
        .with_context(|| format!("cannot write {path}"))?;
    // launchd reads the file only as it loads it, and refuses to load what is loaded or disabled.
    if state == State::Loaded {
        agent.unload().await?;
    }
    run_tool("launchctl", &["enable", &agent.service()]).await?;
    run_tool("launchctl", &["bootstrap", &agent.domain, &path]).await?;
    Ok(format!("The agent {path} now runs the prober whenever you are logged in."))
}

/// The prober that this config's agent runs.
pub(super) fn program(paths: &Paths) -> Option<String> {
    let agent = plist::Value::from_file(Agent::of(paths).file).ok()?;
    let arguments = agent.into_dictionary()?.remove("ProgramArguments")?;
    arguments.into_array()?.into_iter().next()?.into_string()
}

pub(super) async fn uninstall(paths: &Paths) -> Result<Vec<String>> {
    let agent = Agent::of(paths);
    if agent.is_operators() {
        return Ok(Vec::new());
    }
    let mut removed = Vec::new();
    // A job stays loaded when its file is deleted.
    if agent.state().await? == State::Loaded {
        agent.unload().await?;
        removed.push(format!("the launchd agent {}", agent.label));
    }
    if agent.file.exists() {
        let path = agent.file.display();
        std::fs::remove_file(&agent.file).with_context(|| format!("cannot remove {path}"))?;
        removed.push(path.to_string());
    }
    Ok(removed)
}
