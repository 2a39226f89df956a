//! The database of each agent, and what was last read from it.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use readiness_api::{Check, Detail};

use super::ledger::Run;
use super::records::{Latest, Read, rows};
use super::sessions::Sessions;
use super::{turns, usage};
use crate::Home;
use crate::presence::Gateway;
use crate::probe::database::DatabaseWatch;
use crate::probe::database::session::Session;
use crate::probe::{Finding, Setup};
use crate::usage::meter::{Reading, UsageWatch};

const MAX_AGENTS: usize = 64;

/// The name of the agent that each database belongs to, by the database's path.
pub(super) type Listing = BTreeMap<String, String>;

/// The paths below the home of the agents' databases, that of the agent `main` first. One may not exist yet.
pub fn agent_databases(home: &Home) -> Vec<String> {
    in_folders(home).into_iter().map(|(path, _)| path).collect()
}

pub(super) fn in_folders(home: &Home) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(home.join("agents")).into_iter().flatten().flatten();
    let agents = entries.take(16 * MAX_AGENTS).filter(|it| it.path().join("agent").is_dir());
    let mut names: Vec<_> = agents.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort_by(|a, b| (a != "main", a).cmp(&(b != "main", b)));
    let listed = |name| (format!("agents/{name}/agent/openclaw-agent.sqlite"), name);
    names.into_iter().take(MAX_AGENTS).map(listed).collect()
}

/// The databases that OpenClaw has opened. The config can put one outside the usual folders.
pub(super) fn registered(session: &Session) -> Read<Listing> {
    let sql = "SELECT replace(path, '\\', '/'), agent_id FROM agent_databases ORDER BY last_seen_at DESC LIMIT ?";
    let found = rows(session, "agent_databases", sql, [MAX_AGENTS as u32], |row| row.try_into())?;
    Ok(found.into_iter().collect())
}

/// The name of a database in the ledger. It is the same whether the path is given in full or from the home.
fn place(setup: &Setup, path: &str) -> String {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let (home, path) = (real(setup.home.path()), Path::new(path));
    let path = if path.is_absolute() { real(path) } else { path.into() };
    path.strip_prefix(home).unwrap_or(&path).to_string_lossy().replace('\\', "/")
}

#[derive(Default)]
pub(super) struct Agents(BTreeMap<String, Agent>);

struct Agent {
    name: String,
    database: DatabaseWatch,
    exists: bool,
    asked_about: Vec<Run>,
    sessions: Latest<Sessions>,
    usage: UsageWatch,
}

impl Agents {
    /// Gives the first fault of any of the databases.
    pub(super) fn read(
        &mut self,
        setup: &Setup,
        gateway: &Gateway,
        listing: Listing,
        runs: &[Run],
    ) -> Option<Finding> {
        self.0.retain(|path, _| listing.contains_key(path));
        let mut fault = None;
        for (path, name) in listing {
            let agent = self.0.entry(path.clone()).or_insert_with(|| Agent {
                name,
                database: DatabaseWatch::new(setup.home.path().join(&path)),
                exists: false,
                asked_about: Vec::new(),
                sessions: Latest::default(),
                usage: UsageWatch::new(setup, &place(setup, &path)),
            });
            let Agent { name, database, exists, asked_about, sessions, usage } = agent;
            let in_doubt = turns::in_doubt(runs, name, Timestamp::now());
            if sessions.has_missed() || in_doubt != *asked_about {
                *asked_about = in_doubt;
                database.read_again();
            }
            let read_usage = |session: &Session, it: &mut Reading| usage::read(name, session, it);
            let own = database.read(setup, gateway, |it| {
                sessions.set(Sessions::read(it, asked_about));
                usage.update(it, read_usage);
            });
            usage.finish(setup, database, &own, read_usage);
            *exists = own.check.detail != Some(Detail::NotInitialized);
            if fault.is_none() && !own.check.is_ok() {
                let cause = own.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                fault = Some(Finding {
                    cause: Some(format!("the database of agent {name}{cause}")),
                    ..own
                });
            }
        }
        fault
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.values().any(|agent| agent.exists && agent.name == name)
    }

    /// The reading of each database that exists.
    pub(super) fn sessions(&self) -> impl Iterator<Item = Read<&Sessions>> {
        self.0.values().filter(|agent| agent.exists).map(|agent| {
            // `state_db` tells of that.
            if !agent.database.is_readable() {
                return Err(Check::degraded(Detail::NotChecked).into());
            }
            agent.sessions.get().map_err(|it| Finding {
                cause: it.cause.map(|cause| format!("agent {}: {cause}", agent.name)),
                ..it
            })
        })
    }

    pub(super) fn databases(&mut self) -> impl ExactSizeIterator<Item = &mut DatabaseWatch> {
        self.0.values_mut().map(|agent| &mut agent.database)
    }
}
