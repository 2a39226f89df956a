//! The checks `turns` and `deliveries`.
//!
//! OpenClaw's audit ledger has the start and the end of each run and tool call, and none of their content. It may
//! drop an entry, so a turn counts as waiting only while its agent's database has its session as running too.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, DeliveriesCheck, Detail, TurnsCheck};

use super::{rows, time_in};
use crate::probe::database::session::Session;
use crate::probe::work::{WINDOW, age, count};

/// Turns or replies are failing after this many failures in a row.
const FAILURES: u64 = 2;
/// OpenClaw gives a command, an approval or a question half an hour by default.
const LONGEST_TOOL: Duration = Duration::from_hours(1);
/// A reply is queued about when its run ends.
const REPLY_SLACK: Duration = Duration::from_secs(5);

const EVENTS: &str = "SELECT occurred_at, action, status, run_id, session_key FROM audit_events
    WHERE sequence > (SELECT max(sequence) FROM audit_events) - 2000
    AND kind IN ('agent_run', 'tool_action') ORDER BY sequence";
const REPLIES: &str = "SELECT status = 'failed', coalesce(failed_at, enqueued_at)
    FROM delivery_queue_entries WHERE queue_name GLOB 'outbound*' AND status IN ('pending', 'failed')
    ORDER BY enqueued_at DESC LIMIT 1000";
const RUNNING: &str =
    "SELECT session_key, max(updated_at, coalesce((SELECT created_at FROM transcript_events
    WHERE session_id = current_session_id ORDER BY seq DESC LIMIT 1), 0))
    FROM session_nodes WHERE status = 'running' LIMIT 1000";

/// The sessions that an agent has as running, each with the time of its last progress.
pub(super) type Running = BTreeMap<String, Timestamp>;

pub(super) fn running(session: &Session) -> Running {
    let found = rows(session, RUNNING, [], |row| row.get(0).ok().zip(time_in(row, 1)));
    found.into_iter().flatten().collect()
}

/// What the shared database has of recent work. A part is `None` where this version has no such table.
#[derive(Default)]
pub(super) struct Ledger {
    runs: Option<Runs>,
    /// Each reply that has not arrived, with whether it has failed for good.
    replies: Option<Vec<(bool, Timestamp)>>,
}

#[derive(Default)]
struct Runs {
    /// The latest run of each session, if it has not ended.
    open: BTreeMap<String, OpenRun>,
    /// The end of each turn, oldest first, with whether it was answered.
    outcomes: Vec<(Timestamp, bool)>,
}

struct OpenRun {
    id: String,
    began: Timestamp,
    progressed: Timestamp,
    tools: u32,
}

/// Whether nobody waits in a chat for this session.
fn is_background(session: &str) -> bool {
    matches!(session.split(':').nth(2), Some("cron" | "subagent" | "hook" | "acp"))
}

impl Runs {
    fn add(&mut self, at: Timestamp, [action, status, id, session]: [String; 4]) {
        let run = self.open.get_mut(&session).filter(|run| run.id == id);
        match (action.as_str(), run) {
            ("agent.run.started", None) => {
                self.open.insert(session, OpenRun { id, began: at, progressed: at, tools: 0 });
            }
            ("agent.run.finished", run) => {
                if run.is_some() {
                    self.open.remove(&session);
                }
                // A run that a person has cancelled is neither.
                let is_answered = status == "succeeded";
                let has_failed = ["failed", "timed_out", "blocked"].contains(&status.as_str());
                if (is_answered || has_failed) && !is_background(&session) {
                    self.outcomes.push((at, is_answered));
                }
            }
            (action, Some(run)) => {
                run.progressed = at;
                run.tools = match action {
                    "tool.action.started" => run.tools.saturating_add(1),
                    _ => run.tools.saturating_sub(1),
                };
            }
            (_, None) => {}
        }
    }
}

impl Ledger {
    pub(super) fn read(session: &Session) -> Self {
        let events = rows(session, EVENTS, [], |row| {
            Some((time_in(row, 0)?, [1, 2, 3, 4].map(|column| row.get(column).unwrap_or_default())))
        });
        let runs = events.map(|events| {
            let mut runs = Runs::default();
            events.into_iter().for_each(|(at, event)| runs.add(at, event));
            runs
        });
        Self {
            runs,
            replies: rows(session, REPLIES, [], |row| row.get(0).ok().zip(time_in(row, 1))),
        }
    }

    /// The turns of the gateway that started at `since`.
    pub(super) fn turns(
        &self,
        running: &Running,
        since: Timestamp,
        now: Timestamp,
        limit: Duration,
    ) -> Option<TurnsCheck> {
        let Runs { open, outcomes } = self.runs.as_ref()?;
        let live =
            open.iter().filter(|(_, run)| run.began >= since).filter_map(|(session, run)| {
                let quiet = age(run.progressed.max(*running.get(session)?), now);
                let excused = if run.tools > 0 { LONGEST_TOOL } else { Duration::ZERO };
                Some((is_background(session), run, quiet.saturating_sub(excused)))
            });
        let waiting = live.clone().filter(|(is_background, ..)| !is_background);
        let stalls = waiting.clone().map(|(.., stall)| stall);
        let outcomes = outcomes.iter().filter(|(at, _)| *at >= since);
        let recent = outcomes.clone().filter(|(at, _)| age(*at, now) < WINDOW);
        let last_answer = outcomes.clone().rfind(|(_, ok)| *ok).map(|(at, _)| *at);
        let oldest = waiting.clone().map(|(_, run, _)| age(run.began, now)).max();
        let of_today = outcomes.filter(|(at, _)| age(*at, now) < Duration::from_hours(24));

        let mut turns = TurnsCheck::default();
        turns.waiting = count(waiting.clone());
        turns.stuck = count(stalls.clone().filter(|stall| *stall >= limit));
        turns.oldest_wait_seconds = Some(oldest.unwrap_or_default().as_secs());
        turns.stalled_seconds = Some(stalls.max().unwrap_or_default().as_secs());
        turns.window_seconds = Some(WINDOW.as_secs());
        turns.answered = count(recent.clone().filter(|(_, ok)| *ok));
        turns.failed = count(recent.filter(|(_, ok)| !ok));
        turns.failed_in_a_row = count(of_today.rev().take_while(|(_, ok)| !ok));
        turns.awaiting_model = count(
            waiting.filter(|(_, run, _)| run.tools == 0 && last_answer <= Some(run.progressed)),
        );
        turns.background =
            count(live.filter(|(is_background, _, stall)| *is_background && *stall < limit));
        turns.past_timeouts = turns.stuck;
        turns.check = crate::probe::work::judge_turns(&turns);
        Some(turns)
    }

