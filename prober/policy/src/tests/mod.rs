//! Scenarios written as tables. Each row is a probe of the target, and all that must come of it:
//!
//! ```text
//! dead a x3 => prepare; restart
//! ```
//!
//! A row has a condition, then any of: a one-letter process name, `xN` to probe N times, `+N` for
//! the seconds before each probe (else 60), and the words of [`Row::parse`]. After `=>` come the
//! actions and notifications of the last probe, each by how it begins. The probes before it must
//! bring none.

mod alerts;
mod budget;
mod certainty;
mod planned;
mod recovery;
mod stored;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::*;

fn play(state: &mut TargetState, thresholds: &Thresholds, table: &str) {
    let wall = Timestamp::from_second(1_800_000_000).unwrap();
    let first = Now { wall, boot: "first".into(), awake_ms: 0, uptime_ms: 0 };
    let mut now = state.last_step.clone().unwrap_or(first);
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (words, expected) = line.split_once("=>").unwrap_or((line, ""));
        let mut row = Row::parse(words, &mut now);
        if let Some(outcome) = row.outcome {
            step(state, Event::ActionEnded(outcome), &now, thresholds);
        }
        for probe in 1..=row.probes {
            now = now.after(row.gap);
            let decision =
                step(state, Event::Observed(&row.observation, &row.controls), &now, thresholds);
            row.controls.requests.clear();
            let actions =
                decision.actions.iter().map(|action| format!("{action:?}").to_lowercase());
            let notifications =
                state.unsent.drain(..).map(|it| format!("{:?} {}", it.kind, it.headline));
            let got: Vec<_> = actions.chain(notifications).collect();
            let wanted: Vec<_> = expected
                .split(';')
                .map(str::trim)
                .filter(|effect| probe == row.probes && !effect.is_empty())
                .collect();
            let same = got.len() == wanted.len()
                && got.iter().zip(&wanted).all(|(got, wanted)| got.starts_with(wanted));
            assert!(same, "probe {probe} of `{line}` brought {got:?}");
            *state = serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap();
        }
    }
}

struct Row {
    observation: Observation,
    controls: Controls,
    /// Fed back before the first probe.
    outcome: Option<Outcome>,
    probes: u64,
    gap: Duration,
}

impl Row {
    fn parse(words: &str, now: &mut Now) -> Row {
        let mut words = words.split_whitespace();
        let name = words.next().unwrap();
        let mut observation = Observation::new(serde_json::from_value(name.into()).unwrap(), name);
        let capability = |supervised| RestartCapability::Available {
            restart: true,
            stop: true,
            start: true,
            supervised,
        };
        observation.capability = capability(false);
        let (mut controls, mut outcome, mut probes, mut gap) = (Controls::default(), None, 1, 60);
        let hour = Duration::from_hours(1);
        for word in words {
            let (word, number) = word.split_at(word.find(char::is_numeric).unwrap_or(word.len()));
            let plan = |kind| {
                Some(PlannedRestart {
                    id: format!("{word}{number}"),
                    kind,
                    reason: word.into(),
                    superseded: false,
                })
            };
            let finding = Finding::new(word, word, "Mend it.");
            let at_once = finding.clone().paged(Priority::High, PendingFor::Zero);
            let number: u64 = number.parse().unwrap_or(0);
            let span = SignedDuration::from_secs(number as i64);
            match word {
                "x" => probes = number,
                "+" => gap = number,
                _ if word.len() == 1 => observation.instance = Some(word.into()),

                "supervised" => observation.capability = capability(true),
                "unrestartable" => {
                    observation.capability = RestartCapability::None("no command".into())
                }
                "unstoppable" | "start-only" => {
                    let (restart, stop, start, supervised) =
                        (word == "unstoppable", false, true, false);
                    observation.capability =
                        RestartCapability::Available { restart, stop, start, supervised }
                }
                "gone" | "lingering" => observation.gone = Some(word == "gone"),
                "ordered" => observation.stop_ordered = true,
                "unproven" => observation.may_be_stopped = true,
                "coming" => observation.is_being_started = true,
                "idle" => observation.is_idle = true,
                "progress=" => observation.progressing_for = Some(Duration::from_secs(number)),
                "certain" => observation.is_certainly_dead = true,
                "busy" => observation.busy = true,
                "held" => observation.hold = Some("a person is at work".into()),
                "errors=" => observation.new_errors = number as u32,
                "inherited=" => observation.inherited_restarts = vec![now.wall; number as usize],
                "flag" => observation.planned_restart = plan(PlannedRestartKind::Flag),
                "marker" => observation.planned_restart = plan(PlannedRestartKind::Marker),
                "work" => observation.planned_restart = plan(PlannedRestartKind::Work(hour)),

                "disk" | "port" => observation.findings.push(finding),
                "platform" => {
                    observation.findings.push(finding.with_effect(FindingEffect::RestartMayHelp))
                }
                "turn" => {
                    observation.findings.push(at_once.with_effect(FindingEffect::NeedsRestart))
                }
                "provider" => observation.findings.push(Finding { key: "turn".into(), ..at_once }),
                "config" => {
                    observation.findings.push(at_once.with_effect(FindingEffect::BlocksRestart))
                }
                "sidecar" => {
                    observation.findings.push(at_once.with_effect(FindingEffect::Repairable))
                }
                "aside" => observation
                    .findings
                    .push(Finding { reminders: crate::Reminders::Never, ..at_once }),

                "paused" => controls.paused = Some(hour),
                "muted" => controls.muted = Some(hour),
                "reset" => controls.requests.push(Request::Reset),
                "verify" => controls.requests.push(Request::Verify),
                "mend" => {
                    controls.requests.push(Request::RestartForFinding { finding: "port".into() })
                }
                "ask" | "force" => {
                    controls.requests.push(Request::Restart { force: word == "force" })
                }

                "done" => outcome = Some(Outcome::Done),
                "failed" => outcome = Some(Outcome::Failed("exit status 1".into())),
                "interrupted" => outcome = Some(Outcome::Interrupted),

                "clock+" => now.wall += span,
                "clock-" => now.wall -= span,
                "suspend=" => {
                    (now.wall, now.uptime_ms) = (now.wall + span, now.uptime_ms + number * 1000)
                }
                "reboot=" => {
                    *now = Now {
                        wall: now.wall + span,
                        boot: now.wall.to_string(),
                        awake_ms: 0,
                        uptime_ms: 0,
                    }
                }
                _ => panic!("`{word}` is no word of the tables"),
            }
        }
        Row { observation, controls, outcome, probes, gap: Duration::from_secs(gap) }
    }
}

/// One test for each table. The thresholds that differ from the defaults go in brackets.
macro_rules! scenarios {
    ($($name:ident $([$($field:ident: $value:expr),*])?: $table:expr;)*) => {$(
        #[test]
        fn $name() {
            let thresholds = super::Thresholds { $($($field: $value,)*)? ..Default::default() };
            super::play(&mut Default::default(), &thresholds, &$table);
        }
    )*};
}
use scenarios;
