//! The shared database and that of each agent, and the checks that come from their rows.

use std::collections::BTreeSet;

use jiff::Timestamp;
use readiness_api::{Check, DeliveriesCheck, Detail, JobsCheck, ProcessState, TurnsCheck};

use super::abilities::chats::{self, FailingChat};
use super::abilities::{AbilitiesReading, LogWatch};
use super::agents::{self, Agents, Listing};
use super::config::{Config, ConfigWatch};
use super::inbox::{self, Message};
use super::jobs::{self, Job, JobAtFault};
use super::ledger::{self, Run, WRITTEN_WITHIN};
use super::records::{Latest, Read};
use super::replies::{self, Replies, Reply};
use super::sessions::Sessions;
use super::turns::Turns;
use super::usage::reviews;
use super::{SHARED_DATABASE, log};
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::abilities::{CHAT_HORIZON, FallbackStreak, Lost};
use crate::probe::database::DatabaseWatch;
use crate::probe::work::{judge_jobs, quote_job};
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::sleep::between;
use crate::usage::meter::UsageWatch;

pub(super) struct StoresProbe {
    config: ConfigWatch,
    shared: DatabaseWatch,
    tables: Tables,
    reviews: UsageWatch,
    agents: Agents,
    log: LogWatch,
    last_deliveries: DeliveriesCheck,
    /// Each reading is followed by a step of one database's full check.
    scans: usize,
}

/// What was last read from the shared database.
#[derive(Default)]
struct Tables {
    registered: Latest<Listing>,
    runs: Latest<Vec<Run>>,
    inbox: Latest<Vec<Message>>,
    replies: Latest<Vec<Reply>>,
    jobs: Latest<Vec<Job>>,
    chats: Latest<Vec<FailingChat>>,
}

#[derive(Clone)]
pub(super) struct StoresReading {
    finding: Finding,
    turns: Read<(TurnsCheck, Vec<String>)>,
    deliveries: Read<(DeliveriesCheck, Option<String>)>,
    jobs: Read<(JobsCheck, Vec<JobAtFault>)>,
    abilities: AbilitiesReading,
}

impl Probe for StoresProbe {
    const NAME: &'static str = "state_db";
    type Reading = StoresReading;

    fn new(setup: &Setup) -> Self {
        let shared = DatabaseWatch::new(setup.home.join(SHARED_DATABASE));
        let (config, tables, agents, last_deliveries) = Default::default();
        let reviews = UsageWatch::new(setup, SHARED_DATABASE);
        let log = LogWatch::new(None);
        Self { config, shared, tables, reviews, agents, log, last_deliveries, scans: 0 }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> StoresReading {
        let config = self.config.get(&setup.home, gateway);
        let mut listing = Listing::from_iter(agents::in_folders(&setup.home));
        let Tables { registered, runs, inbox, replies, jobs, chats } = &mut self.tables;
        let misses = [
            registered.has_missed(),
            runs.has_missed(),
            inbox.has_missed(),
            replies.has_missed(),
            jobs.has_missed(),
            chats.has_missed(),
        ];
        if misses.contains(&true) {
            self.shared.read_again();
        }
        let shared = self.shared.read(setup, gateway, |session| {
            registered.set(agents::registered(session));
            let names = listing.iter().chain(registered.value.iter().flatten());
            let names: BTreeSet<_> = names.map(|(_, name)| name.as_str()).collect();
            runs.set(ledger::read(session, names.into_iter()));
            inbox.set(inbox::read(session));
            replies.set(replies::read(session));
            jobs.set(jobs::read(session));
            chats.set(chats::read(session));
            self.reviews.update(session, reviews::read);
        });
        self.reviews.finish(setup, &mut self.shared, &shared, reviews::read);
        listing.extend(registered.value.iter().flat_map(Listing::clone));
        let fault =
            self.agents.read(setup, gateway, listing, runs.value.as_deref().unwrap_or_default());

        let access: Read<()> = match shared.check.detail {
            _ if self.shared.is_readable() => Ok(()),
            Some(Detail::NotInitialized) if gateway.presence.exists() => {
                Err(Finding::not_understood(format_args!("there is no {SHARED_DATABASE}")))
            }
            Some(Detail::NotInitialized) => Err(shared.clone()),
            // `state_db` tells of that.
            _ => Err(Check::degraded(Detail::NotChecked).into()),
        };
        let unless_off = |pointer| match config.is_off(pointer) {
            true => Err(Check::noted(Detail::NotReported).into()),
            false => access.clone(),
        };
        let work = Work { setup, gateway, config, tables: &self.tables, agents: &self.agents };
        let runs = self.tables.runs.value.as_deref().unwrap_or_default();
        let turns = unless_off("/logging/audit/enabled").and_then(|()| work.turns());
        // `turns` tells of the records that these share with it.
        let unchecked = |it: Finding| match it.check.is_ok() {
            true => it,
            false => Check::degraded(Detail::NotChecked).into(),
        };
        let abilities = AbilitiesReading {
            chats: turns.as_ref().map_err(|it| unchecked(it.clone())).and_then(|_| work.chats()),
            fallback: work.fallback().map_err(unchecked),
            logged: self.log.read(setup, gateway, config, runs),
        };
        let deliveries = access.clone().and_then(|()| work.deliveries(&self.last_deliveries));
        if let Ok((check, _)) = &deliveries {
            self.last_deliveries.clone_from(check);
        }
        StoresReading {
            abilities,
            turns,
            deliveries,
            finding: fault.filter(|_| shared.check.is_ok()).unwrap_or(shared),
            jobs: unless_off("/cron/enabled")
                .and_then(|()| Ok(jobs::count(self.tables.jobs.get()?, gateway, &setup.options))),
        }
    }

    fn after_reading(&mut self, setup: &Setup) {
        let mut agents = self.agents.databases();
        self.scans = (self.scans + 1) % (agents.len() + 1);
        agents.nth(self.scans).unwrap_or(&mut self.shared).scan(setup);
    }
}

/// All that bears on the turns and the replies.
struct Work<'a> {
    setup: &'a Setup,
    gateway: &'a Gateway,
    config: &'a Config,
    tables: &'a Tables,
    agents: &'a Agents,
}

