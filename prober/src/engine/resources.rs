//! Whether memory or disk has run out, and running the `resource_command`.

use anyhow::{Context as _, Result};
use prober_policy::{Condition, Resource, Thresholds};
use sysinfo::System;
use tracing::info;

use crate::store::Notes;
use crate::target::{ProbeResult, Target};

/// Less than this share of the host's memory is left.
const SCARCE_ONE_IN: u64 = 32;

/// Notes the host's count of kills while the target is up, if the host's memory could matter to it.
pub(super) fn count_kills(target: &Target, probe: &ProbeResult, notes: &mut Notes) {
    let matters = probe.actions.process.is_some()
        || target.home().is_some()
        || target.escalation.resource_command.is_some();
    if probe.seen().condition == Condition::Up {
        notes.oom_kills = matters.then(oom_kills).flatten();
    }
}

/// Whether Linux has killed any process for want of memory since the target was last up.
pub(super) fn has_host_killed(notes: &Notes) -> bool {
    notes.oom_kills.zip(oom_kills()).is_some_and(|(before, now)| now > before)
}

pub(super) fn exhausted(target: &Target, probe: &ProbeResult, notes: &Notes) -> Option<Resource> {
    target.escalation.resource_command.as_ref()?;
    if probe.seen().condition == Condition::Up {
        return None;
    }
    if probe.out_of_disk {
        return Some(Resource::Disk);
    }
    let is_scarce = System::new().is_ok_and(|mut system| {
        system.refresh_memory();
        system.available_memory() < system.total_memory() / SCARCE_ONE_IN
    });
    (is_scarce || has_host_killed(notes)).then_some(Resource::Memory)
}

pub(super) async fn free(
    target: &Target,
    resource: Resource,
    limits: &Thresholds,
) -> Result<String> {
    let command = target.escalation.resource_command.as_ref().context("no command is set")?;
    let mut launch = target.commands.launch(command)?;
    launch.env.insert("PROBER_TARGET".into(), (&target.name).into());
    launch.env.insert("PROBER_RESOURCE".into(), resource.name().into());
    info!(subject = target.name, "running {}", launch.shown());
    launch.output(limits.restart_grace_period).await?.success()
}

/// How many processes Linux has killed for want of memory since it booted.
fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
