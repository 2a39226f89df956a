//! The end of `projects/FOLDER/ID.jsonl`, which has a line for each message of a conversation.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use readiness_probes::files::tail;
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::tmux::state::{State, reset_time};

/// A line can hold a whole prompt or a picture.
const MAX_BYTES: u64 = 2 * 1024 * 1024;
/// How the entries begin that record a command such as `/login`, or the summary that `/compact` makes.
const COMMANDS: [&str; 3] = ["<command-", "<local-command-", "This session is being continued"];
/// How the other entries begin that are in a person's name, and ask for no answer.
const NO_QUESTION: [&str; 2] = ["[Request interrupted", "<bash-"];

#[derive(Default)]
pub(super) struct Transcript {
    /// The last request failed, and no person has run a command since.
    pub failure: Option<State>,
    /// The time of the last entry, if its turn has not ended.
    pub open_since: Option<Timestamp>,
    /// The last entry is a message on which no work has begun.
    pub ends_in_question: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    subtype: String,
    timestamp: Option<Timestamp>,
    is_sidechain: bool,
    is_meta: bool,
    is_api_error_message: bool,
    error: Value,
    message: Value,
    content: Value,
}

pub(super) fn find(folder: &Path, id: &str) -> Option<PathBuf> {
    let projects = fs::read_dir(folder.join("projects")).ok()?;
    projects.flatten().map(|it| it.path().join(format!("{id}.jsonl"))).find(|it| it.is_file())
}

/// The folder that has the transcripts of a conversation's subagents.
pub(super) fn subagents(transcript: &Path) -> PathBuf {
    transcript.with_extension("").join("subagents")
}

impl Transcript {
    pub(super) fn read(file: &Path) -> Option<Transcript> {
        Transcript::parse(&tail(file, MAX_BYTES, usize::MAX).ok()?)
    }

    /// Reads backwards, as far as the model's last word.
    pub(super) fn parse(text: &str) -> Option<Transcript> {
        let entries = text.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
        let mut found: Option<Transcript> = None;
        for entry in entries.filter(|it: &Entry| !it.is_sidechain && !it.is_meta) {
            let begins = |words: &[&str]| words.iter().any(|it| entry.text().starts_with(it));
            let is_command =
                entry.subtype == "local_command" || entry.kind == "user" && begins(&COMMANDS);
            let is_open = match &*entry.kind {
                _ if is_command => return found.or(Some(Transcript::default())),
                "system"
                    if found.is_none()
                        && let Some(notice) = entry.blocked_message() =>
                {
                    return Some(Transcript {
                        failure: Some(State::failing(notice, true)),
                        ..Transcript::default()
                    });
                }
                "user" => !begins(&NO_QUESTION),
                "assistant" => entry.blocks().any(|block| block["type"] == "tool_use"),
                "system" if entry.subtype == "turn_duration" => false,
                _ => continue,
            };
            let open_since = entry.timestamp.filter(|_| is_open);
            let is_result = entry.blocks().any(|block| block["type"] == "tool_result");
            let ends_in_question = is_open && entry.kind == "user" && !is_result;
            let transcript =
                found.get_or_insert(Transcript { failure: None, open_since, ends_in_question });
            // Claude Code writes a message of its own to close a turn that was cut off.
            let is_filler = entry.message["model"] == "<synthetic>" && !entry.is_api_error_message;
            if entry.kind == "assistant" && !is_filler {
                transcript.failure = entry.is_api_error_message.then(|| entry.failure());
                break;
            }
        }
        found
    }
}

impl Entry {
    fn blocks(&self) -> impl Iterator<Item = &Value> {
        self.message["content"].as_array().into_iter().flatten()
    }

    fn text(&self) -> &str {
        let whole = self.message["content"].as_str();
        whole.or_else(|| self.blocks().find_map(|block| block["text"].as_str())).unwrap_or_default()
    }

    /// A message that a hook refuses gets no entry of its own.
    fn blocked_message(&self) -> Option<&str> {
        self.content.as_str().filter(|it| it.starts_with("UserPromptSubmit operation blocked"))
    }

    fn failure(&self) -> State {
        match self.error.as_str().unwrap_or_default() {
            "authentication_failed" | "oauth_org_not_allowed" => State::LoggedOut,
            "rate_limit" | "billing_error" => State::Limited { resets: reset_time(self.text()) },
            "server_error" | "overloaded" | "invalid_request" | "model_not_found" => {
                State::failing(self.text(), true)
            }
            _ => State::failing(self.text(), false),
        }
    }
}
