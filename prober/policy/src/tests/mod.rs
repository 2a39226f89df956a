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
mod record;
mod recovery;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use readiness_api::meaning::{Effect, Severity, Wait};
use readiness_api::{CheckName, Detail, GatewayState, Problem, ProcessState, Status};

use super::*;
use crate::judge::tests::checks;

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
                step(state, Event::Observed(&row.facts, &row.controls), &now, thresholds);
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
    facts: Facts,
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
        let process = match name {
            "up" | "draining" => ProcessState::Alive,
            _ => ProcessState::parse(name),
        };
        let mut facts = Facts::new(process, name);
        if name == "draining" {
            let mut reported = Reported::default();
            reported.report.readiness.checks = checks(&serde_json::json!({}));
            (reported.report.status, reported.report.gateway_state) =
                (Status::Ok, GatewayState::Draining);
            facts.seen = Seen::Report(reported.into());
        }
        let capability = |supervised| RestartCapability::Available {
            restart: true,
            stop: true,
            start: true,
            supervised,
        };
        facts.capability = capability(false);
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
            let of = |check, detail| Fault::of(What::Check(check, detail).into(), word.into());
            let at_once = |fault| Fault { wait: Wait::Now, severity: Severity::Major, ..fault };
            let port = Fault {
                effect: Effect::Pages,
                wait: Wait::Long,
                ..Fault::new(Problem::HostCheck, word)
            };
            let turn = at_once(of(CheckName::Turns, Detail::TurnStuck));
            let ago =
                |seconds: u64| now.wall + SignedDuration::from_secs(gap as i64 - seconds as i64);
            let number: u64 = number.parse().unwrap_or(0);
            let span = SignedDuration::from_secs(number as i64);
            match word {
                "x" => probes = number,
                "+" => gap = number,
                _ if word.len() == 1 => facts.instance = Some(word.into()),

                "supervised" => facts.capability = capability(true),
                "unrestartable" => facts.capability = RestartCapability::None("no command".into()),
                "unstoppable" | "start-only" => {
                    let (restart, stop, start, supervised) =
                        (word == "unstoppable", false, true, false);
                    facts.capability =
                        RestartCapability::Available { restart, stop, start, supervised }
                }
                "gone" | "lingering" => facts.gone = Some(word == "gone"),
                "ordered" => {
                    facts.orders.stop =
                        Some(StopOrder { is_under_way: true, ..StopOrder::default() })
                }
                "restoring" => facts.orders.restore = Some(RestoreStage::Exchanging),
                "unproven" => {
                    let (state, past) = (None, Past::SupervisorExited);
                    facts.supervisor = Some(SupervisorView {
                        state,
                        past,
                        is_container: false,
                        is_starting: false,
                        target_gave_up: false,
                    })
                }
                "coming" => facts.other_starter = OtherStarter::Found,
                "idle" => {
                    let mut reported = Reported::default();
                    let process = serde_json::json!({"status": "degraded", "state": "stopped", "detail": Detail::Idle});
                    reported.report.readiness.checks =
                        checks(&serde_json::json!({"process": process}));
                    facts.seen = Seen::Report(reported.into());
                }
                "progress=" => facts.progressing_for = Some(Duration::from_secs(number)),
                "still=" | "suspended=" => {
                    let (lasted, is_suspended) = (Duration::from_secs(number), word != "still=");
                    facts.stillness = Some(Stillness { lasted, is_suspended })
                }
                "kept" => facts.has_unknown_supervisor = true,
                "stop-first" => {
                    let (restart, stop, start, supervised) = (false, true, true, false);
                    facts.capability =
                        RestartCapability::Available { restart, stop, start, supervised }
                }
                "prompted" => facts.is_prompted = true,
                "for=" => facts.faults.iter_mut().for_each(|it| it.since = Some(ago(number))),
                "certain" => facts.other_starter = OtherStarter::None,
                "busy" => facts.busy = true,
                "held" => facts.hold = Some("a person is at work".into()),
                "errors=" => facts.new_errors = number as u32,
                "inherited=" => facts.inherited_restarts = vec![now.wall; number as usize],
                "flag" => facts.announcement = plan(PlannedRestartKind::Flag),
                "marker" => facts.announcement = plan(PlannedRestartKind::Marker),
                "work" => facts.announcement = plan(PlannedRestartKind::Work(hour)),

                "fell=" => facts.witnessed.push(Stretch { from: ago(number), to: None }),
                "rose=" => {
                    facts.witnessed.push(Stretch { from: ago(86_400), to: Some(ago(number)) })
                }
                "beat=" => facts.up_at = Some(ago(number)),

                "port" => facts.faults.push(port),
                "disk" => facts.faults.push(of(CheckName::Disk, Detail::DiskAlmostFull)),
                "full" => facts.faults.push(of(CheckName::Disk, Detail::DiskFull)),
                "platform" => facts.faults.push(of(CheckName::Platforms, Detail::PlatformDown)),
                "turn" => facts.faults.push(turn),
                "provider" => facts.faults.push(Fault { effect: Effect::Pages, ..turn }),
                "config" => facts.faults.push(of(CheckName::Config, Detail::ConfigInvalid)),
                "deleted" => facts.faults.push(of(CheckName::StateDb, Detail::DbDeleted)),
                "trivia" | "payroll" => {
                    facts.faults.push(of(CheckName::Jobs, Detail::JobFailed).about(word))
                }
                "blind" => facts.faults.push(of(CheckName::Jobs, Detail::NotUnderstood)),
                "incomplete" | "none" => {
                    facts.faults.push(Fault::new(Problem::Snapshot, word).about(word))
                }
                "sidecar" => facts.faults.push(at_once(Fault {
                    is_repairable: true,
                    ..Fault::new(Problem::Sidecar, word)
                })),
                "aside" => facts.faults.push(Fault::new(Problem::Dialog, word)),

                "ack" => controls.requests.push(Request::Acknowledge {
                    fault: facts.faults.first().map(|it| it.id.clone()),
                }),
                "restored" => {
                    controls.requests.push(Request::RestoreConcluded { is_restored: true })
                }
                "paused" => controls.paused = Some(hour),
                "muted" => controls.muted = Some(hour),
                "reset" => controls.requests.push(Request::Reset),
                "verify" => controls.requests.push(Request::Verify),
                "mend" => controls.requests.push(Request::RestartFor { fault: port.id }),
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
        Row { facts, controls, outcome, probes, gap: Duration::from_secs(gap) }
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
