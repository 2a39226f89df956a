//! Each record that the checks of the process read is renamed, reworded or taken away, under one real gateway.
//! A gateway that works must not be restarted for that, and one that fails must not be reported well.

use std::fs;
use std::time::Duration;

use readiness_api::Detail::{self, *};
use readiness_api::Report;
use readiness_tests::real::{Blocked, Blocker, Telegram, with_hermes};
use readiness_tests::{Home, Signal, wait_for, wait_for_ok};
use serde_json::{Value, json};

use self::Change::{Key, Remove, Set, Write};
use crate::prober::{Printed, check, configure};
use crate::probes::{faults, look_with, options};

const STATE: &str = "gateway_state.json";
const BEAT: &str = "state/gateway.heartbeat";
const TICK: &str = "state/gateway.loop-tick.PID.sock";
const CONTROL: &str = "gateway.sock";
const LIFECYCLE: &str = "state/gateway.lifecycle.json";
const EXIT_LOG: &str = "logs/gateway-exit-diag.log";

#[derive(Clone, Copy, Debug)]
enum Change {
    Remove(&'static str),
    Write(&'static str, &'static str),
    /// Renames the key at this pointer.
    Key(&'static str, &'static str),
    /// Puts this JSON at this pointer.
    Set(&'static str, &'static str, &'static str),
}

const OLD_BEAT: [Change; 2] =
    [Set(BEAT, "/updated_at", r#""2020-01-01T00:00:00Z""#), Key(BEAT, "/monotonic")];

type Faults = &'static [(&'static str, Detail)];

/// The changes, and the faults that they must give while the gateway works.
const TABLE: &[(&[Change], Faults)] = &[
    (&[], &[]),
    (&[Remove("gateway.pid")], &[]),
    (&[Key("gateway.pid", "/pid")], &[]),
    (&[Key("gateway.pid", "/start_time")], &[]),
    (&[Remove("gateway.lock")], &[]),
    (&[Write("gateway.lock", "held")], &[]),
    (&[Remove("gateway.pid"), Remove("gateway.lock")], &[]),
    (&[Remove(STATE)], &[("gateway", StateUnknown)]),
    (&[Write(STATE, "state: running")], &[("gateway", StateUnknown)]),
    (&[Key(STATE, "/pid")], &[]),
    (&[Set(STATE, "/start_time", "1")], &[("gateway", StateUnknown)]),
    (&[Key(STATE, "/code_version")], &[]),
    (&[Key(STATE, "/gateway_state")], &[("gateway", NotUnderstood)]),
    (&[Set(STATE, "/gateway_state", r#""serving""#)], &[("gateway", NotUnderstood)]),
    (&[Key(STATE, "/platforms")], &[("platforms", NotUnderstood)]),
    (&[Set(STATE, "/platforms", r#"["telegram"]"#)], &[("platforms", NotUnderstood)]),
    (&[Set(STATE, "/platforms/telegram", "true")], &[("platforms", NotUnderstood)]),
    (&[Key(STATE, "/platforms/telegram/state")], &[("platforms", NotUnderstood)]),
    (&[Set(STATE, "/platforms/telegram/state", r#""offline""#)], &[("platforms", NotUnderstood)]),
    (
        &[
            Set(STATE, "/platforms/telegram/state", r#""fatal""#),
            Set(STATE, "/platforms/telegram/writer_start_time", "1"),
        ],
        &[("platforms", NoPlatformConnected)],
    ),
    (&[Key(STATE, "/session_store")], &[("session_store", NotUnderstood)]),
    (&[Key(STATE, "/session_store/status")], &[("session_store", NotUnderstood)]),
    (&[Set(STATE, "/session_store/status", r#""broken""#)], &[("session_store", NotUnderstood)]),
    (&[Remove(BEAT)], &[]),
    (&[Write(BEAT, "beat")], &[]),
    (&OLD_BEAT, &[]),
    (&[Remove(TICK), OLD_BEAT[0], OLD_BEAT[1]], &[]),
    (&[Remove(CONTROL), OLD_BEAT[0], OLD_BEAT[1]], &[]),
    (&[Remove(TICK), Remove(CONTROL)], &[]),
    (&[Remove(TICK), Remove(CONTROL), OLD_BEAT[0], OLD_BEAT[1]], &[("gateway", NotUnderstood)]),
    (&[Remove(LIFECYCLE)], &[]),
    (&[Set(LIFECYCLE, "/phase", r#""exited""#)], &[]),
    (&[Remove(EXIT_LOG)], &[]),
    (&[Write(EXIT_LOG, "started")], &[]),
    (&[Remove("config.yaml")], &[("model", NoModel)]),
    (&[Write("config.yaml", "llm: {default: m}")], &[("model", NoModel)]),
    (
        &[Write("config.yaml", "model: a\nmodel: b")],
        &[("config", ConfigInvalid), ("model", ModelUnknown)],
    ),
];

/// Makes the changes, calls `body`, and puts the very same files back.
fn with_changes<T>(home: &Home, pid: u32, changes: &[Change], body: impl FnOnce() -> T) -> T {
    let mut moved = Vec::new();
    for &change in changes {
        let (Remove(file) | Write(file, _) | Key(file, _) | Set(file, ..)) = change;
        let file = file.replace("PID", &pid.to_string());
        let (mut json, aside) = (home.json(&file), home.join(&format!("aside-{}", moved.len())));
        fs::rename(home.join(&file), &aside).unwrap();
        match change {
            Remove(_) => {}
            Write(_, text) => home.write(&file, text),
            Key(_, pointer) => {
                let (parent, key) = pointer.rsplit_once('/').unwrap();
                let parent = json.pointer_mut(parent).unwrap().as_object_mut().unwrap();
                let value = parent.remove(key).unwrap();
                parent.insert(format!("new_{key}"), value);
            }
            Set(_, pointer, text) => {
                *json.pointer_mut(pointer).unwrap() = serde_json::from_str::<Value>(text).unwrap();
            }
        }
        if matches!(change, Key(..) | Set(..)) {
            home.write(&file, json.to_string());
        }
        moved.push((aside, home.join(&file)));
    }
    let result = body();
    moved.iter().rev().for_each(|(aside, place)| fs::rename(aside, place).unwrap());
    result
}

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn no_change_to_a_record_restarts_a_working_gateway_or_hides_a_failing_one() {
    with_hermes(|lab| {
        let home = lab.home();
        let _chat = Telegram::start(home);
        let blocker = Blocker::install(home);
        home.append("config.yaml", "gateway: {loop_watchdog: false}\n");
        let gateway = home.start_gateway().process();
        wait_for("a heartbeat", || home.join(BEAT).exists());
        let eager = "missed_checks_before_action = 1\nhung_after_seconds = 0\n\
                     restart_grace_period_seconds = 0.001\ndegraded_restart_after_seconds = 0.001";
        let commands =
            "restart_command = ['touch', 'restarted']\nstart_command = ['touch', 'restarted']";
        configure(lab, eager, &format!("[[target]]\ntimeout = 60\nbackup_every = 0\n{commands}"));

        for (changes, expected) in TABLE {
            // The gateway may write a file anew at any moment, and then the row is tried again.
            wait_for_ok(&format!("{expected:?} after {changes:?}"), || {
                with_changes(home, gateway.pid, changes, || {
                    (0..2).for_each(|_| drop(lab.prober(&[]).run()));
                    assert!(!lab.path("restarted").exists() && gateway.is_alive(), "{changes:?}");
                    let report = look_with(home, &options());
                    let is_blind = report.has(NotUnderstood);
                    assert!(!is_blind || report.is_ready(), "{changes:?}");
                    let found = faults(&report);
                    if found == *expected { Ok(()) } else { Err(format!("{found:?}")) }
                })
            });
        }

        // The heartbeat's limit stands for the 90 s that it would take to pass.
        let mut hasty = options();
        hasty.api_timeout = Duration::from_millis(100);
        hasty.heartbeat_stale_after = Duration::ZERO;
        let each_report = |is_right: fn(&Report) -> bool| {
            for (changes, _) in TABLE {
                let report = with_changes(home, gateway.pid, changes, || look_with(home, &hasty));
                assert!(is_right(&report), "{changes:?} gave {:?}", faults(&report));
            }
        };
        blocker.block(Blocked::Asleep);
        each_report(|it| {
            it.has(LoopBlocked) || it.readiness.checks.gateway.check.detail == Some(NotUnderstood)
        });
        gateway.kill();
        each_report(|it| !it.is_live());

        // A person's stop, in a word that is not known, is not undone.
        blocker.unblock();
        home.start_gateway().end_with(Signal::INT);
        let mut state = home.state();
        state["gateway_state"] = json!("halted");
        home.write(STATE, state.to_string());
        with_changes(home, gateway.pid, &[Remove("logs/gateway.log")], || {
            check(lab, 3).says("out of sight (records not understood)");
        });
        // Its log still shows that stop.
        check(lab, 0).says("stopped on purpose");
        assert!(!lab.path("restarted").exists());
    });
}
