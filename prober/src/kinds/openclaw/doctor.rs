//! What `prober doctor` adds for OpenClaw.

use anyhow::Result;
use readiness_probes::Home;
use readiness_probes::openclaw::{Config, DEFAULT_PORT};
use serde::{Deserialize, Serialize};

use super::OpenClaw;
use crate::gateway::Gateway;
use crate::sys::owner::Job;
use crate::target::{DoctorReport, TargetContext};

/// Replies with the port of the living gateway, and with the one that its config would give a new one.
#[derive(Serialize, Deserialize)]
pub(crate) struct ComparePorts(Home);

impl Job for ComparePorts {
    type Reply = Option<(u16, u16)>;

    fn run(self) -> Result<Self::Reply> {
        let presence = readiness_probes::presence(&self.0);
        let configured = Config::read(&self.0).port().unwrap_or(DEFAULT_PORT);
        Ok(presence.port.filter(|_| presence.exists()).map(|port| (port, configured)))
    }
}

/// A port that was given as a flag or a variable is lost when the prober starts the gateway.
pub(super) async fn check(
    gateway: &Gateway<OpenClaw>,
    cx: TargetContext<'_>,
    doctor: &mut DoctorReport,
) {
    let Some(home) = &gateway.home else { return };
    let Ok(Some((port, configured))) = home.owner().run(ComparePorts(home.0.clone())).await else {
        return;
    };
    let (subject, commands) = (format!("{} port", cx.target.name), &cx.target.commands);
    if port == configured
        || commands.start.is_some()
        || commands.env.contains_key("OPENCLAW_GATEWAY_PORT")
    {
        return doctor.ok(&subject, format!("the gateway listens on port {port}"));
    }
    doctor.warn(
        &subject,
        format!("the gateway listens on port {port}, but its config gives {configured}"),
        format!("Unless a supervisor starts it, run `openclaw config set gateway.port {port}`."),
    );
}
