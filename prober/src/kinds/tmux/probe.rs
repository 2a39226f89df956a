//! From tmux's panes and the agent's screen to facts.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use prober_policy::{Condition, Facts, Now, format_duration};
use readiness_api::ProcessState;
use serde::{Deserialize, Serialize};

use super::binding::PaneBinding;
use super::claude::{self, Claude, Conversation, SeenChannels};
use super::client::{Pane, Place, TmuxClient};
use super::progress::{self, Still};
use super::state::{State, is_left_to_a_person, with_deafness};
use super::{Tmux, binding, screen};
use crate::settings::Commands;
use crate::sys::process_table::ProcessTable;
use crate::sys::{clock, processes, shell};
use crate::target::{Operation, ProbeResult, RecoveryActions, Target};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TmuxNotes {
    pub binding: Option<PaneBinding>,
    #[serde(flatten)]
    stillness: Stillness,
    /// Claude Code's conversation, and the instance of the pane that had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<(Conversation, String)>,
    channels: SeenChannels,
}

/// What has not changed since an earlier probe, and should have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Stillness {
    still_screen: Option<Still>,
    #[serde(skip_serializing_if = "Option::is_none")]
    still_output: Option<Still>,
}

pub(super) async fn probe(
    target: &Target,
    tmux: &Tmux,
    notes: &mut TmuxNotes,
) -> Result<ProbeResult> {
    let client = tmux.client(target)?;
    let all = client.panes().await?;
    let panes: Vec<_> = all.iter().filter(|pane| pane.session == tmux.session).cloned().collect();
    let folder = claude::folder(&target.commands);
    notes.conversation.iter_mut().for_each(|(conversation, _)| conversation.refresh(&folder));
    let (mut probe, place) = match binding::find(&panes, &mut notes.binding) {
        Some(pane) => (probe_pane(pane, tmux, &client, &folder, notes).await?, Place::Pane(pane)),
        None => {
            let (how, place) = match panes.first() {
                Some(other) => ("its pane has closed", Place::NewWindow(other)),
                None => ("there is no such session", Place::NewSession(&tmux.session)),
            };
            let mut probe = ProbeResult::new(dead(how));
            if let Some(binding) = &notes.binding {
                probe.actions.process = binding.leftover(&all)?;
            }
            (probe, place)
        }
    };
    if let Some(pane) = panes.first()
        && client.last_activity(pane, &all).await?.is_some_and(|ago| ago < tmux.active_for)
    {
        probe.facts.hold = Some("a person is attached to it, and active".into());
        probe.facts.faults.retain(|fault| !is_left_to_a_person(fault));
    }
    let commands = &claude::with_whole_folder(&target.commands);
    let commands = match notes.conversation.as_ref().filter(|_| tmux.resume) {
        Some((conversation, _)) => &conversation.resuming(commands),
        None => commands,
    };
    probe.set_actions(recovery_actions(commands, &client, place));
    Ok(probe)
}

/// The state of a pane, with its process and its screen.
async fn probe_pane(
    pane: &Pane,
    tmux: &Tmux,
    client: &TmuxClient,
    claude_folder: &Path,
    notes: &mut TmuxNotes,
) -> Result<ProbeResult> {
    let screen = client.screen(pane).await?;
    let instance = format!("{}{}-{}", pane.server_pid, pane.id, pane.pid);
    let (seen, process) = if pane.is_dead {
        // A later process has died before it showed a conversation, perhaps of trying to resume this one.
        notes.conversation.take_if(|(_, had_by)| *had_by != instance);
        (dead("its program has ended"), None)
    } else {
        let table = ProcessTable::take()?;
        // A tmux in another PID namespace gives ids that name other processes here.
        let root = table.get(pane.pid).filter(|root| root.parent == Some(pane.server_pid));
        let root = root.context("the process of its pane cannot be seen")?;
        let seen = match shell::is_at_prompt(&pane.program, root, &table) {
            true => dead("it is back at a shell"),
            false => {
                let earlier = notes.conversation.as_ref().map(|(it, _)| it);
                let claude = Claude::find(claude_folder, pane.pid, &table, earlier);
                let mut deaf = Vec::new();
                if let Some(claude) = &claude {
                    deaf = claude.deaf_channels(claude_folder, &table, &mut notes.channels);
                    notes.conversation = Some((claude.conversation.clone(), instance.clone()));
                }
                let still = &mut notes.stillness;
                with_deafness(
                    interpret(&screen, claude.as_ref(), tmux, still, &clock::now()),
                    &deaf,
                )
            }
        };
        (seen, Some(root.identity))
    };
    if let Some(binding) = &mut notes.binding {
        binding.process = process.filter(|_| seen.judge().condition != Condition::Dead);
    }
    let mut probe = ProbeResult::new(seen);
    probe.facts.instance = Some(instance);
    (probe.actions.process, probe.screen) = (process, Some(screen));
    Ok(probe)
}

fn dead(how: &str) -> Facts {
    Facts::new(ProcessState::Dead, format!("dead ({how})"))
}

pub(super) fn interpret(
    screen: &str,
    claude: Option<&Claude>,
    tmux: &Tmux,
    still: &mut Stillness,
    now: &Now,
) -> Facts {
    let reading = screen::read(screen, &tmux.patterns);
    let must_move = claude.map_or_else(|| reading.shows_timer(), |it| it.must_move(&reading));
    let frozen_for = Still::track(&mut still.still_screen, must_move.then_some(screen), now);
    let state = claude.map_or_else(|| reading.state.clone(), |claude| claude.state(&reading));
    let spinner = reading.spinner().filter(|_| state == State::Working);
    let output =
        spinner.map(|it| progress::output(screen, it, claude.and_then(Claude::last_write)));
    let stalled_for = Still::track(&mut still.still_output, output.as_deref(), now);
    let state = match state {
        _ if frozen_for >= tmux.frozen_after => State::Frozen(format_duration(tmux.frozen_after)),
        _ if stalled_for >= tmux.stalled_after => {
            State::Stalled(format_duration(tmux.stalled_after))
        }
        state => state,
    };
    let socket = tmux.socket.as_ref().map(|name| format!(" -L {name}")).unwrap_or_default();
    state.facts(&format!("Run `tmux{socket} attach -t '={}'`", tmux.session))
}

fn recovery_actions(
    commands: &Commands,
    client: &TmuxClient,
    place: Place<'_>,
) -> Result<RecoveryActions> {
    let pane = if let Place::Pane(pane) = place { Some(pane) } else { None };
    let is_inside = pane.is_some_and(|pane| !pane.is_dead && processes::is_own_ancestor(pane.pid));
    ensure!(!is_inside, "the prober runs inside this pane");
    ensure!(commands.start.is_some() || commands.restart.is_some(), "no `start_command` is set");
    ensure!(commands.cwd.as_ref().is_none_or(|cwd| cwd.is_dir()), "its `cwd` is not a folder");
    let mut actions = RecoveryActions::of_commands(commands)?;
    if let Some(Operation::Command(agent)) = &mut actions.start {
        *agent = client.starting(agent, place);
    }
    actions.before_stop = pane.map(|pane| client.keeping(pane));
    Ok(actions)
}
