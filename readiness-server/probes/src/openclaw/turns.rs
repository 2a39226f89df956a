//! The check `turns`: the ledger's runs, weighed against what each has left in its agent's database.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Detail, TurnsCheck};

use super::ledger::{Run, WRITTEN_WITHIN};
use super::sessions::Trace;
use crate::probe::work::{WINDOW, count, judge_turns};
use crate::sleep::between;
use crate::sleep::waited;

/// OpenClaw gives a command, an approval or a question half an hour by default.
const LONGEST_TOOL: Duration = Duration::from_hours(1);
/// The time that OpenClaw may need to end a run that has used up its budget.
const ABORT_SLACK: Duration = Duration::from_mins(1);
const MAX_IN_DOUBT: usize = 50;

/// The runs of this agent about which the ledger does not tell all that matters.
pub(super) fn in_doubt(runs: &[Run], agent: &str, now: Timestamp) -> Vec<Run> {
    let own = runs.iter().rev().filter(|run| run.agent == agent);
    let answered = own.clone().find(|run| run.is_answered() && !run.is_background());
    let counts = |run: &Run| {
        between(run.progressed, now) < WINDOW
            || answered.is_none_or(|it| it.progressed < run.progressed)
    };
    let matters = |run: &&Run| {
        run.status.is_none() || (!run.is_answered() && !run.is_background() && counts(run))
    };
    own.filter(matters).take(MAX_IN_DOUBT).cloned().collect()
}

pub(super) struct Turns<'a> {
    /// Oldest first.
    pub(super) runs: Vec<&'a Run>,
    pub(super) traces: BTreeMap<&'a str, &'a Trace>,
    /// When the present gateway started.
    pub(super) since: Timestamp,
    pub(super) now: Timestamp,
    pub(super) unanswered_after: Duration,
    /// How long OpenClaw lets a run last. A reply that streams slowly leaves no trace, so no shorter silence
    /// proves that a turn is lost.
    pub(super) run_budget: Duration,
    /// The sessions that fail by themselves, and so say nothing of the provider.
    pub(super) failing_chats: Vec<&'a str>,
}

struct Waiting<'a> {
    run: &'a Run,
    stall: Duration,
    is_retrying: bool,
}

impl<'a> Turns<'a> {
    /// The check, and what a page says of each agent that is at fault.
    pub(super) fn judge(&self) -> (TurnsCheck, Vec<String>) {
        let (now, limit) = (self.now, self.unanswered_after);
        let (background, waiting): (Vec<_>, Vec<_>) =
            self.under_way().into_iter().partition(|it| it.run.is_background());
        let ended: Vec<_> = self.runs.iter().copied().filter(|run| self.has_outcome(run)).collect();
        let recent = ended.iter().filter(|run| between(run.progressed, now) < WINDOW);
        let last_answer = ended.iter().rfind(|run| run.is_answered()).map(|run| run.progressed);
        let streak = |agent: Option<&str>| -> Vec<&Run> {
            let own = ended.iter().rev().filter(|run| agent.is_none_or(|it| run.agent == it));
            let failed = own.take_while(|run| !run.is_answered());
            failed.filter(|run| !self.failing_chats.contains(&&*run.session)).copied().collect()
        };
        // One agent's answers say nothing of another's model or key.
        let agents: BTreeSet<_> = ended.iter().filter_map(|run| run.agent()).collect();
        let mut streaks: Vec<_> = agents.into_iter().map(|agent| streak(Some(agent))).collect();
        let mut overall = streak(None);
        let longest = streaks.iter().map(Vec::len).fold(overall.len(), usize::max);
        overall.retain(|run| run.agent().is_none());
        streaks.push(overall);
        let stuck = waiting.iter().filter(|it| it.stall >= limit);
        let retrying = waiting.iter().filter(|it| it.is_retrying);
        let allowed = self.run_budget.saturating_add(ABORT_SLACK);
        let is_stored = |run| self.trace(run).is_some_and(|it| it.progressed.is_some());
        let oldest = waiting.iter().filter_map(|it| it.run.began).min();

        let mut turns = TurnsCheck::default();
        turns.waiting = count(waiting.iter());
        turns.stuck = count(stuck.clone());
        turns.retrying = count(retrying.clone());
        turns.past_timeouts =
            count(waiting.iter().filter(|it| it.stall >= allowed && is_stored(it.run)));
        turns.oldest_wait_seconds = Some(oldest.map_or(0, |at| waited(at, now).as_secs()));
        turns.stalled_seconds = waiting.iter().map(|it| it.stall.as_secs()).max().or(Some(0));
        turns.window_seconds = Some(WINDOW.as_secs());
        turns.answered = count(recent.clone().filter(|run| run.is_answered()));
        turns.failed = count(recent.filter(|run| !run.is_answered()));
        turns.failed_in_a_row = Some(longest as u64);
        turns.awaiting_model = count(
            waiting.iter().filter(|it| it.run.tools == 0 && last_answer <= Some(it.run.progressed)),
        );
        turns.background = count(background.iter().filter(|it| it.stall < limit));
        turns.check = judge_turns(&turns);

        let quotes: BTreeSet<_> = match turns.check.detail {
            Some(Detail::TurnsFailing) => streaks.iter().filter_map(|it| self.quote(it)).collect(),
            Some(Detail::ProviderFailing) => {
                retrying.filter_map(|it| self.quote(&[it.run])).collect()
            }
            _ => stuck.filter_map(|it| self.quote(&[it.run])).collect(),
        };
        (turns, quotes.into_iter().collect())
    }

