//! The `tmux` program. Sessions are found by comparing whole names and panes are then named by id,
//! since tmux itself takes `agent` to mean `agent-two` when there is no `agent`.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::settings::{Argv, Commands};
use crate::sys::command::{Input, Launch};

const TIMEOUT: Duration = Duration::from_secs(10);
/// What tmux says when it has no server, or one with no session.
const NO_SERVER: [&str; 3] =
    ["no server running", "(No such file or directory)", "no current target"];
/// All that tmux itself gets of a target's `env`. A server hands its variables to every later session.
const CLIENT_VARIABLES: [&str; 2] = ["PATH", "TMUX_TMPDIR"];
const PANE_FORMAT: &str = "#{pid}:#{session_id}:#{pane_id}:#{pane_pid}:#{pane_dead}:#{session_name}:#{pane_current_command}";

/// One tmux server, running or not.
pub(super) struct TmuxClient(Launch);

#[derive(Clone, Debug)]
pub(super) struct Pane {
    pub server_pid: u32,
    pub session_id: String,
    pub id: String,
    pub pid: u32,
    pub is_dead: bool,
    pub session: String,
    /// The name of the program in the foreground.
    pub program: String,
}

/// Where an agent is started.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Pane(&'a Pane),
    /// At the front of the session that has this pane.
    NewWindow(&'a Pane),
    NewSession(&'a str),
}

impl Pane {
    fn parse(line: &str) -> Option<Pane> {
        let mut words = line.splitn(7, ':');
        Some(Pane {
            server_pid: words.next()?.parse().ok()?,
            session_id: words.next()?.into(),
            id: words.next()?.into(),
            pid: words.next()?.parse().ok()?,
            is_dead: words.next()? == "1",
            session: words.next()?.into(),
            program: words.next()?.into(),
        })
    }
}

impl TmuxClient {
    pub(super) fn new(commands: &Commands, socket: Option<&str>) -> Result<TmuxClient> {
        // Without -u, and with cron's locale, tmux prints `_` for every other letter than ASCII's.
        let arguments = ["-u", "-L", socket.unwrap_or("default")].map(String::from).into();
        let mut env = commands.env.clone();
        env.retain(|name, _| CLIENT_VARIABLES.contains(&name.as_str()));
        let commands = Commands { env, ..Commands::default() };
        commands.launch(&Argv { program: "tmux".into(), arguments }).map(TmuxClient)
    }

    fn with(&self, words: &[&str]) -> Launch {
        let mut launch = self.0.clone();
        launch.argv.extend(words.iter().map(OsString::from));
        launch
    }

    async fn ask(&self, words: &[&str]) -> Result<String> {
        let answer = self.with(words).output(TIMEOUT).await.and_then(|ended| ended.success());
        answer.with_context(|| format!("tmux {}", words[0]))
    }

    /// Session by session, and in order within each.
    pub(super) async fn panes(&self) -> Result<Vec<Pane>> {
        let listing = self.with(&["list-panes", "-a", "-F", PANE_FORMAT]);
        let ended = listing.output(TIMEOUT).await.context("tmux")?;
        if NO_SERVER.iter().any(|words| ended.stderr.contains(words)) {
            return Ok(Vec::new());
        }
        let panes =
            ended.success().context("tmux")?.lines().map(Pane::parse).collect::<Option<_>>();
        panes.context("tmux's list of panes is not understood")
    }

    /// The first pane of each session.
    pub(super) async fn first_panes(&self) -> Result<Vec<Pane>> {
        let mut panes = self.panes().await?;
        panes.dedup_by(|a, b| a.session_id == b.session_id);
        Ok(panes)
    }

    pub(super) async fn panes_of(&self, session: &str) -> Result<Vec<Pane>> {
        Ok(self.panes().await?.into_iter().filter(|pane| pane.session == session).collect())
    }

    /// The screen and a little of what has scrolled off it, with wrapped lines made whole.
    pub(super) async fn screen(&self, pane: &Pane) -> Result<String> {
        let text = self.ask(&["capture-pane", "-p", "-J", "-S", "-50", "-t", &pane.id]).await?;
        // Claude Code pads with no-break spaces, which `\s` does not match.
        let lines = text.lines().map(|line| line.trim_end().replace('\u{a0}', " "));
        Ok(lines.filter(|line| !line.is_empty()).map(|line| line + "\n").collect())
    }

    pub(super) async fn folder(&self, pane: &Pane) -> Result<String> {
        let path =
            self.ask(&["display-message", "-p", "-t", &pane.id, "#{pane_current_path}"]).await?;
        path.lines().find(|line| !line.is_empty()).map(String::from).context("it has no folder")
    }

    /// How long ago someone who is attached last pressed a key. A grouped session, or a linked window,
    /// shows the pane in other sessions than its own.
    pub(super) async fn last_activity(
        &self,
        pane: &Pane,
        all: &[Pane],
    ) -> Result<Option<Duration>> {
        let clients = self.ask(&["list-clients", "-F", "#{session_id}:#{client_activity}"]).await?;
        let shows_it = |session| all.iter().any(|it| it.id == pane.id && it.session_id == session);
        let attached =
            clients.lines().filter_map(|line| line.split_once(':')).filter(|it| shows_it(it.0));
        let latest = attached.filter_map(|(_, time)| time.parse::<i64>().ok()).max();
        let now = jiff::Timestamp::now().as_second();
        Ok(latest.map(|latest| Duration::from_secs(now.abs_diff(latest))))
    }

    /// Makes the pane outlast its process, so that the agent is started again in the same place.
    pub(super) fn keeping(&self, pane: &Pane) -> Launch {
        self.with(&["set-option", "-p", "-t", &pane.id, "remain-on-exit", "on"])
    }

    /// Runs `agent`. Its pane is kept when it ends, to show why.
    ///
    /// tmux reads the commands from its input. A server that it starts keeps its command line for life, where `ps`
    /// would show the agent's variables to every user.
    pub(super) fn starting(&self, agent: &Launch, place: Place<'_>) -> Launch {
        let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
        let (mut start, pane) = match place {
            Place::Pane(pane) => (words(&["respawn-pane", "-k", "-t", &pane.id]), pane.id.clone()),
            Place::NewWindow(other) => {
                let front = format!("{}:^", other.session_id);
                (words(&["new-window", "-d", "-b", "-t", &front]), front)
            }
            Place::NewSession(session) => {
                let new = words(&["new-session", "-d", "-x", "160", "-y", "50", "-s", session]);
                (new, format!("={session}:"))
            }
        };
        if let Some(cwd) = &agent.cwd {
            start.extend(words(&["-c", &cwd.to_string_lossy().replace('#', "##")]));
        }
        let shown = format!("{} -- {}", start.join(OsStr::new(" ")).display(), agent.shown());
        // A server that is running already has an environment of its own.
        for (name, value) in &agent.env {
            start.extend(words(&["-e", &format!("{name}={}", value.display())]));
        }
        start.push("--".into());
        if agent.argv.len() == 1 {
            // tmux would hand a lone word to a shell, to be split and expanded.
            start.extend(words(&["/bin/sh", "-c", r#"exec "$0""#]));
        }
        start.extend(agent.argv.iter().cloned());
        let commands = [
            start,
            words(&["set-option", "-p", "-t", &pane, "remain-on-exit", "on"]),
            // The last agent's scrollback would be read as this one's.
            words(&["clear-history", "-t", &pane]),
        ];
        let commands =
            commands.map(|it| it.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(" "));
        Launch {
            input: Some(Input { text: commands.join(" ; ") + "\n", shown }),
            // tmux would fall back on the home folder, where the agent has no business. This fails instead.
            cwd: agent.cwd.clone(),
            ..self.with(&["start-server", ";", "source-file", "-"])
        }
    }
}

/// One word of tmux's language, in which nothing is expanded.
fn quoted(word: &OsStr) -> String {
    let escaped = word.as_encoded_bytes().iter().map(|&byte| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
