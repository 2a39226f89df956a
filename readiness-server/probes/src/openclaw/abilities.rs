//! What OpenClaw has lost and goes on without. Its databases show a failing chat and a fallback, and only its log
//! shows a deaf bot and a failed MCP server.

pub(super) mod chats;
pub(super) mod fallback;
mod logged;

use jiff::Timestamp;
use readiness_api::{Check, Detail};

use self::logged::Notes;
use super::ledger::Run;
use super::records::Read;
use super::{Config, log_files};
use crate::draft::Draft;
use crate::follow::Follower;
use crate::presence::Gateway;
use crate::probe::abilities::{self, FallbackStreak, Lost, McpServers};
use crate::probe::{Finding, Setup};

/// These faults are logged again at each attempt, so the latest lines tell all.
const REACH_BYTES: u64 = 2 << 20;

/// Follows the log of one start.
pub(super) struct LogWatch {
    started_at: Option<Timestamp>,
    follower: Follower,
    notes: Notes,
}

#[derive(Clone)]
pub(super) struct AbilitiesReading {
    pub(super) chats: Read<Vec<Lost>>,
    pub(super) fallback: Read<Vec<FallbackStreak>>,
    pub(super) logged: Logged,
}

#[derive(Clone)]
pub(super) struct Logged {
    deafness: Option<(Detail, Lost)>,
    mcp: Read<McpServers>,
}

impl LogWatch {
    pub(super) fn new(started_at: Option<Timestamp>) -> Self {
        let notes = Notes::new(started_at.unwrap_or_else(Timestamp::now));
        Self { started_at, follower: Follower::new(REACH_BYTES), notes }
    }

    pub(super) fn read(
        &mut self,
        setup: &Setup,
        gateway: &Gateway,
        config: &Config,
        runs: &[Run],
    ) -> Logged {
        if self.started_at != gateway.started_at {
            *self = Self::new(gateway.started_at);
        }
        let (servers, now) = (config.mcp_servers(), Timestamp::now());
        let has_bot = config.has("/channels/telegram");
        let is_needed = gateway.presence.exists() && (has_bot || !servers.is_empty());
        let followed = if is_needed { self.follow(setup, config) } else { Ok(()) };
        let failed = servers.iter().filter_map(|name| self.notes.failure_of(name, runs, now));
        let mcp = McpServers { count: servers.len(), failed: failed.collect() };
        Logged {
            deafness: self.notes.deafness(now),
            mcp: if servers.is_empty() { Ok(mcp) } else { followed.map(|()| mcp) },
        }
    }

    fn follow(&mut self, setup: &Setup, config: &Config) -> Read<()> {
        // The log lies outside the home, and so is out of reach from another container.
        let files = log_files(&setup.home, config).filter(|all| all.iter().any(|it| it.exists()));
        let files = files.ok_or(Check::noted(Detail::NotReported))?;
        if !self.follower.is_behind(&files[0]) {
            return Ok(());
        }
        let read = self.follower.read(&files, Timestamp::MIN, |it| self.notes.take(it));
        read.map_err(|error| Finding::unread("its log", &error))
    }
}

impl AbilitiesReading {
    pub(super) fn report(self, draft: &mut Draft<'_>) {
        if let Some((detail, platform)) = self.logged.deafness {
            platform.quote(draft, "platforms", detail);
        }
        abilities::report_chats(draft, self.chats);
        abilities::report_fallback(draft, self.fallback);
        abilities::report_mcp(draft, self.logged.mcp);
    }
}
