//! The gateway's starts, and which of them followed a planned end.
//!
//! Hermes's markers last seconds, so a run from cron seldom sees one. Its exit log says afterwards how
//! each process ended.

use std::cell::LazyCell;

use jiff::{SignedDuration, Timestamp};
use readiness_probes::{Home, exit_log};

/// A start is noted in both files within this time.
const SAME_START: SignedDuration = SignedDuration::from_secs(10);
/// Hermes may sleep for up to five minutes as it starts.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(6);
/// The gateway's log is read for no older start, which a run has long since counted.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// `pid` is the last recorded process. The list is empty if that one is missing from the gateway's record,
/// which older versions do not keep and a setting turns off.
pub(super) fn read(home: &Home, pid: Option<u32>) -> Vec<(Timestamp, bool)> {
    let (runs, starts) = (exit_log::runs(home), readiness_probes::starts(home));
    let latest = runs.iter().rfind(|run| Some(run.pid) == pid);
    if latest
        .zip(starts.last())
        .is_some_and(|(run, at)| run.began.duration_since(*at) > STALE_AFTER)
    {
        return Vec::new();
    }
    let planned_ends = LazyCell::new(|| exit_log::planned_ends(home));
    let is_planned = |at: Timestamp| {
        let own = runs
            .iter()
            .rposition(|run| run.began <= at && at.duration_since(run.began) < SAME_START);
        let Some(before) = own.and_then(|own| runs[..own].last()) else { return false };
        // A takeover is logged just after the start that asks for it.
        let is_its_end = |end: &Timestamp| {
            end.duration_since(before.began) > SAME_START && end.duration_since(at) <= SAME_START
        };
        let is_recent = Timestamp::now().duration_since(at) < RECENT;
        before.is_orderly() || is_recent && planned_ends.iter().any(is_its_end)
    };
    starts.into_iter().map(|at| (at, is_planned(at))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_planned_if_the_process_before_it_was_killed_while_it_obeyed_a_request() {
        let folder = tempfile::tempdir().unwrap();
        let (home, now) = (Home::new(folder.path()), Timestamp::now().as_second());
        let ago = |seconds: i64| Timestamp::from_second(now - seconds).unwrap();
        let write = |file, lines: &[String]| {
            std::fs::write(home.join(file), lines.join("\n") + "\n").unwrap()
        };
        let starts = [500, 400, 300, 200, 100];
        std::fs::create_dir(home.join("logs")).unwrap();
        write("gateway-starts.log", &starts.map(|it| ago(it).as_second().to_string()));
        let entry = |it| serde_json::json!({"ts": ago(it), "tag": "gateway.start", "pid": it});
        write(exit_log::EXIT_LOG, &starts.map(|it| entry(it).to_string()));
        let signals = [
            (399, "as a planned --replace takeover"),
            (220, "as a planned gateway stop"),
            (110, "— initiating shutdown"),
            (0, ""),
        ];
        let line = |(at, how)| {
            format!("{},000 INFO gateway.run: Received SIGTERM {how}", ago(at).strftime("%F %T"))
        };
        write("logs/gateway.log", &signals.map(line));

        let planned: Vec<_> = read(&home, Some(100)).into_iter().map(|it| it.1).collect();
        assert_eq!(planned, [false, true, false, true, false]);
    }

    #[test]
    fn a_start_is_planned_if_the_process_before_it_ended_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path());
        let line = |second: i64, tag: &str, pid: u32, code: Option<u32>| {
            format!(
                "{}\n",
                serde_json::json!({"ts": Timestamp::from_second(second).unwrap(), "tag": tag, "pid": pid, "code": code})
            )
        };
        let log = [
            line(100, "gateway.start", 1, None),
            // A takeover: the old one ends after the new one began.
            line(200, "gateway.start", 2, None),
            line(203, "gateway.exit_clean", 1, None),
            // 2 was killed, and left no word.
            line(300, "gateway.start", 3, None),
            line(350, "asyncio.run.SystemExit", 3, Some(75)),
            "torn {\n".into(),
            line(400, "gateway.start", 4, None),
            line(450, "asyncio.run.SystemExit", 4, Some(1)),
            line(500, "gateway.start", 5, None),
        ];
        std::fs::create_dir(home.join("logs")).unwrap();
        std::fs::write(home.join(exit_log::EXIT_LOG), log.concat()).unwrap();
        std::fs::write(
            home.join("gateway-starts.log"),
            "100.1\n200.1\n300.1\n400.1\n500.1\n900.1\n",
        )
        .unwrap();
        let planned: Vec<_> =
            read(&home, Some(5)).into_iter().map(|(_, planned)| planned).collect();
        assert_eq!(planned, [false, true, false, true, false, false]);

        std::fs::write(home.join("gateway-starts.log"), "100.1\n").unwrap();
        assert_eq!(read(&home, Some(5)), []);
    }
}
