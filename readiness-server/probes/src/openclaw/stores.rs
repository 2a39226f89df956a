//! The shared database and that of each agent, and the checks that come from their rows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use readiness_api::{Check, DeliveriesCheck, Detail, JobsCheck, ProcessState, TurnsCheck};

use super::SHARED_DATABASE;
use super::jobs::{self, Job};
use super::work::{self, Ledger, Running};
use crate::Home;
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::database::DatabaseWatch;
use crate::probe::work::{judge_jobs, quote_job};
use crate::probe::{CheckProbe, Finding, Probe, Setup};

const MAX_AGENTS: usize = 64;

/// The paths below the home of the agents' databases, that of the agent `main` first. One may not exist yet.
pub fn agent_databases(home: &Home) -> Vec<String> {
    let entries = std::fs::read_dir(home.join("agents")).into_iter().flatten().flatten();
    let agents = entries.take(16 * MAX_AGENTS).filter(|it| it.path().join("agent").is_dir());
    let mut names: Vec<_> = agents.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort_by(|a, b| (a != "main", a).cmp(&(b != "main", b)));
    let paths = names.iter().map(|name| format!("agents/{name}/agent/openclaw-agent.sqlite"));
    paths.take(MAX_AGENTS).collect()
}

pub(super) struct StoresProbe {
    shared: DatabaseWatch,
    ledger: Ledger,
    jobs: Option<Vec<Job>>,
    agents: BTreeMap<String, (DatabaseWatch, Running)>,
    /// Each reading is followed by a step of one database's full check.
    scans: usize,
}

#[derive(Clone)]
pub(super) struct StoresReading {
    finding: Finding,
    turns: Option<TurnsCheck>,
    deliveries: Option<DeliveriesCheck>,
    jobs: Option<JobsCheck>,
    jobs_at_fault: Vec<(String, Vec<Detail>)>,
}

impl Probe for StoresProbe {
    const NAME: &'static str = "state_db";
    type Reading = StoresReading;

    fn new(setup: &Setup) -> Self {
        let shared = DatabaseWatch::new(setup.home.join(SHARED_DATABASE));
        Self { shared, ledger: Ledger::default(), jobs: None, agents: BTreeMap::new(), scans: 0 }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> StoresReading {
        let mut finding = self.shared.read(setup, gateway, |session| {
            (self.ledger, self.jobs) = (Ledger::read(session), jobs::read(session));
        });
        let names = agent_databases(&setup.home);
        self.agents.retain(|name, _| names.contains(name));
        for name in names {
            let new = || (DatabaseWatch::new(setup.home.join(&name)), Running::new());
            let (database, running) = self.agents.entry(name.clone()).or_insert_with(new);
            let own = database.read(setup, gateway, |session| *running = work::running(session));
            if finding.check.is_ok() && !own.check.is_ok() {
                let cause = own.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                finding = Finding { cause: Some(name + &cause), ..own };
            }
        }

        let (now, options) = (Timestamp::now(), &setup.options);
        let since = gateway.started_at.unwrap_or_default();
        let ledger = self.shared.is_readable().then_some(&self.ledger);
        let agents = self.agents.values().filter(|(database, _)| database.is_readable());
        let running: Running = agents.flat_map(|(_, running)| running.clone()).collect();
        StoresReading {
            finding,
            turns: ledger.and_then(|it| it.turns(&running, since, now, options.unanswered_after)),
            deliveries: ledger.and_then(|it| it.deliveries(since, now, options.unanswered_after)),
            jobs: ledger.and(self.jobs.as_deref()).map(|all| jobs::count(all, gateway, options)),
            jobs_at_fault: jobs::at_fault(
                self.jobs.as_deref().unwrap_or_default(),
                gateway,
                options,
            ),
        }
    }

    fn after_reading(&mut self, setup: &Setup) {
        self.scans = (self.scans + 1) % (self.agents.len() + 1);
        let agent = self.agents.values_mut().nth(self.scans).map(|(database, _)| database);
        agent.unwrap_or(&mut self.shared).scan(setup);
    }
}

impl CheckProbe for StoresProbe {
    fn report(reading: StoresReading, draft: &mut Draft<'_>) {
        draft.checks.state_db = reading.finding.check;
        draft.note_cause(Self::NAME, reading.finding.cause);
        let (unreported, idle) =
            (Check::noted(Detail::NotReported), Check::noted(Detail::NotRunning));
        let is_working = matches!(draft.process, ProcessState::Alive | ProcessState::Starting);
        let turns = if is_working { reading.turns } else { Some(idle.into()) };
        let deliveries = if is_working { reading.deliveries } else { Some(idle.into()) };
        draft.active_agents = turns.as_ref().and_then(|turns| turns.waiting);
        draft.checks.turns = turns.or(Some(unreported.into()));
        draft.checks.deliveries = deliveries.or(Some(unreported.into()));
        for (label, faults) in &reading.jobs_at_fault {
            quote_job(draft, label, faults, None);
        }
        draft.checks.jobs =
            reading.jobs.map(|it| judge_jobs(it, draft)).or(Some(unreported.into()));
        // Its scheduler leaves no trace between jobs, and its log is not in its home.
        draft.checks.scheduler = Some(unreported);
        draft.checks.error_log = Some(unreported.into());
        draft.checks.background_queues.check = unreported;
    }
}
