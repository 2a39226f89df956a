//! The real Claude Code in a tmux server of the test's own, with a stand-in for its model.

use std::fmt::Write as _;
use std::fs;

use readiness_tests::real::{Anthropic, Reply};
use readiness_tests::{Process, Sandbox, wait_for, wait_for_ok, wait_for_some};
use serde_json::{Value, json};

use crate::real::tmux_rig::Rig;

/// Claude Code remembers an approved key by its last 20 characters.
const KEY_ENDING: &str = "0123456789abcdefghij";
const FOOTER: &str = "mode on";
const OPTIONS: [&str; 2] = ["--permission-mode", "default"];

pub(super) struct Agent {
    pub rig: Rig,
    pub model: Anthropic,
}

#[derive(Clone, Copy)]
pub(super) enum Setup {
    Key,
    Subscription,
    /// As `Key`, in a folder that nobody has trusted yet.
    Untrusted,
}

impl Agent {
    /// Starts it from a script, since tmux lets no pane's own process stay suspended.
    pub(super) fn start(columns: u16, setup: Setup) -> Agent {
        Agent::start_with(columns, setup, |_| Vec::new())
    }

    /// The same, with the further arguments that `prepare` gives.
    pub(super) fn start_with(
        columns: u16,
        setup: Setup,
        prepare: impl FnOnce(&Sandbox) -> Vec<String>,
    ) -> Agent {
        let claude =
            std::env::var("READINESS_CLAUDE").expect("tests/real-world sets READINESS_CLAUDE");
        let (rig, model) = (Rig::new("", ""), Anthropic::start());
        let more = prepare(&rig.sandbox);
        let options: Vec<_> = OPTIONS.into_iter().chain(more.iter().map(String::as_str)).collect();
        let approved = json!({"approved": [KEY_ENDING], "rejected": []});
        let work = rig.sandbox.write("work/notes", "").parent().unwrap().display().to_string();
        let trust = json!({&work: {"hasTrustDialogAccepted": !matches!(setup, Setup::Untrusted)}});
        let settings = json!({"hasCompletedOnboarding": true, "customApiKeyResponses": approved, "projects": trust});
        rig.sandbox.write(".claude.json", settings.to_string());

        let credential = match setup {
            Setup::Key | Setup::Untrusted => {
                ("ANTHROPIC_API_KEY", format!("sk-ant-made-up-{KEY_ENDING}"))
            }
            Setup::Subscription => ("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up".into()),
        };
        let (mut for_toml, mut for_shell) = (String::new(), String::new());
        for (name, value) in [
            credential,
            ("ANTHROPIC_BASE_URL", model.url()),
            ("CLAUDE_CODE_MAX_RETRIES", "1".into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ("LANG", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
        ] {
            write!(for_toml, ", {name} = '{value}'").unwrap();
            write!(for_shell, "{name}='{value}' ").unwrap();
        }
        let command =
            format!("start_command = {:?}", [&[&*claude, "--continue"], &options[..]].concat());
        let thresholds =
            "hung_after_seconds = 0\nmax_restarts_per_hour = 9\nstop_timeout_seconds = 5";
        rig.sandbox
            .write("blind.toml", rig.target("frozen_after = 1", ", CLAUDE_CONFIG_DIR = '/none'"));
        crate::prober::configure(&rig.sandbox, thresholds, &rig.target(&command, &for_toml));

        let script = format!("{for_shell} '{claude}' {}; exit", options.join(" "));
        let size = ["-x", &columns.to_string(), "-y", "40"];
        rig.tmux(
            &[&["new-session", "-d", "-s", "agent", "-c", &work], &size[..], &[&script]].concat(),
        );
        Agent { rig, model }
    }

    pub(super) fn screen(&self) -> String {
        self.rig.tmux(&["capture-pane", "-p", "-t", "=agent:"])
    }

    pub(super) fn press(&self, key: &str) {
        self.rig.tmux(&["send-keys", "-t", "=agent:", key]);
    }

    pub(super) fn wait_until_at_rest(&self) {
        wait_for_ok("the end of the turn", || {
            let screen = self.screen();
            (screen.contains(FOOTER) && !screen.contains("esc to interrupt"))
                .then_some(())
                .ok_or(screen)
        });
    }

    pub(super) fn type_in(&self, words: &str) {
        self.wait_until_at_rest();
        self.rig.tmux(&["send-keys", "-t", "=agent:", "-l", words]);
        self.rig.wait_for_text(words);
        self.press("Enter");
    }

    /// Sends a message, and waits until the model has it.
    pub(super) fn ask(&self, words: &str, reply: Reply) {
        self.model.set(reply);
        self.type_in(words);
        wait_for(words, || self.model.last_conversation().contains(words));
        // Claude Code may ask its model before it saves the question, which a kill would then lose.
        wait_for("the question to be saved", || self.has_saved(words));
    }

    fn has_saved(&self, words: &str) -> bool {
        let inside =
            |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        inside(self.rig.sandbox.path(".claude/projects"))
            .flat_map(inside)
            .any(|file| fs::read_to_string(file).is_ok_and(|it| it.contains(words)))
    }

    /// Has one turn answered.
    pub(super) fn converse(&self, words: &str, answer: &'static str) {
        self.ask(words, Reply::Text(answer));
        self.rig.wait_for_text(answer);
        self.is("idle");
    }

    pub(super) fn process(&self) -> Process {
        wait_for_some("its record", || {
            let records = fs::read_dir(self.rig.sandbox.path(".claude/sessions")).ok()?;
            records.flatten().find_map(|file| {
                let pid = file.file_name().to_str()?.strip_suffix(".json")?.parse().ok()?;
                Process::with_pid(pid).filter(|it| it.is_alive())
            })
        })
    }

    /// Waits until the prober's name for its state begins with `state`.
    #[track_caller]
    pub(super) fn is(&self, state: &str) {
        self.wait_until_seen(state, &["--dry-run"]);
    }

    /// As [`Self::is`], for a prober that has only the screen, and no way to restart it.
    #[track_caller]
    pub(super) fn looks(&self, state: &str) {
        let [config, folder] = ["blind.toml", "blind"].map(|it| self.rig.sandbox.path(it));
        let flags = ["--config", config.to_str().unwrap(), "--state-dir", folder.to_str().unwrap()];
        self.wait_until_seen(state, &flags);
    }

    #[track_caller]
    fn wait_until_seen(&self, state: &str, flags: &[&str]) {
        wait_for_ok(state, || {
            let report: Value = self.rig.sandbox.prober(&["--json"]).args(flags).run().json();
            let seen = report["targets"][0]["sees"].as_str().unwrap();
            seen.starts_with(state)
                .then_some(())
                .ok_or_else(|| format!("{seen}\n{}", self.screen()))
        });
    }
}
