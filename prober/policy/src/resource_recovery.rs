//! The remedy after restarts: the resource command, where memory or disk ran out.

use crate::context::Context;
use crate::escalation::EscalationReason::{self, Blocked, CrashLoop, RecoveryFailed};
use crate::messages::records;
use crate::record::{AttemptResult, Record, RecoveryLogEntry, Strategy};
use crate::{Observation, SideEffect, TargetState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Disk,
}

impl Resource {
    pub fn name(self) -> &'static str {
        match self {
            Resource::Memory => "memory",
            Resource::Disk => "disk",
        }
    }
}

/// Runs the command once in an incident, when restarts have failed, are blocked or are used up.
pub(crate) fn run_if_needed(
    record: &mut Record,
    probe: &Observation,
    escalation: Option<&EscalationReason>,
    cx: &mut Context,
) {
    if let Some(RecoveryFailed | Blocked | CrashLoop { .. }) = escalation
        && let Some(resource) = probe.facts.exhausted
        && let Some(open) = &mut record.open
        && !open.resource_command_ran
        && !cx.is_paused()
    {
        open.resource_command_ran = true;
        cx.record(Strategy::ResourceAdjustment, AttemptResult::Started, records::ran_out(resource));
        cx.run(SideEffect::FreeResource(resource));
        cx.probe_again_now();
    }
}

pub(crate) fn record_result(state: &mut TargetState, result: Result<String, String>, cx: &Context) {
    let (result, details) = match result {
        Ok(_) => {
            // With the cause mended, the next restart need not wait. The budget still holds.
            state.budget.end_cooldown();
            (AttemptResult::Success, records::RESOURCE_FREED.into())
        }
        Err(cause) => (AttemptResult::Failed, cause),
    };
    let entry = RecoveryLogEntry { strategy: Strategy::ResourceAdjustment, result, details };
    state.record.write(cx.now.wall, Some(entry));
}
