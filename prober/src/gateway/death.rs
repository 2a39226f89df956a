//! What is remembered of a living gateway, and what that and its home say once it has died.

use jiff::Timestamp;
use readiness_api::ResourcesCheck;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::Product;
use super::home::{GatewayHome, LogCursor, ReadDeath};
use crate::target::{Dead, Evidence, ProbeResult};

/// The last probe that found a process alive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastAlive {
    instance: String,
    pub at: Timestamp,
    /// As the process recorded it, which may be in another PID namespace.
    pub process: Option<Identity>,
    pub error_log: Option<LogCursor>,
    usage: Option<String>,
}

impl LastAlive {
    /// Takes in a probe, if it found a living process. Figures are kept until newer ones come.
    pub(super) fn update(
        last: &mut Option<LastAlive>,
        probe: &ProbeResult,
        process: Option<Identity>,
        error_log: Option<LogCursor>,
    ) {
        let Some(instance) = probe.facts.instance.clone().filter(|_| probe.seen().is_alive())
        else {
            return;
        };
        let checks = probe.facts.report().map(|report| &report.readiness.checks);
        let earlier = last.take().filter(|last| last.instance == instance);
        let usage = checks
            .and_then(|checks| usage(checks.resources.as_ref()?))
            .or(earlier.and_then(|earlier| earlier.usage));
        *last = Some(LastAlive { instance, at: Timestamp::now(), process, error_log, usage });
    }
}

pub(super) async fn evidence<P: Product>(
    home: Option<&GatewayHome<P>>,
    dead: &Dead,
    last: Option<LastAlive>,
) -> Evidence {
    let last = last.filter(|last| last.instance == dead.instance);
    let usage = last.as_ref().and_then(|last| last.usage.clone());
    let recorded = match home {
        Some(home) => home.run(ReadDeath { dead: dead.clone(), last }).await.unwrap_or_default(),
        None => Evidence::default(),
    };
    Evidence { usage, ..recorded }
}

fn usage(resources: &ResourcesCheck) -> Option<String> {
    let figure = |used: Option<u64>, limit: Option<u64>, unit: &str| {
        let of_limit = limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        Some(format!("{}{of_limit} {unit}", used?))
    };
    let megabytes = |bytes: Option<u64>| bytes.map(|bytes| bytes / 1_000_000);
    let (memory, limit) = (resources.memory_bytes, resources.memory_limit_bytes);
    let figures = [
        figure(megabytes(memory), megabytes(limit), "MB of memory"),
        figure(resources.descriptors, resources.descriptor_limit, "descriptors"),
    ];
    figures.into_iter().flatten().reduce(|first, second| format!("{first} and {second}"))
}
