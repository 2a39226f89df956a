//! An agent in a pane of a tmux session.

mod binding;
mod claude;
mod client;
mod discover;
mod doctor;
mod patterns;
mod probe;
mod progress;
mod saved_screens;
mod screen;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use prober_policy::Thresholds;
use tracing::info;

use self::client::TmuxClient;
use self::patterns::Patterns;
use self::probe::TmuxNotes;
use super::kind::{Kind, Reader};
use crate::settings::{Commands, Fields, name_from};
use crate::store::Notes;
use crate::target::{
    DoctorReport, LogTail, ProbeContext, ProbeResult, Target, TargetContext, TargetKind,
};

pub(super) const KIND: Kind = Kind {
    discover: Some(|found| Box::pin(discover::add_sessions(found))),
    ..Kind::new("tmux", Reader::Target(|fields| Ok(Arc::new(Tmux::read(fields)?))))
};

struct Tmux {
    session: String,
    /// tmux's `-L`.
    socket: Option<String>,
    patterns: Patterns,
    /// How long a timer on the screen may stand still.
    frozen_after: Duration,
    /// How long a turn may bring nothing new, though its spinner moves.
    stalled_after: Duration,
    /// How long after their last key an attached person counts as active.
    active_for: Duration,
    /// Claude Code is started in the conversation that it had.
    resume: bool,
}

impl Tmux {
    fn read(fields: &mut Fields) -> Result<Tmux> {
        let tmux = Tmux {
            session: fields.required("session")?,
            socket: fields.optional("socket")?,
            patterns: Patterns::read(fields.table("patterns")?)?,
            frozen_after: fields.positive_or("frozen_after", Duration::from_mins(5))?,
            stalled_after: fields.positive_or("stalled_after", Duration::from_mins(30))?,
            active_for: fields.or("active_for", Duration::from_mins(5))?,
            resume: fields.or("resume", true)?,
        };
        if !Tmux::keeps_name(&tmux.session) {
            return Err(fields.error(
                "`session` must be a name with none of . : $ # \\ in it: tmux would change those",
            ));
        }
        if tmux.socket.as_ref().is_some_and(|socket| socket.is_empty() || socket.contains('/')) {
            return Err(fields.error("`socket` must be a name, as for `tmux -L`, and not a path"));
        }
        Ok(tmux)
    }

    /// Whether a session that is started under this name will have it.
    fn keeps_name(session: &str) -> bool {
        !session.is_empty() && !session.contains(|c: char| c.is_control() || ".:$#\\".contains(c))
    }

    fn client(&self, target: &Target) -> Result<TmuxClient> {
        TmuxClient::new(&target.commands, self.socket.as_deref())
    }
}

impl TargetKind for Tmux {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async {
            let mut notes = cx.notes.load();
            let result = probe::probe(cx.target, self, &mut notes).await;
            cx.notes.store(&notes);
            result
        })
    }

    fn default_name(&self) -> Option<String> {
        Some(name_from(&self.session))
    }

    fn unique_setting(&self, commands: &Commands) -> Option<(&'static str, String)> {
        let server = (commands.env.get("TMUX_TMPDIR"), &self.socket);
        Some(("session", format!("{server:?} {}", self.session)))
    }

    fn before_restart<'a>(
        &'a self,
        cx: TargetContext<'a>,
        probe: &'a ProbeResult,
        _: &'a mut Notes,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(screen) = &probe.screen else { return Ok(()) };
            let saved = saved_screens::save(&cx.target.folder(cx.store), screen);
            let saved = saved.context("no screen was saved")?;
            info!(subject = cx.target.name, "screen: {}", saved.display());
            Ok(())
        })
    }

    /// What the agent's pane shows now.
    fn log_tail<'a>(&'a self, cx: TargetContext<'a>, _: usize) -> BoxFuture<'a, Result<LogTail>> {
        Box::pin(async move {
            let mut notes: TmuxNotes = cx.target.stored(cx.store).notes.load();
            let client = self.client(cx.target)?;
            let panes = client.panes_of(&self.session).await?;
            let text = match binding::find(&panes, &mut notes.binding) {
                Some(pane) => client.screen(pane).await?,
                None => String::new(),
            };
            Ok(LogTail { text, written: Some(SystemTime::now()) })
        })
    }

    fn pids<'a>(&'a self, cx: TargetContext<'a>) -> BoxFuture<'a, Result<Vec<u32>>> {
        Box::pin(async move {
            let panes = self.client(cx.target)?.panes_of(&self.session).await?;
            Ok(panes.iter().map(|pane| pane.pid).collect())
        })
    }

    fn doctor<'a>(
        &'a self,
        cx: TargetContext<'a>,
        probe: &'a ProbeResult,
        report: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async {
            doctor::check_claudes_files(report, cx.target, probe);
            doctor::explain_screen(report, cx.target, self, probe);
        })
    }

    fn default_thresholds(&self) -> Thresholds {
        let seconds = Duration::from_secs;
        Thresholds {
            check_interval: seconds(30),
            missed_checks_before_action: 2,
            hung_after: seconds(30),
            restart_window: seconds(1800),
            restart_cooldown: Duration::ZERO,
            restart_grace_period: seconds(60),
            stop_timeout: seconds(10),
            stable_after: seconds(5),
            resolve_after: Duration::ZERO,
            ..Thresholds::default()
        }
    }
}