impl Work<'_> {
    fn turns(&self) -> Read<(TurnsCheck, Vec<String>)> {
        self.tables.registered.get()?;
        // The failures of an agent that has been removed could never be cleared.
        let runs = self.tables.runs.get()?.iter();
        let is_removed = |name| self.config.lacks_agent(name);
        let mut runs: Vec<_> = runs.filter(|run| !run.agent().is_some_and(is_removed)).collect();
        let sessions = self.agents.sessions().collect::<Read<Vec<_>>>()?;
        let (since, now) = (self.gateway.started_at.unwrap_or_default(), Timestamp::now());
        self.cross_check(&runs, &sessions, since, now)?;
        let messages: Vec<_> =
            self.tables.inbox.get()?.iter().filter_map(|it| it.as_turn(since)).collect();
        runs.extend(messages.iter().map(|(run, _)| run));
        runs.sort_by_key(|run| run.progressed);
        let traces = sessions.iter().flat_map(|it| &it.traces);
        let traces = traces.chain(messages.iter().map(|(run, trace)| (&run.id, trace)));
        let turns = Turns {
            runs,
            traces: traces.map(|(id, trace)| (id.as_str(), trace)).collect(),
            since,
            now,
            unanswered_after: self.setup.options.unanswered_after,
            run_budget: self.config.run_budget(),
            failing_chats: self.failing_chats().map(|chat| &*chat.session).collect(),
        };
        Ok(turns.judge())
    }

    fn failing_chats(&self) -> impl Iterator<Item = &FailingChat> {
        self.tables.chats.value.iter().flatten().filter(|chat| {
            between(chat.last_failed, Timestamp::now()) < CHAT_HORIZON
                && !self.config.lacks_agent(&chat.agent)
        })
    }

    fn chats(&self) -> Read<Vec<Lost>> {
        self.tables.chats.get()?;
        let error_of = |run: &String| {
            let trace = self.agents.sessions().flatten().find_map(|it| it.traces.get(run))?;
            trace.provider_error.as_deref().or(trace.error.as_deref())
        };
        let lost = |chat: &FailingChat| {
            let error = chat.runs.iter().find_map(error_of).unwrap_or_default();
            Lost::chat(&chat.session, chat.runs.len(), error)
        };
        Ok(self.failing_chats().map(lost).collect())
    }

    fn fallback(&self) -> Read<Vec<FallbackStreak>> {
        let sessions = self.agents.sessions().collect::<Read<Vec<_>>>()?;
        let first_of = |agent: &str| {
            let first = self.config.first_model(agent).unwrap_or_default();
            (!self.config.lacks_agent(agent)).then_some(first)
        };
        let streaks = sessions.iter().filter_map(|it| it.answers.streak(first_of));
        Ok(streaks.collect())
    }

    /// The ledger and the agents' databases both record each turn, so either shows when the other has moved.
    fn cross_check(
        &self,
        runs: &[&Run],
        sessions: &[&Sessions],
        since: Timestamp,
        now: Timestamp,
    ) -> Read<()> {
        let mut turns = runs.iter().filter(|run| run.progressed >= since && !run.is_background());
        if turns.any(|run| run.is_answered() && run.agent().is_some_and(|it| !self.agents.has(it)))
        {
            return Err(Finding::not_understood("an agent has answered, and has no database"));
        }
        // The ledger may have been turned off until the config was last written.
        let was_set = self.config.has("/logging/audit");
        let since = since.max(self.config.written().filter(|_| was_set).unwrap_or(since));
        let chats = sessions.iter().flat_map(|it| &it.chats).filter_map(|chat| chat.last_run);
        let due = chats
            .filter(|(began, ended)| *began >= since && between(*ended, now) >= WRITTEN_WITHIN);
        let last_entry =
            self.tables.runs.get()?.last().map_or(Timestamp::MIN, |run| run.progressed);
        match due.map(|(began, _)| began).max() {
            Some(began) if between(last_entry, began) >= WRITTEN_WITHIN => {
                Err(Finding::not_understood("the table audit_events: it lacks the latest turns"))
            }
            _ => Ok(()),
        }
    }

    fn deliveries(&self, before: &DeliveriesCheck) -> Read<(DeliveriesCheck, Option<String>)> {
        let sessions = self.agents.sessions().collect::<Read<Vec<_>>>()?;
        let replies = Replies {
            queue: self.tables.replies.get()?,
            chats: sessions.into_iter().flat_map(|it| &it.chats).collect(),
            channels: &self.config.channels().unwrap_or_default(),
            since: self.gateway.started_at.unwrap_or_default(),
            now: Timestamp::now(),
            unanswered_after: self.setup.options.unanswered_after,
            before,
        };
        let deliveries = replies.judge();
        // Only a page has the refusal, so a sidecar does not look for it.
        let is_wanted = self.setup.once && !deliveries.check.is_ok();
        let logged = || log::channel_error(&self.setup.home, self.config, replies.last_trouble()?);
        let refusal = is_wanted.then(|| replies.refusal().or_else(logged)).flatten();
        Ok((deliveries, refusal))
    }
}

