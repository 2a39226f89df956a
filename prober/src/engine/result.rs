//! How one target's run ended.

use prober_policy::{Action, Notification, SideEffect, TargetStatus, Verdict};
use readiness_probes::process::Identity;
use serde::Serialize;

use super::Steady;
use crate::target::{Operation, ProbeResult, Target};

/// Its fields are those of a target in `prober check --json`.
#[derive(Debug, Serialize)]
pub(crate) struct CheckResult {
    pub name: String,
    #[serde(flatten)]
    pub status: TargetStatus,
    pub findings: Vec<String>,
    /// What was done, or in a dry run would be.
    pub actions: Vec<String>,
    #[serde(rename = "notices")]
    pub notifications: Vec<Notification>,
    /// Another run had the target, and the status is that run's.
    pub skipped: bool,
    #[serde(skip)]
    pub process: Option<Identity>,
    /// The last probe found no living process, or could not tell. A start passes through both.
    #[serde(skip)]
    pub is_absent: bool,
    /// Set if the run left the target fit for its work checks.
    #[serde(skip)]
    pub steady: Option<Steady>,
    /// Those of a gateway with a home, at the last probe.
    #[serde(skip)]
    pub checks: Option<Box<readiness_api::Checks>>,
    /// The time until a wait ends, if that is before the next regular run.
    #[serde(skip)]
    pub due_after: Option<std::time::Duration>,
}

impl CheckResult {
    pub(super) fn new(target: &Target, status: TargetStatus) -> Self {
        Self {
            name: target.name.clone(),
            status,
            findings: Vec::new(),
            actions: Vec::new(),
            notifications: Vec::new(),
            skipped: false,
            process: None,
            is_absent: false,
            steady: None,
            checks: None,
            due_after: None,
        }
    }

    pub(crate) fn failed(target: &Target, cause: &str) -> Self {
        let (sees, next) = (format!("not checked ({cause})"), "tries again at its next run".into());
        Self::new(target, TargetStatus { verdict: Verdict::Unknown, sees, since: None, next })
    }

    /// Takes in a later run, if it was of the same target.
    pub(crate) fn follow_with(&mut self, later: &CheckResult) {
        if later.name == self.name {
            (self.status, self.findings) = (later.status.clone(), later.findings.clone());
            self.actions.extend_from_slice(&later.actions);
            self.notifications.extend_from_slice(&later.notifications);
            self.skipped &= later.skipped;
        }
    }
}

/// An action, for a person.
pub(super) fn describe(action: &Action, probe: &ProbeResult) -> String {
    let actions = &probe.actions;
    let running = |what: &str, operation: Option<&Operation>| match operation {
        Some(command @ Operation::Command(_)) => format!("{what}: {command}"),
        _ => what.into(),
    };
    match action {
        Action::Prepare => "save what a restart could lose".into(),
        Action::Restart => running("restart", actions.restart.as_ref()),
        Action::Stop => running("stop", actions.stop.as_ref()),
        Action::Start => running("start", actions.start.as_ref()),
        Action::Replace(spec) => format!("replace it with {}", spec.to),
        Action::SideEffect(SideEffect::FreeResource(resource)) => {
            format!("run the resource command, for {}", resource.name())
        }
        Action::SideEffect(SideEffect::Preserve { .. }) => "preserve its artifacts".into(),
        Action::SideEffect(SideEffect::Draft(spec)) => format!("write the handoff {}", spec.id),
        Action::SideEffect(SideEffect::Post(message)) => {
            format!("send {}: {}", message.to, message.subject)
        }
        Action::SideEffect(SideEffect::MarkRead(id)) => format!("mark {id} as read"),
        Action::ClearFlag => "clear the restart flag".into(),
        Action::Repair(key) => match actions.repairs.get(key) {
            Some(command @ Operation::Command(_)) => format!("run {command}"),
            Some(call) => call.to_string(),
            None => format!("repair {key}"),
        },
    }
}
