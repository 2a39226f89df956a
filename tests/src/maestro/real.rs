//! AI Maestro itself, with no dashboard, and agents in real tmux sessions. It runs only inside namespaces.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::host::Machine;
use super::{PEER, WORKING_PROGRAM};
use crate::http::Request;
use crate::wait::DEADLINE;
use crate::{Process, Sandbox, wait_for};

/// Its usual port, which is free in a fresh network namespace.
const URL: &str = "http://127.0.0.1:23000";

/// Like a real agent, it does nothing until Maestro types a notice into its terminal.
const PROGRAM: &str = r#"[ -e "$HOME/$AIM_AGENT_NAME.broken" ] && exit 1
echo $$ >"$HOME/$AIM_AGENT_NAME.pid"
while read -r notice; do
  case $notice in *' - Here - '*) continue ;; esac
  sender=${notice#*From: }
  curl -s -o /dev/null "$url/api/messages" --json '{"from": "'"$AIM_AGENT_NAME"'", "to": "'"${sender%%[@ ]*}"'",
    "subject": "Here", "content": {"type": "response", "message": "I am here."}}'
done"#;

pub(super) struct Real {
    /// The agents' `HOME`, which also holds the socket of their tmux server.
    home: PathBuf,
}

impl Real {
    pub(super) fn start(sandbox: &Sandbox, folder: &Path, peer_url: &str) -> Real {
        sandbox.install_script(WORKING_PROGRAM, &format!("url={URL}\n{PROGRAM}"));
        // A login shell would take the sandbox's programs off `PATH`.
        sandbox.write(".tmux.conf", "set -g default-command 'exec /bin/sh'\n");
        let home = sandbox.path("");
        let server = sandbox
            .command("sh")
            .args(&["-c", r#"cd "$0" && exec node --import tsx server.mjs"#])
            .arg(folder)
            .env("MAESTRO_MODE", "headless")
            .env("HOSTNAME", "127.0.0.1")
            .env("TMUX_TMPDIR", &home)
            .env(
                "AIMAESTRO_HOSTS",
                json!([{"id": PEER, "name": PEER, "url": peer_url}]).to_string(),
            )
            .start();
        wait_for("AI Maestro to answer", || {
            assert!(server.is_alive(), "AI Maestro did not start in {}", folder.display());
            Request::get(&format!("{URL}/api/agents")).try_send(*DEADLINE).is_ok()
        });
        Real { home }
    }

    /// What tmux printed, if it succeeded.
    fn tmux(&self, args: &[&str]) -> Option<String> {
        let mut tmux = Command::new("tmux");
        let output = tmux.env_remove("TMUX").env("TMUX_TMPDIR", &self.home).args(args).output();
        let output = output.expect("run tmux");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

impl Machine for Real {
    fn url(&self) -> String {
        URL.into()
    }

    fn session(&self, agent: &str) -> Option<String> {
        self.tmux(&["list-panes", "-t", &format!("={agent}:"), "-F", "#{pane_pid}"])
    }

    fn kill_session(&self, agent: &str) {
        self.tmux(&["kill-session", "-t", &format!("={agent}")]).expect("a session to kill");
    }

    fn freeze_program(&self, agent: &str) {
        let pid = fs::read_to_string(self.home.join(format!("{agent}.pid"))).unwrap();
        Process::with_pid(pid.trim().parse().unwrap()).expect("a program to freeze").freeze();
    }

    fn break_program(&self, agent: &str) {
        fs::write(self.home.join(format!("{agent}.broken")), "").unwrap();
    }

    fn age_call(&self, _: &str) {}
}
