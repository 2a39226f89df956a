//! Which supervisor runs a target's process. That can be seen only while the process lives, so it is stored.

use prober_policy::Past;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::ancestors::Ancestors;
use super::definition::{Supervised, UnitState};
use super::lineage::Lineage;
use super::service::{Service, Supervision};
use crate::sys::owner::blocking;
use crate::sys::{clock, processes};

/// Where the last process that was seen alive was running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    instance: String,
    boot: String,
    /// The service that this process, or an earlier one, was seen to belong to.
    pub(super) seen: Option<Service>,
    /// The supervisor has yet to confirm `seen`, which a process can lie about.
    pub(super) unconfirmed: bool,
    /// Whether a supervisor ran this process. If not, it was started by hand or by the prober.
    is_supervised: bool,
    /// The supervisor was not to start this process again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) runs_once: bool,
    /// The supervisor's own process.
    supervisor: Option<Identity>,
    /// The process that has since been seen stopped on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// Those that could start it again, where no known supervisor ran it. `None` until they have been looked for.
    #[serde(default)]
    ancestors: Option<Ancestors>,
}

/// A process that a probe has found alive.
pub(crate) struct Living<'a> {
    pub instance: &'a str,
    /// Set if it is in the prober's PID namespace.
    pub process: Option<Identity>,
    /// The name of the target's own program.
    pub program: &'a str,
    /// It is shutting down or hung. Its supervisor may then be stopping it, which can look like a single run.
    pub may_be_leaving: bool,
}

impl Placement {
    /// Whether this very process has been placed, so that nothing need be looked at or asked.
    pub(crate) fn covers(&self, living: &Living<'_>) -> bool {
        // A person may since have told the supervisor to keep it up.
        let may_have_changed = self.runs_once && !living.may_be_leaving;
        self.instance == living.instance
            && !self.unconfirmed
            && self.ancestors.is_some()
            && !may_have_changed
            && !self.is_of_earlier_boot()
    }

    /// Places a living process. `in_files` is the service that a file names for the target.
    pub(crate) async fn of(
        living: Living<'_>,
        earlier: Option<Placement>,
        supervision: &Supervision,
        in_files: Option<Service>,
        subject: &Supervised<'_>,
    ) -> Placement {
        let mut placement = Placement {
            instance: living.instance.into(),
            boot: clock::now().boot,
            seen: earlier.filter(|it| !it.unconfirmed).and_then(|it| it.seen),
            unconfirmed: false,
            is_supervised: false,
            runs_once: false,
            supervisor: None,
            stopped: None,
            ancestors: Some(Ancestors::default()),
        };
        if matches!(supervision, Supervision::None) {
            return placement;
        }
        let lineage = lineage_of(living.process, subject).await;
        if let Some((lineage, service)) =
            lineage.as_ref().and_then(|it| Some((it, Service::recognise(it)?)))
        {
            // A supervisor may name no process while that is starting or stopping.
            let answer = service.ask(subject).await.ok();
            let pid = answer.as_ref().and_then(|answer| answer.pid);
            let runs_once =
                !living.may_be_leaving && answer.as_ref().is_some_and(|answer| answer.runs_once);
            let is_at_rest = answer.is_some_and(|answer| answer.state != UnitState::Running);
            if !is_at_rest && pid.is_none_or(|pid| lineage.pids.contains(&pid)) {
                return Placement {
                    unconfirmed: pid.is_none() && placement.seen.as_ref() != Some(&service),
                    seen: Some(service),
                    is_supervised: true,
                    runs_once,
                    supervisor: lineage.parent.identity,
                    ..placement
                };
            }
        }
        if let Some(service) = supervision.service(Some(&placement), in_files) {
            match service.ask(subject).await {
                Ok(answer) => placement.is_supervised = answer.state == UnitState::Running,
                // The target has left a supervisor that is no longer there.
                Err(_) if lineage.is_some() && placement.seen.take().is_some() => {}
                Err(_) => placement.is_supervised = true,
            }
        }
        if let Some(process) = living.process {
            placement.ancestors = Some(Ancestors::of(process, living.program).await);
        }
        placement
    }

    /// Whether whatever ran `process` may run it again once it has gone.
    pub(crate) async fn may_be_run_again(&self, process: Identity) -> bool {
        match self.ancestors.as_ref().filter(|_| !self.is_of_earlier_boot()) {
            Some(ancestors) => ancestors.may_restart(process).await,
            None => false,
        }
    }

    pub(crate) fn is_supervised(&self) -> bool {
        self.is_supervised
    }

    pub(crate) fn record_stop(&mut self, instance: Option<&str>) {
        self.stopped = instance.map(Into::into);
    }

    pub(super) fn is_of_earlier_boot(&self) -> bool {
        self.boot != clock::now().boot
    }

    /// `instance` is the process that has gone, if the probe can name it.
    pub(super) fn past(&self, instance: Option<&str>) -> Past {
        let has_exited = self.is_of_earlier_boot()
            || self.supervisor.is_some_and(|supervisor| !processes::exists(supervisor));
        let is_same = instance.is_none_or(|instance| instance == self.instance);
        match (self.is_supervised, is_same) {
            (true, _) if has_exited => Past::SupervisorExited,
            (_, false) if self.stopped.is_some() && self.stopped.as_deref() != instance => {
                Past::AfterStop
            }
            (_, false) => Past::Unknown,
            (true, true) => Past::Supervised,
            (false, true) => Past::Unsupervised,
        }
    }
}

/// An agent can write any pid into its records, so root believes only a process of the agent's own user.
async fn lineage_of(process: Option<Identity>, subject: &Supervised<'_>) -> Option<Lineage> {
    let process = process?;
    let lineage = blocking(super::definition::QUERY_LIMIT, move || {
        Lineage::of(process, |it| Service::recognise(it).is_some())
    })
    .await;
    let is_owners = |it: &Lineage| subject.account.is_none_or(|by| it.process.uid == Some(by.uid));
    lineage.ok()?.filter(is_owners)
}

impl Supervision {
    /// The target's service: by the settings, else by what its process showed, else by the files.
    pub(crate) fn service(
        &self,
        placement: Option<&Placement>,
        in_files: Option<Service>,
    ) -> Option<Service> {
        let seen = placement.and_then(|placement| placement.seen.clone());
        match self {
            Supervision::None => None,
            Supervision::Detect => seen.or(in_files),
            // The process may have shown how to reach the service that the settings name.
            Supervision::By(named) => {
                seen.filter(|it| it.has_name_of(named)).or(Some(named.clone()))
            }
        }
    }
}
