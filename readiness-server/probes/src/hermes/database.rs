//! `state.db`, and the checks that come from its rows.

use readiness_api::{Detail, ProcessState};

use super::work::{WorkReading, WorkWatch};
use super::{OLDEST_WITH_RECORDS, usage};
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::database::DatabaseWatch;
use crate::probe::database::session::Session;
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::process::Identity;
use crate::usage::meter::{Reading, UsageWatch};

pub(super) struct DatabaseProbe {
    database: DatabaseWatch,
    active_delegations: Option<u64>,
    work: WorkWatch,
    usage: UsageWatch,
}

#[derive(Clone)]
pub(super) struct DatabaseReading {
    finding: Finding,
    active_delegations: Option<u64>,
    work: WorkReading,
}

impl Probe for DatabaseProbe {
    const NAME: &'static str = "state_db";
    type Reading = DatabaseReading;

    fn new(setup: &Setup) -> Self {
        let database = DatabaseWatch::new(setup.home.join("state.db"));
        let usage = UsageWatch::new(setup, &usage::place(setup));
        Self { database, active_delegations: None, work: WorkWatch::new(setup), usage }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> DatabaseReading {
        let owner = gateway.presence.identity.filter(|_| gateway.presence.exists());
        let read_usage =
            |session: &Session, it: &mut Reading| usage::read(setup, gateway, session, it);
        let mut finding = self.database.read(setup, gateway, |session| {
            self.work.update(session, gateway);
            self.active_delegations = active_delegations(session, owner);
            self.usage.update(session, read_usage);
        });
        self.usage.finish(setup, &mut self.database, &finding, read_usage);
        let is_readable = self.database.is_readable();
        let work = is_readable.then(|| self.work.judge(setup, gateway));
        // A gateway makes its database as it starts, and so one that has none keeps it under another name.
        let is_expected = gateway.presence.state == ProcessState::Alive
            && setup.served_by.is_none()
            && gateway.is_at_least(OLDEST_WITH_RECORDS);
        if is_expected && finding.check.detail == Some(Detail::NotInitialized) {
            finding = Finding::not_understood("state.db is missing or empty");
        }
        DatabaseReading {
            finding,
            active_delegations: self.active_delegations.filter(|_| is_readable),
            work: work.unwrap_or_default(),
        }
    }

    fn after_reading(&mut self, setup: &Setup) {
        self.database.scan(setup);
    }
}

impl CheckProbe for DatabaseProbe {
    fn report(reading: DatabaseReading, draft: &mut Draft<'_>) {
        draft.checks.state_db = reading.finding.check;
        draft.note_cause(Self::NAME, reading.finding.cause);
        reading.work.report(draft);
        // The gateway's API has the better count, where it has one.
        let queues = &mut draft.checks.background_queues;
        if draft.process != ProcessState::Unknown {
            queues.active_delegations = queues.active_delegations.or(reading.active_delegations);
        }
    }
}

/// Rows outlive a killed gateway, and the command line shares the table, so only the owner's count.
fn active_delegations(session: &Session, owner: Option<Identity>) -> Option<u64> {
    let sql = "SELECT count(*) FROM async_delegations WHERE state IN ('running', 'finalizing')
               AND owner_pid = ?1 AND (?2 = 0 OR coalesce(owner_started_at, ?2) = ?2)";
    let (pid, start) = owner.map(|it| (it.pid, it.start_time.cast_signed())).unzip();
    session
        .connection()
        .query_row(sql, (pid, start), |row| row.get::<_, u32>(0))
        .ok()
        .map(u64::from)
}
