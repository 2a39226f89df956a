//! Finds conversations that go round in circles. It keeps a few numbers for each, and none of their text.

use std::collections::BTreeMap;

use readiness_api::Detail;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HOUR, MINUTE, digest, name};

const MAX_CONVERSATIONS: usize = 256;
const LONGEST_CYCLE: usize = 4;
/// A loop has at least this many calls, and this many rounds of its cycle.
const MIN_CALLS: u32 = 20;
const MIN_ROUNDS: u32 = 10;
/// Two bots have answered each other this many times in a row.
const MIN_EXCHANGES: u32 = 15;
/// Nobody types or speaks more characters in a second.
const HUMAN_SPEED: i64 = 20;
/// A loop is still told for this long after its last step, so that a prober under cron cannot miss a short one.
const TOLD_FOR: i64 = 10 * MINUTE;

/// One message of a conversation.
pub(crate) enum Step {
    /// From someone in a chat, with its number of characters.
    Question {
        length: i64,
        is_from_bot: bool,
    },
    /// From the gateway or from a program, either of which may well be quick.
    Prompt {
        is_heartbeat: bool,
    },
    /// The tools that the model calls at once, each with its arguments.
    Calls(Vec<(String, Value)>),
    Answer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conversations(BTreeMap<u64, Conversation>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Conversation {
    /// The time of the model's last message, and whether that ended its turn.
    at: i64,
    has_answered: bool,
    /// The time of its last message of any kind.
    active_at: i64,
    is_heartbeat: bool,
    /// The digests of this turn's last calls, newest first.
    calls: Vec<u64>,
    /// For each length of cycle, how many calls in a row were the same as the call that many before them.
    repeats: [u32; LONGEST_CYCLE],
    /// Questions in a row that came from a machine, in answer to an answer.
    exchanges: u32,
    found: Option<Loop>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Loop {
    pub(crate) source: String,
    /// The tool that was called last. `None` for two bots.
    tool: Option<String>,
    cycle: usize,
    steps: u32,
    /// The time of its last step.
    at: i64,
    /// Nothing has broken it off.
    pub(crate) goes_on: bool,
}

impl Conversations {
    /// Takes in a message. Gives `false` for a copy of an earlier one, such as compaction makes.
    pub(crate) fn note(
        &mut self,
        id: u64,
        at: i64,
        step: &Step,
        source: impl FnOnce() -> String,
    ) -> bool {
        let it = self.0.entry(id).or_default();
        it.active_at = it.active_at.max(at);
        let cycle = match step {
            Step::Calls(_) | Step::Answer if at <= it.at => return false,
            Step::Calls(calls) => {
                (it.at, it.has_answered) = (at, false);
                it.note_calls(calls)
            }
            Step::Answer => {
                (it.at, it.has_answered) = (at, true);
                it.end_turn();
                (it.exchanges >= MIN_EXCHANGES).then_some((None, 1, it.exchanges))
            }
            Step::Question { length, is_from_bot } => {
                let is_machine = it.has_answered && is_machine(at - it.at, *length, *is_from_bot);
                it.begin_turn(if is_machine { it.exchanges.saturating_add(1) } else { 0 }, false);
                None
            }
            Step::Prompt { is_heartbeat } => {
                it.begin_turn(0, *is_heartbeat);
                None
            }
        };
        if let Some((tool, cycle, steps)) = cycle {
            it.found =
                Some(Loop { source: name(&source()), tool, cycle, steps, at, goes_on: true });
        }
        true
    }

    pub(crate) fn is_heartbeat(&self, id: u64) -> bool {
        self.0.get(&id).is_some_and(|it| it.is_heartbeat)
    }

    /// Drops the conversations that have gone quiet.
    pub(crate) fn trim(&mut self, now: i64) {
        let mut times: Vec<_> = self.0.values().map(|it| it.active_at).collect();
        times.sort_unstable();
        let oldest =
            times.iter().rev().nth(MAX_CONVERSATIONS).copied().unwrap_or(0).max(now - HOUR);
        // What is dated in the future would hide all later steps.
        self.0.retain(|_, it| (oldest + 1..now + MINUTE).contains(&it.active_at));
    }

    /// The loops of a process that began at `started_at`.
    pub(crate) fn loops(&self, started_at: i64, now: i64) -> impl Iterator<Item = &Loop> {
        self.0
            .values()
            .flat_map(|it| &it.found)
            .filter(move |it| it.at >= started_at.max(now - TOLD_FOR))
    }
}

impl Conversation {
    fn begin_turn(&mut self, exchanges: u32, is_heartbeat: bool) {
        self.end_turn();
        (self.exchanges, self.is_heartbeat, self.has_answered) = (exchanges, is_heartbeat, false);
        self.found.iter_mut().for_each(|it| it.goes_on &= exchanges > 0);
    }

    fn end_turn(&mut self) {
        (self.calls, self.repeats) = Default::default();
        self.break_off_calls();
    }

    fn break_off_calls(&mut self) {
        self.found.iter_mut().for_each(|it| it.goes_on &= it.tool.is_none());
    }

    /// Gives the last tool, the length of the cycle and the number of calls, if they are a loop.
    fn note_calls(&mut self, calls: &[(String, Value)]) -> Option<(Option<String>, usize, u32)> {
        if calls.iter().any(|(tool, arguments)| is_patient(tool, arguments)) {
            self.end_turn();
            return None;
        }
        let texts: Vec<_> =
            calls.iter().map(|(tool, arguments)| format!("{tool} {arguments}")).collect();
        let new = digest(&texts.iter().map(String::as_str).collect::<Vec<_>>());
        for (back, repeats) in self.repeats.iter_mut().enumerate() {
            *repeats =
                if self.calls.get(back) == Some(&new) { repeats.saturating_add(1) } else { 0 };
        }
        self.calls.insert(0, new);
        self.calls.truncate(LONGEST_CYCLE);
        self.break_off_calls();
        let mut runs =
            (1..).zip(self.repeats).map(|(cycle, repeats)| (cycle, repeats.saturating_add(cycle)));
        let (cycle, steps) =
            runs.find(|(cycle, steps)| *steps >= MIN_CALLS.max(MIN_ROUNDS * cycle))?;
        Some((Some(name(&calls.first()?.0)), cycle as usize, steps))
    }
}

/// Whether a question that came `wait` after an answer is a machine's reply to it. A platform dates a message to the
/// second, and one from well before the answer is no reply.
fn is_machine(wait: i64, length: i64, is_from_bot: bool) -> bool {
    let is_too_quick = wait <= 2000 || length.saturating_mul(1000) > HUMAN_SPEED * wait;
    (-2000..2 * MINUTE).contains(&wait) && (is_from_bot || is_too_quick)
}

/// Whether a call is meant to be made again and again: it waits for something, or moves on through a page.
fn is_patient(tool: &str, arguments: &Value) -> bool {
    let has = |text: Option<&str>, words: &[&str]| {
        let mut each = text.unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric());
        each.any(|word| words.iter().any(|it| it.eq_ignore_ascii_case(word)))
    };
    let verbs = ["poll", "wait", "sleep", "yield", "scroll", "press"];
    let mut actions =
        [&arguments["action"], &arguments["kind"], &arguments["request"]["kind"]].into_iter();
    let mut scripts = [&arguments["command"], &arguments["code"]].into_iter();
    has(Some(tool), &verbs)
        || tool.ends_with("_get_result")
        || tool.starts_with("process") && has(arguments["action"].as_str(), &["log", "list"])
        || actions.any(|it| has(it.as_str(), &verbs))
        || scripts.any(|it| has(it.as_str(), &["sleep", "wait"]))
}

impl Loop {
    pub(crate) fn detail(&self) -> Detail {
        if self.tool.is_some() { Detail::ToolLoop } else { Detail::BotLoop }
    }
}

impl std::fmt::Display for Loop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { source, steps, cycle, .. } = self;
        match &self.tool {
            Some(tool) if *cycle == 1 => {
                write!(f, "{source} made the same call of {tool} {steps} times")
            }
            Some(tool) => {
                write!(f, "{source} made {steps} calls in a cycle of {cycle}, with {tool}")
            }
            None => write!(f, "{source} answered a machine {steps} times in a row"),
        }?;
        f.write_str(if self.goes_on { "" } else { ", and has stopped" })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn call(tool: &str, arguments: Value) -> Step {
        Step::Calls(vec![(tool.into(), arguments)])
    }

    /// What is told after 60 steps that are `seconds` apart.
    fn told(seconds: i64, step: impl Fn(i64) -> Step) -> String {
        let mut all = Conversations::default();
        (0..60).for_each(|n| _ = all.note(1, (n + 1) * seconds * 1000, &step(n), || "it".into()));
        all.loops(0, 60 * seconds * 1000).map(Loop::to_string).collect()
    }

    #[test]
    fn only_calls_that_repeat_within_a_turn_and_wait_for_nothing_are_a_loop() {
        let run = |command: String| call("exec", json!({"command": command}));
        assert_eq!(told(1, |_| run("ls".into())), "it made the same call of exec 60 times");
        assert_eq!(
            told(1, |n| run(format!("ls {}", n % 3))),
            "it made 60 calls in a cycle of 3, with exec"
        );
        let ended = told(1, |n| if n < 20 { run("ls".into()) } else { run(n.to_string()) });
        assert_eq!(ended, "it made the same call of exec 20 times, and has stopped");

        assert_eq!(told(1, |n| run(format!("ls {}", n / 19))), "");
        assert_eq!(
            told(1, |n| run(if n % 2 == 0 { "make test".into() } else { format!("edit {n}") })),
            ""
        );
        assert_eq!(told(1, |n| run(["sleep 30", "gh run view"][n as usize % 2].into())), "");
        assert_eq!(told(1, |_| call("process", json!({"action": "poll", "id": 1}))), "");
        assert_eq!(told(1, |_| call("browser_scroll", json!({"direction": "down"}))), "");
        let heartbeat =
            |n| if n % 2 == 0 { Step::Prompt { is_heartbeat: true } } else { run("ls".into()) };
        assert_eq!(told(1, heartbeat), "");
    }

    #[test]
    fn only_replies_that_no_person_could_make_are_another_bots() {
        for (seconds, length, is_from_bot, is_loop) in [
            (1, 5, false, true),
            (15, 600, false, true),
            (60, 5, true, true),
            (4, 5, false, false),
            (15, 200, false, false),
            (300, 9000, true, false),
        ] {
            let step =
                |n| if n % 2 == 0 { Step::Question { length, is_from_bot } } else { Step::Answer };
            let expected = if is_loop { "it answered a machine 29 times in a row" } else { "" };
            assert_eq!(told(seconds, step), expected, "{seconds} {length}");
        }
    }
}
