//! Asks a target's supervisor, for the facts that the policy weighs and for the ways to act through it.

use anyhow::{Result, anyhow};
use prober_policy::{Past, SupervisorView, UnitState};
use readiness_probes::process::identify;

use super::definition::{Ending, Supervised};
use super::placement::Placement;
use super::service::Service;
use crate::target::{Evidence, RecoveryActions};

pub(crate) struct Queried {
    pub view: SupervisorView,
    /// What it says of how the target's last process ended.
    pub evidence: Evidence,
    /// `None` if the target may be run without it. An error means that nothing may be started, since it could be a
    /// second process.
    pub actions: Result<Option<RecoveryActions>>,
}

impl Service {
    /// `instance` is the target's last process, and `is_alive` says whether the target itself shows that it lives.
    pub(crate) async fn query(
        &self,
        subject: &Supervised<'_>,
        placement: Option<&Placement>,
        instance: Option<&str>,
        is_alive: bool,
    ) -> Queried {
        let mut answer = self.ask(subject).await;
        let is_unconfirmed =
            placement.is_some_and(|it| it.unconfirmed && it.seen.as_ref() == Some(self));
        if is_unconfirmed && subject.account.is_some() && answer.is_ok() {
            let cause = anyhow!("it has not confirmed that this service is the target's");
            answer = Err(cause.context(self.cannot_be_asked()));
        }
        // A service that runs once shows as stopped on request, however it has ended.
        let ran_once = placement.is_some_and(|it| it.runs_once);
        let state = answer.as_ref().ok().map(|answer| match answer.state {
            UnitState::StopRequested if ran_once && !subject.ending.was_told(&answer.evidence) => {
                UnitState::Idle
            }
            state => state,
        });
        let past = match placement.map_or(Past::Unknown, |it| it.past(instance)) {
            // The supervisor may have been told to start it, and then to stop it again.
            Past::AfterStop if matches!(subject.ending, Ending::Told(_)) => Past::Unknown,
            past => past,
        };
        // A slow machine takes long to boot, and a gateway takes long to record itself there.
        let is_booting = placement.is_some_and(Placement::is_of_earlier_boot)
            && state.is_none_or(|state| state == UnitState::Running);
        let newest = answer.as_ref().ok().and_then(|answer| identify(answer.pid?));
        let has_newer = newest
            .zip(subject.process)
            .is_some_and(|(new, old)| new != old && !new.is_older_than(old));
        let has_newer =
            has_newer || (state == Some(UnitState::Running) && self.has_newcomer(subject).await);
        let view = SupervisorView {
            state,
            past,
            is_container: self.is_container(),
            is_starting: is_booting || has_newer,
            target_gave_up: subject.ending == Ending::GaveUp,
        };
        let runs_outside_supervisor = match state {
            _ if self.is_container() => false,
            Some(UnitState::Running) => false,
            Some(UnitState::Absent) => true,
            // An agent runs detached where its supervisor refuses to load it.
            Some(UnitState::Unloaded) if past == Past::Unsupervised => true,
            _ => is_alive,
        };
        let evidence = answer.as_ref().ok().filter(|_| past != Past::Unsupervised);
        let evidence = evidence.map(|it| it.evidence.clone()).unwrap_or_default();
        let supervised = !view.has_exited();
        let actions = answer.map(|it| {
            (!runs_outside_supervisor).then_some(RecoveryActions { supervised, ..it.actions })
        });
        Queried { view, evidence, actions }
    }
}
