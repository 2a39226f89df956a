//! What the log says of Telegram's polls and of the MCP servers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;
use serde_json::Value;

use crate::openclaw::ledger::Run;
use crate::probe::abilities::{Conflicts, Lost, clipped};
use crate::sleep::between;

/// A line with none of these is not worth parsing.
const KEYWORDS: [&str; 4] = ["bundle-mcp", "ingress failed", "channel exited", "starting"];
const MAX_SUBJECTS: usize = 256;
const MAX_FAILURES: usize = 32;
/// OpenClaw's first wait after a conflict.
const FIRST_PAUSE: Duration = Duration::from_secs(36);
/// A turn tries its MCP servers, and logs their failures, at most this long before it is recorded to begin.
const TRIED_BEFORE: Duration = Duration::from_secs(10);
/// It may also try one in the background, which fails at most this long after the turn.
const FAILS_WITHIN: Duration = Duration::from_secs(35);

pub(super) struct Notes {
    started_at: Timestamp,
    conflicts: Conflicts,
    /// Telegram's words on each account that it has refused since the account was last started.
    refusals: BTreeMap<String, String>,
    servers: BTreeMap<String, Failures>,
}

#[derive(Default)]
struct Failures {
    /// The latest first.
    times: VecDeque<Timestamp>,
    why: String,
}

impl Notes {
    pub(super) fn new(started_at: Timestamp) -> Self {
        let (conflicts, refusals, servers) = Default::default();
        Self { started_at, conflicts, refusals, servers }
    }

    pub(super) fn take(&mut self, line: &str) {
        let parse = || {
            let record: Value = serde_json::from_str(line).ok()?;
            let logger: Value = serde_json::from_str(record["_meta"]["name"].as_str()?).ok()?;
            Some((record["time"].as_str()?.parse().ok()?, logger, record))
        };
        let is_wanted = KEYWORDS.iter().any(|word| line.contains(word));
        let Some((at, logger, record)) = is_wanted.then(parse).flatten() else { return };
        let message = record["message"].as_str().unwrap_or_default();
        match logger["subsystem"].as_str() {
            Some("channels/telegram") => self.take_about_telegram(at, message),
            // A restart proves nothing, since a server is started only for a turn.
            Some("bundle-mcp") => self.take_about_server(at, message),
            Some("gateway") if message == "starting..." => self.conflicts.note_start(at),
            _ => {}
        }
    }

    fn take_about_telegram(&mut self, at: Timestamp, message: &str) {
        let is_own = at >= self.started_at;
        if let Some((_, words)) = message.split_once("failed: Telegram getUpdates conflict: ") {
            self.conflicts.note(at, FIRST_PAUSE, words.split(". ").next().unwrap_or(words));
        } else if let Some((_, pause)) = message.split_once("ingress failed; restarting in ") {
            let seconds = pause.trim_end_matches(['s', '.']).parse().ok();
            let pause = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
            self.conflicts.note_pause(at, pause.unwrap_or(Conflicts::MAX_GAP));
        } else if let Some((account, news)) = message.split_once("] ").filter(|_| is_own) {
            let words = news.strip_prefix("channel exited: ").and_then(|it| it.split(" | ").next());
            if let Some(words) = words.filter(|it| it.to_ascii_lowercase().contains("unauthorized"))
            {
                self.refusals.insert(clipped(account), clipped(words));
                if self.refusals.len() > MAX_SUBJECTS {
                    self.refusals.pop_last();
                }
            } else if news.starts_with("starting provider") {
                self.refusals.remove(&clipped(account));
            }
        }
    }

    fn take_about_server(&mut self, at: Timestamp, message: &str) {
        let failed = ["failed to start server \"", "skipped server \""];
        let about = failed.iter().find_map(|words| message.strip_prefix(words)?.split_once('"'));
        if let Some((name, rest)) = about
            && (self.servers.len() < MAX_SUBJECTS || self.servers.contains_key(name))
        {
            let failures = self.servers.entry(clipped(name)).or_default();
            // The server's command line comes first, and may hold a key.
            failures.why = clipped(rest.split_once("): ").map_or(rest.trim(), |(_, why)| why));
            failures.times.truncate(MAX_FAILURES);
            failures.times.push_front(at);
        }
    }

    pub(super) fn deafness(&self, now: Timestamp) -> Option<(Detail, Lost)> {
        let refusal = self.refusals.iter().next();
        let refusal =
            refusal.map(|(account, words)| (Detail::BotRefused, format!("{account}] {words}")));
        let rival = || Some((Detail::SecondPoller, self.conflicts.standing(now)?.into()));
        refusal.or_else(rival).map(|(detail, why)| (detail, Lost::new("telegram", &why)))
    }

