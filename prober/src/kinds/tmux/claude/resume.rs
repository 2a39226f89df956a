//! Starting Claude Code in the conversation that it had.
//!
//! `--continue` cannot do that: it takes the folder's newest conversation, which may be another agent's,
//! and it exits if there is none.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::session::{Session, Status};
use super::transcript::Transcript;
use super::{folder, transcript};
use crate::settings::Commands;

/// Has Claude Code finish the turn that its last process was in.
const FINISH_TURN: &str = "CLAUDE_CODE_RESUME_INTERRUPTED_TURN";
const CHOOSING: [&str; 6] =
    ["-c", "--continue", "--fork-session", "-r", "--resume", "--session-id"];
const WORKTREE: [&str; 2] = ["-w", "--worktree"];
/// Options that take no value, so that a word after one is the prompt.
const SWITCHES: [&str; 7] = [
    "-c",
    "--continue",
    "--fork-session",
    "--dangerously-skip-permissions",
    "--allow-dangerously-skip-permissions",
    "--strict-mcp-config",
    "--verbose",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::kinds::tmux) struct Conversation {
    id: String,
    cwd: PathBuf,
    process: Identity,
    is_busy: bool,
    /// When a process was last at rest after a message. A message that is unanswered from before then was taken
    /// back with Esc, which leaves no other trace.
    #[serde(default)]
    pub(super) rested: Option<Timestamp>,
}

pub(super) fn is_claude(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name == "claude")
}

impl Conversation {
    pub(super) fn of(session: &Session, earlier: Option<&Conversation>) -> Conversation {
        let Session { process, id, cwd, status, rested, .. } = session;
        let rested = rested.or(earlier.and_then(|it| it.rested));
        Conversation {
            id: id.clone(),
            cwd: cwd.clone(),
            process: *process,
            is_busy: *status == Status::Busy,
            rested,
        }
    }

    /// A process that was killed has left word of what it did after the last probe.
    pub(in crate::kinds::tmux) fn refresh(&mut self, folder: &Path) {
        if let Some(session) = Session::read(folder, self.process) {
            *self = Conversation::of(&session, Some(self));
        }
    }

    /// `commands`, changed to resume this conversation if the start command is Claude Code itself.
    pub(in crate::kinds::tmux) fn resuming(&self, commands: &Commands) -> Commands {
        let (saved, mut commands) =
            (transcript::find(&folder(commands), &self.id), commands.clone());
        let Some(start) = commands.start.as_mut().filter(|it| is_claude(&it.program)) else {
            return commands;
        };
        let own_cwd = Some(self.cwd.clone()).filter(|it| it.is_dir());
        let makes_worktree = start.arguments.iter().any(|word| WORKTREE.contains(&option_of(word)));
        start.arguments = for_conversation(&start.arguments, saved.is_some());
        if let Some(saved) = &saved {
            start.arguments.splice(..0, ["--resume".into(), self.id.clone()]);
            if self.is_in_turn(saved) {
                commands.env.entry(FINISH_TURN.into()).or_insert("1".into());
            }
        }
        commands.cwd = if makes_worktree && saved.is_some() {
            own_cwd.or(commands.cwd)
        } else {
            commands.cwd.or(own_cwd)
        };
        commands
    }

    /// A subagent in the background keeps it busy too, and a message that was taken back must not be run.
    fn is_in_turn(&self, transcript: &Path) -> bool {
        let has_subagents = super::transcript::subagents(transcript).exists();
        self.is_busy
            && !(has_subagents && Transcript::read(transcript).is_none_or(|it| it.ends_in_question))
    }
}

fn option_of(word: &str) -> &str {
    word.split_once('=').map_or(word, |(option, _)| option)
}

/// Drops the options that choose a conversation. With `resumes`, it also drops what would begin one: a new
/// worktree, and the first prompt.
fn for_conversation(arguments: &[String], resumes: bool) -> Vec<String> {
    let (mut kept, mut words) = (Vec::new(), arguments.iter().peekable());
    // The option that may take the next word, and whether it has had a value.
    let mut open: Option<(&str, bool)> = None;
    while let Some(word) = words.next() {
        let option = option_of(word);
        if word == "--" {
            kept.extend([word].into_iter().chain(words.by_ref()).filter(|_| !resumes).cloned());
        } else if CHOOSING.contains(&option) || resumes && WORKTREE.contains(&option) {
            words.next_if(|value| {
                word == option && !value.starts_with('-') && !SWITCHES.contains(&option)
            });
            open = None;
        } else if word.starts_with('-') {
            kept.push(word.clone());
            open = (word == option && !SWITCHES.contains(&option)).then_some((option, false));
        } else {
            // Some options take a list, and only the names of tools have spaces in them.
            let is_prompt = open.is_none_or(|(option, has_value)| {
                has_value && word.contains(' ') && !option.ends_with("ools")
            });
            kept.extend((!(is_prompt && resumes)).then(|| word.clone()));
            open = open.map(|(option, _)| (option, true));
        }
    }
    kept
}