    fn trace(&self, run: &Run) -> Option<&'a Trace> {
        self.traces.get(run.id.as_str()).copied()
    }

    /// When a run with no end in the ledger is known to have been over.
    fn over_at(&self, run: &Run) -> Option<Timestamp> {
        let began = run.began?;
        let ended = self.trace(run).and_then(|it| it.ended).filter(|ended| *ended >= began);
        ended.or((run.progressed < self.since).then_some(self.since))
    }

    /// Whether it is a turn that was answered or has failed. OpenClaw also calls a turn cancelled when the model
    /// has given no text, so that word alone does not excuse it.
    fn has_outcome(&self, run: &Run) -> bool {
        !run.is_background()
            && match run.status.as_deref() {
                None => self.over_at(run).is_some_and(|at| between(at, self.now) >= WRITTEN_WITHIN),
                Some("cancelled") => {
                    run.began.is_some() && !self.trace(run).is_some_and(|it| it.was_aborted)
                }
                Some(_) => true,
            }
    }

    /// The latest run of each session, if it has not ended.
    fn under_way(&self) -> Vec<Waiting<'a>> {
        let mut begun: Vec<_> = self.runs.iter().filter(|run| run.began.is_some()).collect();
        begun.sort_by_key(|run| run.began);
        let latest: BTreeMap<_, _> = begun.into_iter().map(|run| (&run.session, *run)).collect();
        let open =
            latest.into_values().filter(|run| run.status.is_none() && self.over_at(run).is_none());
        let waiting = |run: &'a Run| {
            let trace = self.trace(run);
            let is_retrying = trace.and_then(|it| it.attempt_failed) >= Some(run.progressed);
            // Each new attempt writes to the session, which is no progress.
            let written = trace.and_then(|it| it.progressed).filter(|_| !is_retrying);
            let quiet = waited(run.progressed.max(written.unwrap_or_default()), self.now);
            let excused = if run.tools > 0 { LONGEST_TOOL } else { Duration::ZERO };
            Waiting { run, stall: quiet.saturating_sub(excused), is_retrying }
        };
        open.map(waiting).collect()
    }

    /// Whose these turns are, given newest first, and why they fail. After a refusal OpenClaw stops asking the provider for a
    /// while, so the provider's own words may be those of an earlier turn.
    fn quote(&self, turns: &[&Run]) -> Option<String> {
        let last = turns.first()?;
        let said = |run: &Run| self.trace(run)?.provider_error.clone();
        let ending = || {
            let word = last.status.as_deref().or(self.over_at(last).and(Some("nothing on record")));
            Some(format!("the run ended as {}", word?))
        };
        let own = self.trace(last).and_then(|it| it.error.clone()).or_else(ending);
        let why = match (said(last), turns.iter().find_map(|run| said(run)), own) {
            (None, Some(earlier), Some(own)) => Some(format!("{earlier}, and then: {own}")),
            (said, _, own) => said.or(own),
        };
        let parts = [last.agent().map(|name| format!("agent {name}")), why];
        parts.into_iter().flatten().reduce(|agent, why| format!("{agent}: {why}"))
    }
}
