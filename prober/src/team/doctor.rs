//! What `prober doctor` checks of a team. It says nothing where there is none.

use std::sync::Arc;

use prober_policy::format_duration;

use super::files;
use super::maestro::MaestroClient;
use super::settings::Team;
use crate::sys::http::Http;
use crate::target::{DoctorReport, Target};

impl Team {
    pub(crate) async fn doctor(
        &self,
        report: &mut DoctorReport,
        targets: &[Arc<Target>],
        http: &Http,
    ) {
        if targets.iter().any(|target| target.in_team) {
            report.writable_folder("handoffs", &self.handoffs());
            check_files(report, self);
        }
        if self.uses_maestro {
            report.writable_folder("fallback_dir", &self.mailbox.fallback_dir);
            check_maestro(report, self.client(http), self).await;
        }
    }
}

fn check_files(report: &mut DoctorReport, team: &Team) {
    let (tasks, heartbeats) = (files::tasks(team), files::heartbeats(team));
    for fault in tasks.faults.iter().chain(&heartbeats.faults) {
        report.fail("team files", fault, "Mend the file.");
    }
    for it in heartbeats.items.iter().flatten() {
        report.ok(
            "heartbeats",
            format!(
                "{} every {}, {} may be missed",
                it.agent,
                format_duration(it.interval),
                it.misses
            ),
        );
    }
    for task in tasks.items.iter().flatten() {
        let due = task.due().map_or("no deadline".into(), |due| format!("due {due:.0}"));
        let found = format!(
            "{} of {}, {due}",
            task.id,
            if task.agent.is_empty() { "no one" } else { &task.agent }
        );
        if task.criteria.is_empty() {
            let mend = "Its handoff would wait for a person. Set `acceptance_criteria` in it, or in [team].";
            report.warn("task", format!("{found}, has no acceptance criteria"), mend);
        } else {
            report.ok("task", found);
        }
    }
}

async fn check_maestro(report: &mut DoctorReport, client: MaestroClient<'_>, team: &Team) {
    let agents = match client.agents().await {
        Ok(agents) => agents,
        Err(cause) => return report.fail("maestro", cause, "Start it, or set `url` in [team]."),
    };
    report.ok("maestro", format!("it answers, and has {} agent(s)", agents.len()));
    let roles = [
        ("from", &team.mailbox.from),
        ("manager", &team.manager),
        ("orchestrator", &team.orchestrator),
    ];
    for (setting, name) in
        roles.into_iter().chain(team.stand_ins.iter().map(|name| ("stand_ins", name)))
    {
        let subject = format!("maestro {setting}");
        if name.contains('@') {
            report.warn(
                &subject,
                format!("{name} is on another host"),
                "See there that it exists.",
            );
        } else if agents.iter().any(|agent| agent.name == *name) {
            report.ok(&subject, name);
        } else {
            let mend = format!("Register it, or set `{setting}` in [team].");
            report.fail(&subject, format!("there is no agent called {name}"), mend);
        }
    }
    if team.approve_by_message {
        let found = "whoever can reach AI Maestro can approve a replacement or decide a blocker in the manager's name";
        report.warn("maestro", found, "If that is not meant, remove `approve_by_message`.");
    }
}
