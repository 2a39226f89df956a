//! What a gateway that has died left in its logs.

use readiness_probes::log_line::{self, Level};
use readiness_probes::{Home, exit_log};

use super::error_log;
use crate::gateway::LastAlive;
use crate::sys::traceback;
use crate::target::{Dead, Evidence};

/// How the line begins that Hermes logs for a signal that it handles.
const SIGNAL_LINE: &str = "Shutdown context: signal=";
const HANDLED_SIGNALS: [&str; 2] = ["SIGTERM", "SIGINT"];

pub(super) fn read(home: &Home, dead: &Dead, last: Option<LastAlive>) -> Evidence {
    let process = last.as_ref().and_then(|last| last.process).or_else(|| {
        let presence = readiness_probes::presence(home);
        presence.identity.filter(|_| presence.instance.as_ref() == Some(&dead.instance))
    });
    // In a container, each run may have the same pid.
    let run = exit_log::runs(home).into_iter().rfind(|run| {
        process.is_some_and(|process| process.pid == run.pid)
            && last.as_ref().is_none_or(|last| run.began <= last.at)
    });
    let Some(run) = run else { return Evidence { process, ..Evidence::default() } };

    let cursor = last.and_then(|last| last.error_log);
    let logged = cursor.map(|cursor| error_log::read_new(home, cursor).0).unwrap_or_default();
    // A successor takes the lifecycle file over, and then only the log tells of a watchdog.
    let watchdog = run.watchdog.as_deref().or(last_watchdog(&logged).filter(|_| !run.ended));
    let watchdog = watchdog.map(what_it_found);
    // Every process of the home writes to the error log, so the rest only adds to an exit that is recorded.
    let logged = if run.code.is_some() && !run.is_orderly() { logged.as_str() } else { "" };
    let in_log = traceback::final_exception(logged).filter(|_| !dead.has_successor);
    let uncaught = run.exception.as_deref().filter(|name| traceback::is_type_name(name));
    Evidence {
        process,
        signal: first_signal(logged).map(Into::into),
        code: run.code,
        orderly: run.is_orderly(),
        unrecorded: !run.ended && watchdog.is_none(),
        watchdog: watchdog.map(Into::into),
        exception: uncaught.or(in_log).map(Into::into),
        ..Evidence::default()
    }
}

/// The last words of a watchdog that ended its process.
fn last_watchdog(log: &str) -> Option<&str> {
    let mut records = log.lines().filter_map(log_line::parse);
    let last = records.rfind(|it| it.level == Level::Critical && it.logger.contains("watchdog"))?;
    Some(last.message)
}

/// `words` are a watchdog's name, or what it logged.
fn what_it_found(words: &str) -> &'static str {
    let words = words.to_ascii_lowercase();
    let findings = [
        ("startup", "its start was stuck"),
        ("shutdown", "its shutdown was stuck"),
        ("loop", "its event loop was blocked"),
    ];
    let found = findings.into_iter().find(|(word, _)| words.contains(word));
    found.map_or("it was stuck", |(_, finding)| finding)
}

fn first_signal(log: &str) -> Option<&'static str> {
    let mut records = log.lines().filter_map(log_line::parse);
    let context = records.find_map(|record| record.message.strip_prefix(SIGNAL_LINE))?;
    HANDLED_SIGNALS.into_iter().find(|signal| context.starts_with(signal))
}
