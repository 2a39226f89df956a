//! Notices that a target's process has died, and gathers the evidence of why.

use prober_policy::{Condition, Death, Observation};
use readiness_probes::process::Identity;

use super::resources;
use crate::store::{Notes, SeenAlive, TargetFolder};
use crate::sys::exit::Exit;
use crate::sys::redact::redact;
use crate::sys::{processes, traceback};
use crate::target::{Dead, Evidence, ProbeResult, TargetContext};

/// Adds the cause of a death to the probe. `before` is the notes as they were before the probe.
///
/// The evidence is gathered once, when the death is first seen: later, a successor adds to the same logs.
pub(super) async fn explain(
    cx: TargetContext<'_>,
    probe: &mut ProbeResult,
    before: &Notes,
    notes: &mut Notes,
) {
    if let Some(dead) = find(&probe.seen(), notes.seen_alive.as_ref()) {
        if notes.death.as_ref().is_none_or(|known| known.instance != dead.instance) {
            let evidence = gather(cx, &dead, probe, before).await;
            let cause = evidence.describe().filter(|_| !(evidence.orderly && dead.has_successor));
            let cause = redact(&cause.unwrap_or_default());
            let manner = evidence.manner();
            notes.death = Some(Death { instance: dead.instance, cause, manner });
        }
        probe.facts.death = notes.death.clone().filter(|death| !death.cause.is_empty());
    }
    if probe.seen().is_alive() || probe.seen().condition == Condition::Up {
        remember(&cx.target.folder(cx.store), probe, notes);
    }
}

fn find(seen: &Observation, last: Option<&SeenAlive>) -> Option<Dead> {
    let last = last.map(|last| &last.instance);
    if matches!(seen.condition, Condition::Dead | Condition::Hung) && seen.is_gone {
        let instance = seen.facts.instance.as_ref().or(last).cloned().unwrap_or_default();
        return Some(Dead { instance, has_successor: false });
    }
    let replaced =
        last.filter(|last| seen.is_alive() && Some(*last) != seen.facts.instance.as_ref());
    replaced.map(|instance| Dead { instance: instance.clone(), has_successor: true })
}

/// A parent's word comes first, then the target's own records, and then what it printed.
async fn gather(
    cx: TargetContext<'_>,
    dead: &Dead,
    probe: &ProbeResult,
    notes: &Notes,
) -> Evidence {
    let seen = notes.seen_alive.as_ref().filter(|seen| seen.instance == dead.instance);
    let recorded = cx.target.kind.evidence_of_death(dead, notes).await;
    let process = recorded.process.or(seen.and_then(|seen| seen.process));
    // What a supervisor says of a living process is not about this one.
    let mut evidence =
        if dead.has_successor { Evidence::default() } else { probe.from_supervisor.clone() };
    if let Some(process) = process.filter(|process| !processes::exists(*process)) {
        evidence = evidence.or(Evidence::of_exit(Exit::of_child(process).await));
    }
    evidence = evidence.or(recorded);
    if let Some(text) = printed_by(process, &cx.target.folder(cx.store), notes) {
        let signal = traceback::fatal_signal(&text).filter(|_| evidence.code.is_none());
        evidence = evidence.or(Evidence {
            signal: signal.map(Into::into),
            exception: traceback::final_exception(&text).map(Into::into),
            ..Evidence::default()
        });
    }
    let ran_here = seen.is_some() && process.is_some();
    Evidence { host_killed: ran_here && resources::has_host_killed(notes), ..evidence }
}

/// What a process that the prober started has printed since it was last seen alive.
fn printed_by(process: Option<Identity>, folder: &TargetFolder, notes: &Notes) -> Option<String> {
    let (_, offset) = notes.printing.filter(|(printer, _)| Some(*printer) == process)?;
    folder.output_since(offset)
}

fn remember(folder: &TargetFolder, probe: &ProbeResult, notes: &mut Notes) {
    let process = probe.actions.process;
    notes.death = None;
    notes.seen_alive = probe.facts.instance.clone().map(|instance| SeenAlive { instance, process });
    if let Some((_, offset)) = notes.printing.as_mut().filter(|it| Some(it.0) == process) {
        *offset = folder.output_length();
    }
}
