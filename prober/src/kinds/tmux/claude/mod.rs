//! What Claude Code writes down about itself. Its files change far less between releases than its screen.

mod channels;
mod resume;
mod session;
#[cfg(test)]
mod tests;
mod transcript;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use readiness_probes::process::{Liveness, liveness};

pub(super) use self::channels::{DeafChannel, SeenChannels};
pub(super) use self::resume::Conversation;
use self::session::{Session, Status};
use self::transcript::Transcript;
use super::screen::Reading;
use super::state::State;
use crate::settings::{Commands, absolute};
use crate::sys::account::own_home;
use crate::sys::process_table::ProcessTable;

/// Moves Claude Code's folder from `~/.claude`.
pub(super) const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

pub(super) fn folder(commands: &Commands) -> PathBuf {
    commands
        .env
        .get(FOLDER_VARIABLE)
        .map_or_else(|| own_home().join(".claude"), |it| absolute(it.as_ref(), &own_home()))
}

/// These commands with the folder's whole path, since no shell expands a `~` in it.
pub(super) fn with_whole_folder(commands: &Commands) -> Commands {
    let (mut commands, whole) = (commands.clone(), folder(commands));
    commands
        .env
        .entry(FOLDER_VARIABLE.into())
        .and_modify(|it| *it = whole.to_string_lossy().into());
    commands
}

pub(super) fn runs_in(pane_pid: u32, table: &ProcessTable) -> bool {
    table.tree(pane_pid).any(|process| resume::is_claude(process.name.as_ref()))
}

/// A running Claude Code, as its files show it.
pub(super) struct Claude {
    session: Session,
    /// `None` until something has been said, or if the transcript is not understood.
    transcript: Option<Transcript>,
    transcript_file: Option<PathBuf>,
    is_suspended: bool,
    pub conversation: Conversation,
}

impl Claude {
    /// The oldest one in a pane, since it may run another as a tool.
    pub(super) fn find(
        folder: &Path,
        pane_pid: u32,
        table: &ProcessTable,
        earlier: Option<&Conversation>,
    ) -> Option<Claude> {
        let session = table.tree(pane_pid).find_map(|it| Session::read(folder, it.identity))?;
        let transcript_file = transcript::find(folder, &session.id);
        Some(Claude {
            transcript: transcript_file.as_deref().and_then(Transcript::read),
            transcript_file,
            is_suspended: liveness(session.process) == Liveness::Suspended,
            conversation: Conversation::of(&session, earlier),
            session,
        })
    }

    /// When it, or a subagent of its, last added to a transcript.
    pub(super) fn last_write(&self) -> Option<SystemTime> {
        let own = self.transcript_file.as_ref()?;
        let subagents = transcript::subagents(own).read_dir().into_iter().flatten().flatten();
        let files = subagents.map(|it| it.path()).chain([own.clone()]);
        files.filter_map(|file| file.metadata().ok()?.modified().ok()).max()
    }

    pub(super) fn deaf_channels(
        &self,
        folder: &Path,
        table: &ProcessTable,
        seen: &mut SeenChannels,
    ) -> Vec<DeafChannel> {
        channels::deaf(&self.session, folder, table, seen)
    }

    /// Whether a screen that stands still means that it has frozen.
    pub(super) fn must_move(&self, screen: &Reading<'_>) -> bool {
        match self.session.status {
            // The spinner shows no timer in the first seconds of a turn.
            Status::Busy => screen.state == State::Working || screen.shows_timer(),
            Status::Idle | Status::Waiting => false,
            Status::Other => screen.shows_timer(),
        }
    }

    /// The files decide what they can, and the screen adds what they do not hold.
    pub(super) fn state(&self, screen: &Reading<'_>) -> State {
        use State::{Erring, Failing, Idle, InDialog, Limited, LoggedOut, Retrying, Working};
        let shown = screen.state.clone();
        let failure = self.transcript.as_ref().and_then(|it| it.failure.clone());
        match (self.session.status, &shown, failure) {
            _ if self.is_suspended => State::Suspended,
            _ if screen.line.is_some_and(|line| !line.pattern.is_built_in) => shown,
            // A limit can open a menu.
            (Status::Waiting, Limited { .. } | LoggedOut, _) | (Status::Other, InDialog, _) => {
                shown
            }
            (Status::Waiting, ..) => InDialog,
            // It stands while the next message is tried, until the model has answered.
            (.., Some(failure)) => failure,
            (Status::Busy | Status::Other, Working | Retrying | Limited { .. }, _) => shown,
            (Status::Busy, ..) => Working,
            _ => match (self.transcript.as_ref().map(|it| it.open_since), &shown) {
                (Some(Some(since)), _)
                    if since < self.session.started && Some(since) <= self.conversation.rested =>
                {
                    Idle
                }
                (Some(Some(since)), _) if since < self.session.started => State::CutOff,
                (Some(None), Erring { .. } | Failing { .. }) => Idle,
                (Some(Some(_)), Erring { .. } | Working | Retrying | Idle)
                    if screen.ends_in_message || matches!(shown, Erring { .. }) =>
                {
                    State::NoAnswer
                }
                (_, Working | Retrying) => Idle,
                _ => shown,
            },
        }
    }
}