    /// OpenClaw logs no success. It starts the server for each session that lacks it, at each turn, so a turn of
    /// such a session with no new failure shows that the server works.
    pub(super) fn failure_of(&self, server: &str, runs: &[Run], now: Timestamp) -> Option<Lost> {
        let Failures { times, why } = self.servers.get(server)?;
        let last = *times.front()?;
        let runs = runs
            .iter()
            .filter_map(|run| Some((run, run.began.filter(|at| *at >= self.started_at)?)));
        let met_failure = |(run, began): &(&Run, Timestamp)| {
            times.iter().any(|at| {
                between(*at, *began) <= TRIED_BEFORE && between(run.progressed, *at) <= FAILS_WITHIN
            })
        };
        let lacking: BTreeSet<_> =
            runs.clone().filter(met_failure).map(|(run, _)| &run.session).collect();
        let (later, earlier): (Vec<_>, Vec<_>) =
            runs.partition(|(_, began)| between(last, *began) > TRIED_BEFORE);
        let has_tried = |run: &Run| {
            lacking.contains(&run.session)
                || !run.is_background() && earlier.iter().all(|(it, _)| it.session != run.session)
        };
        let is_proof =
            |run: &Run| run.is_answered() && between(run.progressed, now) >= FAILS_WITHIN;
        let works = later.iter().any(|(run, _)| is_proof(run) && has_tried(run));
        (!works).then(|| Lost::new(server, why))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn notes(subsystem: &str, lines: &[(i64, &str)]) -> Notes {
        let mut notes = Notes::new(at(100));
        for (second, message) in lines {
            let name = if *message == "starting..." { "gateway" } else { subsystem };
            let name = json!({"subsystem": name}).to_string();
            let record = json!({"_meta": {"name": name}, "time": at(*second), "message": message});
            notes.take(&record.to_string());
        }
        notes
    }

    #[test]
    fn a_server_works_again_once_a_session_that_lacked_it_has_had_a_turn_with_no_failure() {
        let notes =
            notes("bundle-mcp", &[(300, "failed to start server \"notes\" (run --key=1): Gone")]);
        for (turns, has_failed) in [
            (&[("a", 301)][..], true),
            (&[("a", 301), ("a", 400)], false),
            (&[("a", 301), ("a", 990)], true),
            (&[("a", 301), ("b", 400)], false),
            (&[("b", 200), ("a", 301), ("b", 400)], true),
        ] {
            let run = |&(session, began): &(&str, i64)| Run {
                session: session.into(),
                began: Some(at(began)),
                progressed: at(began + 1),
                status: Some("succeeded".into()),
                ..Run::default()
            };
            let failure =
                notes.failure_of("notes", &Vec::from_iter(turns.iter().map(run)), at(1000));
            assert_eq!(failure, has_failed.then(|| Lost::new("notes", "Gone")), "{turns:?}");
        }
    }

    #[test]
    fn the_refused_accounts_are_bounded_and_a_start_clears_even_one_with_a_long_name() {
        let refusal = |account: &str| format!("[{account}] channel exited: Unauthorized");
        let many: Vec<_> = (0..2 * MAX_SUBJECTS).map(|it| refusal(&it.to_string())).collect();
        let many: Vec<_> = many.iter().map(|it| (110, it.as_str())).collect();
        assert_eq!(notes("channels/telegram", &many).refusals.len(), MAX_SUBJECTS);
        let long = "a".repeat(3000);
        let lines = [(110, &*refusal(&long)), (120, &*format!("[{long}] starting provider"))];
        assert!(notes("channels/telegram", &lines).refusals.is_empty());
    }

    #[test]
    fn a_bot_is_deaf_while_it_is_refused_or_waits_out_a_rival() {
        const REFUSED: &str = "[default] channel exited: Unauthorized | worker exited with code 1";
        const CONFLICT: &str = "[telegram][diag] isolated polling ingress failed: Telegram getUpdates conflict: Conflict";
        const WAITS: &str = "Telegram isolated polling ingress failed; restarting in 480.5s.";
        for (lines, expected) in [
            (&[(110, REFUSED)][..], Some(Detail::BotRefused)),
            (&[(90, REFUSED)], None),
            (&[(110, REFUSED), (120, "[default] starting provider")], None),
            (&[(110, REFUSED), (120, "[other] starting provider")], Some(Detail::BotRefused)),
            (&[(110, CONFLICT), (140, CONFLICT), (170, CONFLICT)], None),
            (
                &[(110, CONFLICT), (140, CONFLICT), (170, CONFLICT), (170, WAITS)],
                Some(Detail::SecondPoller),
            ),
            (
                &[
                    (10, CONFLICT),
                    (40, CONFLICT),
                    (100, "starting..."),
                    (170, CONFLICT),
                    (170, WAITS),
                ],
                None,
            ),
        ] {
            let found = notes("channels/telegram", lines).deafness(at(600));
            assert_eq!(found.map(|(detail, _)| detail), expected, "{lines:?}");
        }
    }
}
