//! What a gateway that looks well can have lost, whatever its kind: its hearing, a chat, its first model or an MCP
//! server's tools. Each kind finds the traces, and this module judges them.

mod conflicts;

use std::time::Duration;

use readiness_api::{ChatsCheck, Check, Detail, FallbackCheck, McpCheck, ProcessState};

pub(crate) use self::conflicts::Conflicts;
use super::Finding;
use crate::draft::{Cause, Draft};

/// A chat that has been silent for this long is no longer called failing.
pub(crate) const CHAT_HORIZON: Duration = Duration::from_hours(7 * 24);
/// One turn on a fallback is what a fallback is for.
const FALLBACK_TURNS: u64 = 2;
/// Far more than a page shows, so that no key is cut where it could be seen.
const MAX_QUOTE_BYTES: usize = 2500;

/// Something that is at fault, and why. Both are the gateway's or its user's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lost {
    pub(crate) name: String,
    pub(crate) why: String,
}

impl Lost {
    pub(crate) fn new(name: &str, why: &str) -> Self {
        Self { name: clipped(name), why: clipped(why) }
    }

    /// A chat, by the key `agent:OWNER:PLATFORM:TYPE:CHAT` that both kinds of gateway give its session.
    pub(crate) fn chat(key: &str, failures: usize, error: &str) -> Self {
        let name =
            key.strip_prefix("agent:").map_or(key, |it| it.strip_prefix("main:").unwrap_or(it));
        let error =
            if error.is_empty() { String::new() } else { format!(", the last with {error}") };
        Self::new(name, &format!("{failures} turns in a row have failed{error}"))
    }

    /// Gives it a page of its own.
    pub(crate) fn quote(&self, draft: &mut Draft<'_>, check: &str, detail: Detail) {
        let why = if self.why.is_empty() { String::new() } else { format!(": {}", self.why) };
        let cause = Cause::quote(check, format!("{} ({detail}){why}", self.name));
        draft.causes.push(Cause { subject: Some((self.name.clone(), detail)), ..cause });
    }
}

/// As much of outside text as is worth keeping.
pub(crate) fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_QUOTE_BYTES)].into()
}

/// The turns that a fallback has answered since the first model last did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FallbackStreak {
    /// Whose turns they are.
    pub(crate) owner: String,
    pub(crate) turns: u64,
    pub(crate) model: String,
    /// Why the first model was passed over.
    pub(crate) why: String,
}

/// The MCP servers that are turned on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct McpServers {
    pub(crate) count: usize,
    pub(crate) failed: Vec<Lost>,
}

pub(crate) fn report_chats(draft: &mut Draft<'_>, failing: Result<Vec<Lost>, Finding>) {
    draft.checks.chats = Some(judged(draft, "chats", failing, |draft, failing| {
        let mut chats = ChatsCheck::from(verdict(draft, "chats", Detail::ChatFailing, &failing));
        chats.failing = Some(failing.len() as u64);
        chats
    }));
}

pub(crate) fn report_fallback(draft: &mut Draft<'_>, all: Result<Vec<FallbackStreak>, Finding>) {
    draft.checks.fallback = Some(judged(draft, "fallback", all, |draft, all| {
        let lost = |FallbackStreak { owner, turns, model, why }: &FallbackStreak| {
            let why = if why.is_empty() { String::new() } else { format!(", after {why}") };
            Lost::new(owner, &format!("{model} has answered {turns} turns in a row{why}"))
        };
        let lasting: Vec<_> =
            all.iter().filter(|it| it.turns >= FALLBACK_TURNS).map(lost).collect();
        let check = verdict(draft, "fallback", Detail::FallbackAnswering, &lasting);
        let mut fallback = FallbackCheck::from(check);
        fallback.turns_in_a_row = all.iter().map(|it| it.turns).max().or(Some(0));
        fallback
    }));
}

pub(crate) fn report_mcp(draft: &mut Draft<'_>, servers: Result<McpServers, Finding>) {
    draft.checks.mcp = Some(judged(draft, "mcp", servers, |draft, servers| {
        let mut mcp =
            McpCheck::from(verdict(draft, "mcp", Detail::McpServerFailed, &servers.failed));
        (mcp.servers, mcp.failed) = (Some(servers.count as u64), Some(servers.failed.len() as u64));
        mcp
    }));
}

fn verdict(draft: &mut Draft<'_>, check: &str, detail: Detail, lost: &[Lost]) -> Check {
    lost.iter().for_each(|it| it.quote(draft, check, detail));
    if lost.is_empty() { Check::ok() } else { Check::degraded(detail) }
}

/// The check that `judge` makes of a reading, or else one that has only the reason why there is none.
fn judged<T, C: From<Check>>(
    draft: &mut Draft<'_>,
    name: &str,
    reading: Result<T, Finding>,
    judge: impl FnOnce(&mut Draft<'_>, T) -> C,
) -> C {
    match (draft.process, reading) {
        (ProcessState::Alive | ProcessState::Starting, Ok(found)) => judge(draft, found),
        (ProcessState::Alive, Err(finding)) => {
            draft.note_cause(name, finding.cause);
            finding.check.into()
        }
        (ProcessState::Starting, _) => Check::noted(Detail::Starting).into(),
        _ => Check::noted(Detail::NotRunning).into(),
    }
}
