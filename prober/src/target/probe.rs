//! What a probe is given, and what it returns.

use anyhow::Result;
use prober_policy::{Facts, Observation, RestartCapability, Thresholds};
use readiness_api::ProcessState;

use super::Target;
use super::actions::RecoveryActions;
use super::death::Evidence;
use crate::settings::ResolvedThresholds;
use crate::store::{Notes, PrivateVariables, Store};
use crate::sys::http::Http;

pub(crate) struct ProbeContext<'a> {
    pub target: &'a Target,
    pub http: &'a Http,
    pub store: &'a Store,
    /// The thresholds that are in force.
    pub thresholds: &'a Thresholds,
    /// Carries over to the next probe, through [`Notes::load`] and [`Notes::store`].
    pub notes: &'a mut Notes,
    pub depth: Depth,
}

/// Whether to find the way to restart a target that is well. That can take other programs' time, so a
/// routine probe may leave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Routine,
    Thorough,
}

pub(crate) struct ProbeResult {
    /// All that the policy is told.
    pub facts: Facts,
    pub actions: RecoveryActions,
    /// Who gave its readiness report, if it has one.
    pub source: Option<&'static str>,
    /// What the target's terminal shows, if it has one.
    pub screen: Option<String>,
    /// The target's id in its team's registry, if it is registered there.
    pub agent_id: Option<String>,
    /// A full disk is what keeps it from being restarted.
    pub out_of_disk: bool,
    /// What its supervisor says of how its last process ended.
    pub from_supervisor: Evidence,
    /// The variables of its process, if the next one needs them and they are not kept yet.
    pub to_keep: Option<PrivateVariables>,
    /// What `prober init` and `prober doctor` warn of. Only a thorough probe looks for these.
    pub risks: Vec<Risk>,
    /// Its ledger of usage, if the probe has carried that on.
    pub ledger: Option<Box<readiness_probes::usage::Ledger>>,
    /// The engine fills this in.
    pub thresholds: ResolvedThresholds,
}

/// Something that is no fault yet.
pub(crate) struct Risk {
    pub found: String,
    pub mend: String,
}

impl ProbeResult {
    /// A result with no way to restart the target. [`Self::set_actions`] adds one.
    pub(crate) fn new(facts: Facts) -> Self {
        Self {
            facts,
            actions: RecoveryActions::default(),
            source: None,
            screen: None,
            agent_id: None,
            ledger: None,
            out_of_disk: false,
            from_supervisor: Evidence::default(),
            to_keep: None,
            risks: Vec::new(),
            thresholds: ResolvedThresholds::default(),
        }
    }

    /// The result of a probe that failed for a reason of the prober's own.
    pub(crate) fn unknown(cause: &anyhow::Error) -> Self {
        let facts = Facts::new(ProcessState::Unknown, format!("out of sight ({cause:#})"));
        Self::new(Facts {
            capability: RestartCapability::None("it is out of sight".into()),
            ..facts
        })
    }

    /// What the facts that are known so far add up to.
    pub(crate) fn seen(&self) -> Observation<'_> {
        self.facts.judge()
    }

    /// Takes these actions, or notes why there are none. Set `actions.process` first: it is kept either way.
    pub(crate) fn set_actions(&mut self, actions: Result<RecoveryActions>) {
        let process = self.actions.process;
        let actions = actions.map(|actions| RecoveryActions { process, ..actions });
        self.facts.capability = match &actions {
            Ok(actions) => actions.capability(),
            Err(reason) => RestartCapability::None(format!("{reason:#}")),
        };
        self.actions =
            actions.unwrap_or_else(|_| RecoveryActions { process, ..Default::default() });
    }
}