    /// OpenClaw keeps no record of a reply that arrived. A failure is over once a later turn has ended with none.
    pub(super) fn deliveries(
        &self,
        since: Timestamp,
        now: Timestamp,
        limit: Duration,
    ) -> Option<DeliveriesCheck> {
        let replies = self.replies.as_ref()?.iter().filter(|(_, at)| *at >= since);
        let failures = replies.clone().filter(|(failed, at)| *failed && age(*at, now) < WINDOW);
        let waits = replies.filter(|(failed, _)| !failed).map(|(_, at)| age(*at, now));
        let last_turn = self.runs.as_ref().and_then(|runs| runs.outcomes.last());
        let stands = |(_, failed_at): &(bool, Timestamp)| {
            last_turn.is_none_or(|(ended, _)| age(*failed_at, *ended) < REPLY_SLACK)
        };

        let mut deliveries = DeliveriesCheck::default();
        deliveries.window_seconds = Some(WINDOW.as_secs());
        deliveries.failed = count(failures.clone());
        deliveries.stuck = count(waits.clone().filter(|wait| *wait >= limit));
        deliveries.oldest_wait_seconds = Some(waits.max().unwrap_or_default().as_secs());
        deliveries.check = if deliveries.failed >= Some(FAILURES) && failures.clone().any(stands) {
            Check::degraded(Detail::RepliesFailing)
        } else if deliveries.stuck > Some(0) {
            Check::degraded(Detail::RepliesStuck)
        } else {
            Check::ok()
        };
        Some(deliveries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_mins(10);

    fn ago(minutes: u64) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() - Duration::from_mins(minutes)
    }

    /// Each event is `MINUTES_AGO SESSION WHAT`, in a gateway that started 100 minutes ago.
    fn ledger(story: &str) -> Ledger {
        let (mut runs, mut replies) = (Runs::default(), Vec::new());
        for event in story.split(", ") {
            let [at, session, what] = event.split(' ').collect::<Vec<_>>()[..] else {
                unreachable!()
            };
            let at = ago(at.parse().unwrap());
            let action = match what {
                "starts" => "agent.run.started",
                "calls" => "tool.action.started",
                "returns" => "tool.action.finished",
                "unsent" | "refused" => {
                    replies.push((what == "refused", at));
                    continue;
                }
                _ => "agent.run.finished",
            };
            runs.add(at, [action, what, "run", &format!("agent:main:{session}")].map(String::from));
        }
        Ledger { runs: Some(runs), replies: Some(replies) }
    }

    #[test]
    fn a_turn_is_stuck_only_without_progress_or_a_tool_at_work() {
        let running =
            ["agent:main:a", "agent:main:cron"].map(|it| (it.to_owned(), ago(200))).into();
        let (stuck, failing) = (Some(Detail::TurnStuck), Some(Detail::TurnsFailing));
        for (story, expected) in [
            ("9 a starts", None),
            ("10 a starts", stuck),
            ("20 a starts, 19 a succeeded", None),
            ("50 a starts, 49 a calls", None),
            ("90 a starts, 80 a calls", stuck),
            ("50 a starts, 49 a calls, 5 a returns", None),
            ("50 a starts, 49 a calls, 20 a returns", stuck),
            ("101 a starts", None),
            ("50 cron starts", None),
            ("50 idle starts", None),
            ("5 a failed", None),
            ("5 a blocked, 4 b timed_out", failing),
            ("5 a failed, 4 a cancelled, 3 cron failed", None),
            ("5 a failed, 4 a failed, 3 b succeeded", None),
            ("102 a failed, 101 a failed", None),
        ] {
            let turns = ledger(story).turns(&running, ago(100), ago(0), LIMIT).unwrap();
            assert_eq!(turns.check.detail, expected, "{story}");
        }
    }

    #[test]
    fn replies_fail_until_a_later_turn_ends_with_no_failure() {
        for (story, expected) in [
            ("5 a succeeded, 5 a refused", None),
            ("6 a refused, 5 a succeeded, 5 a refused", Some(Detail::RepliesFailing)),
            ("6 a refused, 5 a refused, 1 a succeeded", None),
            ("70 a refused, 65 a refused", None),
            ("9 a unsent", None),
            ("10 a unsent", Some(Detail::RepliesStuck)),
        ] {
            let deliveries = ledger(story).deliveries(ago(100), ago(0), LIMIT).unwrap();
            assert_eq!(deliveries.check.detail, expected, "{story}");
        }
    }
}