impl CheckProbe for StoresProbe {
    fn report(reading: StoresReading, draft: &mut Draft<'_>) {
        draft.checks.state_db = reading.finding.check;
        draft.note_cause(Self::NAME, reading.finding.cause);
        let is_working = matches!(draft.process, ProcessState::Alive | ProcessState::Starting);
        let working: Read<()> =
            is_working.then_some(()).ok_or(Check::noted(Detail::NotRunning).into());

        let (turns, agents) = or_verdict(draft, "turns", working.clone().and(reading.turns));
        agents.into_iter().for_each(|agent| draft.quote("turns", Some(agent)));
        draft.active_agents = turns.waiting;
        draft.checks.turns = Some(turns);

        let (deliveries, refusal) =
            or_verdict(draft, "deliveries", working.and(reading.deliveries));
        draft.quote("deliveries", refusal);
        draft.checks.deliveries = Some(deliveries);

        let judged = reading.jobs.map(|(jobs, at_fault)| (judge_jobs(jobs, draft), at_fault));
        let (jobs, at_fault) = or_verdict(draft, "jobs", judged);
        for JobAtFault { label, faults, error } in at_fault {
            quote_job(draft, &label, &faults, error.as_deref());
        }
        draft.checks.jobs = Some(jobs);

        reading.abilities.report(draft);

        // Its scheduler leaves no trace between jobs, and its log is not in its home.
        let unreported = Check::noted(Detail::NotReported);
        draft.checks.scheduler = Some(unreported);
        draft.checks.error_log = Some(unreported.into());
        draft.checks.background_queues.check = unreported;
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        draft.checks.state_db = Check::degraded(fault);
        let unchecked = Check::degraded(Detail::NotChecked);
        draft.checks.turns = Some(unchecked.into());
        draft.checks.deliveries = Some(unchecked.into());
        draft.checks.jobs = Some(unchecked.into());
        draft.checks.chats = Some(unchecked.into());
        draft.checks.fallback = Some(unchecked.into());
        draft.checks.mcp = Some(unchecked.into());
    }
}

/// A check that was made, or else one that has only the reason why it was not.
fn or_verdict<C: From<Check>, Q: Default>(
    draft: &mut Draft<'_>,
    name: &str,
    made: Read<(C, Q)>,
) -> (C, Q) {
    made.unwrap_or_else(|finding| {
        let finding = super::unless_starting(finding, draft);
        draft.note_cause(name, finding.cause);
        (finding.check.into(), Q::default())
    })
}
