//! Hermes's exit log, which says when each process began, and how it ended if it had a say in that. Later
//! versions add a lifecycle file about the last process, which alone tells of an exit that a watchdog forced.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::layout;
use crate::cached::Cached;
use crate::log_line::{LogLine, Tail};
use crate::process::Identity;
use crate::sleep::between;
use crate::{Home, clock, files};

/// Its path in the home.
pub const EXIT_LOG: &str = "logs/gateway-exit-diag.log";
const LIFECYCLE: &str = "state/gateway.lifecycle.json";
const EXIT_LOG_BYTES: u64 = 64 * 1024;
/// The exit code with which a gateway asks to be started again.
const RESTART_CODE: i32 = 75;
/// A gateway whose heartbeat has gone on for longer than this did not stop after all.
const BEATS_AFTER_A_STOP: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
struct Entry {
    ts: Timestamp,
    tag: String,
    pid: u32,
    #[serde(default)]
    code: Value,
    #[serde(default)]
    exc_type: Value,
}

#[derive(Deserialize)]
struct Lifecycle {
    phase: String,
    pid: u32,
    /// When the process took the file over, which is some time after it began.
    start_time: f64,
    exit_code: Option<i32>,
    exit_reason: Option<String>,
}

/// One process.
#[derive(Default)]
pub struct Run {
    /// When it began.
    pub began: Timestamp,
    /// Its id.
    pub pid: u32,
    /// It wrote something on its way out.
    pub ended: bool,
    /// The exit code that it chose.
    pub code: Option<i32>,
    /// The type of an exception that nothing caught.
    pub exception: Option<String>,
    /// The name of the watchdog of its own that ended it.
    pub watchdog: Option<String>,
}

impl Run {
    /// Whether it was asked to stop or to restart.
    pub fn is_orderly(&self) -> bool {
        matches!(self.code, Some(0 | RESTART_CODE)) && self.watchdog.is_none()
    }

    /// Whether it chose the exit code 1. Hermes does that after a signal that nobody announced, so that a supervisor
    /// starts it again.
    pub fn ended_unannounced(&self) -> bool {
        self.code == Some(1) && self.exception.is_none() && self.watchdog.is_none()
    }
}

/// The latest runs, oldest first.
pub fn runs(home: &Home) -> Vec<Run> {
    let log = files::tail(&home.join(EXIT_LOG), EXIT_LOG_BYTES, usize::MAX).unwrap_or_default();
    let mut runs = Vec::new();
    for entry in log.lines().filter_map(|line| serde_json::from_str::<Entry>(line).ok()) {
        let Entry { ts, tag, pid, code, exc_type } = entry;
        if tag == "gateway.start" {
            runs.push(Run { began: ts, pid, ..Run::default() });
        } else if tag == "gateway.previous_unclean_exit" {
            // A process that is starting logs this about the one before it.
        } else if let Some(run) = runs.iter_mut().rfind(|run| run.pid == pid) {
            run.ended = true;
            run.exception = exc_type.as_str().map(Into::into).or(run.exception.take());
            run.code = run.code.or(match tag.as_str() {
                "gateway.exit_clean" => Some(0),
                "gateway.exit_nonzero" => Some(1),
                _ => code.as_i64().and_then(|code| code.try_into().ok()),
            });
        }
    }
    add_lifecycle(home, &mut runs);
    runs
}

fn add_lifecycle(home: &Home, runs: &mut Vec<Run>) -> Option<()> {
    let text = files::read_text(&home.join(LIFECYCLE), EXIT_LOG_BYTES).ok()?;
    let Lifecycle { phase, pid, start_time, exit_code, exit_reason } =
        serde_json::from_str(&text).ok()?;
    let began = clock::from_epoch(start_time)?;
    let place = runs.iter().rposition(|run| run.began <= began);
    // In a container, each run may have the same pid.
    let own = runs.iter().rposition(|run| run.pid == pid && run.began <= began);
    let own = own.unwrap_or_else(|| {
        let next = place.map_or(0, |place| place + 1);
        runs.insert(next, Run { began, pid, ..Run::default() });
        next
    });
    let run = runs.get_mut(own)?;
    if phase != "running" {
        run.ended = true;
        run.code = run.code.or(exit_code);
        run.watchdog = exit_reason.filter(|reason| reason.contains("watchdog"));
    }
    Some(())
}

/// The run of this process, if it has recorded its start.
pub fn run_of(home: &Home, process: Option<Identity>) -> Option<Run> {
    let pid = process?.pid;
    runs(home).into_iter().rfind(|run| run.pid == pid)
}

/// When a gateway has lately begun to obey a stop or a takeover. The command that asks for either kills a gateway that
/// takes long to finish its work, and the exit log then shows a crash.
pub fn planned_ends(home: &Home) -> Vec<Timestamp> {
    let log = Tail::read(&home.join(layout::GATEWAY_LOG), |line| planned_end(line).map(drop));
    log.into_iter().flat_map(|it| it.entries).map(|(at, ())| at).collect()
}

/// What a signal was announced as.
fn planned_end<'a>(line: &'a LogLine<'_>) -> Option<&'a str> {
    let signal = line.message.strip_prefix("Received ").filter(|_| line.is_from("gateway.run"))?;
    Some(signal.split_once(" as a planned ")?.1)
}

/// The lines of `gateway.log` in which a gateway says that it obeys a person's stop. Its state file may never say so:
/// a start that is still finishing can write over `stopped`, and a shutdown that hangs is cut short by its watchdog or
/// by that person.
pub(crate) struct AcceptedStops(Cached<Tail<()>>);

impl AcceptedStops {
    pub(crate) fn new(home: &Home) -> Self {
        Self(Cached::new(home.join(layout::GATEWAY_LOG), |path| {
            Tail::read(path, |line: &LogLine<'_>| {
                planned_end(line).filter(|it| it.starts_with("gateway stop")).map(drop)
            })
        }))
    }

    pub(crate) fn has_one_of(&mut self, run: &Run, home: &Home) -> bool {
        let last_beat = home.join(layout::HEARTBEAT).metadata().map(|it| clock::modified(&it));
        self.0.get().is_ok_and(|log| {
            log.since(run.began).last().is_some_and(|(stop, ())| {
                !last_beat.is_ok_and(|beat| between(*stop, beat) > BEATS_AFTER_A_STOP)
            })
        })
    }
}
