use readiness_api::{Check, Detail, History, Platform, PlatformState, ProcessCheck, ProcessState};

use super::track::MAX_CHANGES;
use super::*;

const DAY: i64 = 86_400;
/// A midnight, so that every period starts here.
const START: i64 = 20_000 * DAY;

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

/// One run of a sidecar, with a report each ten seconds.
struct Run {
    past: Past,
    report: Report,
    second: i64,
    elapsed: u64,
}

impl Run {
    fn at(second: i64) -> Self {
        let mut report = Report::default();
        report.readiness.checks.iter_mut().for_each(|(_, check)| *check = Check::ok());
        let mut run = Self { past: Past::default(), report, second, elapsed: 0 };
        run.process(ProcessState::Alive, None);
        run
    }

    fn process(&mut self, state: ProcessState, detail: Option<Detail>) -> &mut Self {
        let mut process = ProcessCheck::from(detail.map_or(Check::ok(), Check::degraded));
        process.state = state;
        self.report.readiness.checks.process = Some(process);
        self
    }

    fn set(&mut self, name: &str, check: Check) -> &mut Self {
        *self.report.readiness.checks.entry(name).unwrap() = check;
        self
    }

    fn lasts(&mut self, seconds: i64) -> &mut Self {
        let end = self.second + seconds;
        while self.second < end {
            self.past.record(&self.report, time(self.second), Duration::from_secs(self.elapsed));
            let step = (end - self.second).min(10);
            self.second += step;
            self.elapsed += step.unsigned_abs();
        }
        self
    }

    fn history(&self, range: usize) -> History {
        self.past.history(Range::ALL[range], time(self.second))
    }

    fn changes(&self, check: &str) -> Vec<(i64, Option<Detail>)> {
        let changes = self.history(3).changes.into_iter().filter(|it| it.check == check);
        changes.map(|it| (it.at.as_second() - START, it.detail)).collect()
    }
}

#[test]
fn a_period_keeps_its_worst_moment_and_a_gap_stays_a_gap() {
    let mut run = Run::at(0);
    run.set("config", Check::degraded(Detail::NotChecked)).lasts(1);
    run.set("config", Check::ok()).lasts(1);
    run.second = 600;
    for (detail, runs, free_bytes) in [
        (Detail::DiskAlmostFull, Some(2), Some(40)),
        (Detail::DiskFull, Some(7), Some(10)),
        (Detail::DiskAlmostFull, None, None),
    ] {
        run.report.readiness.checks.background_queues.active_api_runs = runs;
        run.report.readiness.checks.disk.free_bytes = free_bytes;
        run.set("disk", Check::degraded(detail)).lasts(1);
    }
    run.process(ProcessState::Dead, Some(Detail::Died));
    run.set("platforms", Check::noted(Detail::NotRunning)).lasts(1);
    run.process(ProcessState::Starting, Some(Detail::Starting)).lasts(1);

    let history = run.history(0);
    let [first, last] = &history.periods[..] else { panic!("{history:?}") };
    assert_eq!((first.start, last.start), (time(0), time(600)));
    assert!(first.degraded.is_empty() && first.not_judged.is_empty());
    let worst = [("disk".into(), Detail::DiskFull), ("process".into(), Detail::Died)];
    assert_eq!((&last.degraded, &last.not_judged), (&worst.into(), &vec!["platforms".into()]));
    let levels = (last.active_api_runs, last.disk_free_bytes, last.active_delegations);
    assert_eq!(levels, (Some(7), Some(10), None));
    let gaps: Vec<_> = history.unknown.iter().map(|gap| (gap.from, gap.to)).collect();
    assert_eq!(gaps, [(time(1), time(600))]);
}

#[test]
fn uptime_leaves_out_a_deliberate_stop_and_the_time_that_nobody_watched() {
    let mut run = Run::at(0);
    run.lasts(1000).process(ProcessState::Dead, Some(Detail::Died)).lasts(10);
    run.process(ProcessState::Starting, Some(Detail::Starting)).lasts(4);
    run.process(ProcessState::Stopped, Some(Detail::StoppedOnPurpose)).lasts(100);
    run.process(ProcessState::Starting, Some(Detail::Starting)).lasts(5);
    run.process(ProcessState::Alive, None).lasts(1);
    run.second = 2 * DAY;
    run.lasts(500);
    let uptime = run.history(0).uptime;
    let figures = |range: &str| {
        let it = uptime[range];
        (it.percent, [it.up_seconds, it.down_seconds, it.stopped_seconds, it.unknown_seconds])
    };
    assert_eq!(figures("24h"), (Some(100.0), [500, 0, 0, 86_400 - 500]));
    assert_eq!(figures("7d"), (Some(99.07), [1500, 14, 105, 7 * 86_400 - 1619]));
    assert_eq!(Past::default().history(Range::LONGEST, time(0)).uptime["90d"].percent, None);
}

#[test]
fn a_change_names_the_platforms_and_another_platform_keeps_the_since() {
    let mut run = Run::at(0);
    run.set("platforms", Check::degraded(Detail::PlatformDown));
    for (name, state) in [
        ("telegram", PlatformState::Retrying),
        ("discord", PlatformState::Connected),
        ("slack", PlatformState::Fatal),
    ] {
        let mut platform = Platform::default();
        platform.state = state;
        run.report.platforms.insert(name.into(), platform);
        run.lasts(10);
    }
    let changes = run.history(0).changes.into_iter().filter(|it| it.check == "platforms");
    let changes: Vec<_> = changes.map(|it| (it.until, it.platforms.join(" "))).collect();
    assert_eq!(changes, [(Some(time(20)), "telegram".into()), (None, "slack telegram".into())]);
    run.report.readiness.checks.platforms.as_mut().unwrap().since = Some(time(25));
    run.past.carry_since(&mut run.report);
    assert_eq!(run.report.readiness.checks.platforms.unwrap().since, Some(time(0)));
}

#[test]
fn ninety_days_are_kept_and_older_levels_are_coarser() {
    let mut run = Run::at(0);
    for hour in 0..100 * 24 {
        run.second = hour * 3600;
        run.elapsed = run.second.unsigned_abs();
        run.report.readiness.checks.background_queues.active_api_runs = Some(hour.unsigned_abs());
        let is_broken = hour % (20 * 24) == 100;
        let config = if is_broken { Check::degraded(Detail::ConfigInvalid) } else { Check::ok() };
        run.set("config", config).lasts(2);
    }
    assert!(run.past.levels.len() < 500, "{}", run.past.levels.len());
    let config = run.past.tracks.iter().find(|track| track.name == "config").unwrap();
    assert_eq!((config.changes[0].at, config.changes.len()), (time(101 * 3600), 9));
    let shapes = [1, 2, 3].map(|range| {
        let periods = run.history(range).periods;
        (periods.len(), periods[1].active_api_runs)
    });
    assert_eq!(shapes, [(168, Some(93 * 24 + 1)), (180, Some(70 * 24 + 7)), (180, Some(263))]);
}

#[test]
fn a_check_that_flaps_pushes_out_only_its_own_past() {
    let mut run = Run::at(0);
    run.process(ProcessState::Dead, Some(Detail::Died)).lasts(1);
    run.process(ProcessState::Alive, None);
    for _ in 0..MAX_CHANGES {
        run.set("model", Check::degraded(Detail::NoModel)).lasts(1);
        run.set("model", Check::ok()).lasts(1);
    }
    assert_eq!(run.changes("process"), [(0, Some(Detail::Died)), (1, None)]);
    assert_eq!((run.changes("model").len(), run.history(0).changes_left_out), (500, 3500));
}

#[test]
fn a_clock_that_is_set_back_keeps_the_order_and_every_change() {
    let mut run = Run::at(0);
    run.lasts(5000).set("model", Check::degraded(Detail::NoModel)).lasts(10);
    run.second = 1000;
    run.set("model", Check::ok()).lasts(100);
    assert_eq!(run.changes("model"), [(0, None), (1000, Some(Detail::NoModel)), (1000, None)]);
    assert_eq!(run.history(0).uptime["24h"].up_seconds, 1100);
}

#[cfg(feature = "sidecar")]
mod across_a_restart {
    use super::*;

    fn restart(old: &Run, new: &mut Run) {
        restart_from(old.past.entries().map(|it| serde_json::json!(it).to_string()), old, new);
    }

    fn restart_from(lines: impl Iterator<Item = String>, old: &Run, new: &mut Run) {
        let mut loader = Loader::default();
        loader.was_seen_at(old.past.seen().unwrap());
        lines.for_each(|line| loader.take(serde_json::from_str(&line).ok()));
        new.lasts(1).past.resume(loader.finish());
    }

    /// How the check is said to have been at this second. `None` for unknown.
    fn claim(history: &History, check: &str, second: i64) -> Option<Option<Detail>> {
        let at = time(second);
        let mut changes = history.changes.iter().rev();
        let change = changes.find(|it| it.check == check && it.at <= at)?;
        history.unknown.iter().all(|it| !(it.from..it.to).contains(&at)).then_some(change.detail)
    }

    #[test]
    fn whichever_lines_are_damaged_no_state_is_claimed_that_was_not_so() {
        let mut old = Run::at(0);
        old.past.take_unsaved(true);
        old.lasts(1000).process(ProcessState::Dead, Some(Detail::Died)).lasts(1000);
        old.process(ProcessState::Starting, Some(Detail::Starting)).lasts(10);
        old.process(ProcessState::Alive, None).lasts(990);
        old.set("config", Check::degraded(Detail::ConfigInvalid)).lasts(20);
        old.set("config", Check::ok()).lasts(980);
        old.set("model", Check::degraded(Detail::NoModel)).lasts(1000);
        let Unsaved::Entries(appended, _) = old.past.take_unsaved(false) else { panic!() };
        let truth = old.history(0);
        for entries in [appended, old.past.entries().collect()] {
            let mut most_known = 0;
            for (first, count) in (0..entries.len()).flat_map(|it| [(it, 1), (it, 2), (it, 5)]) {
                let lines = entries.iter().enumerate().map(|(n, entry)| {
                    let is_lost = (first..first + count).contains(&n);
                    if is_lost { "\0".into() } else { serde_json::json!(entry).to_string() }
                });
                let mut new = Run { report: old.report.clone(), ..Run::at(6000) };
                restart_from(lines, &old, &mut new);
                let history = new.history(0);
                for (check, second) in ["process", "config", "model"]
                    .into_iter()
                    .flat_map(|check| (5..4990).step_by(10).map(move |second| (check, second)))
                {
                    let said = claim(&history, check, second);
                    assert!(
                        said.is_none() || said == claim(&truth, check, second),
                        "{check} at {second} s, with {count} lost from line {first}: {said:?}"
                    );
                }
                most_known = most_known.max(history.uptime["24h"].up_seconds);
            }
            assert!(most_known > 3000, "{most_known}");
        }
    }

    /// The lines of a run in which the gateway was dead from second 400 to second 500.
    fn lines_with_a_death() -> (Run, Vec<String>) {
        let mut run = Run::at(0);
        run.lasts(400).process(ProcessState::Dead, Some(Detail::Died)).lasts(100);
        run.process(ProcessState::Alive, None).lasts(1000);
        let lines = run.past.entries().map(|it| serde_json::json!(it).to_string()).collect();
        (run, lines)
    }

    #[test]
    fn lost_lines_are_unknown_even_if_the_time_of_the_latest_report_is_lost_too() {
        let (mut loader, (_, lines)) = (Loader::default(), lines_with_a_death());
        for line in lines {
            let is_lost = [400, 500].iter().any(|it| line.contains(&time(*it).to_string()));
            loader.take(serde_json::from_str(&line).ok().filter(|_| !is_lost));
        }
        let mut new = Run::at(2000);
        new.lasts(1).past.resume(loader.finish());
        assert_eq!(claim(&new.history(0), "process", 450), None);
    }

    #[test]
    fn a_death_under_a_damaged_name_does_not_read_as_up() {
        let ((old, lines), mut new) = (lines_with_a_death(), Run::at(2000));
        let damage = |line: String| match line.contains("dead") {
            true => line.replace("process", "procews"),
            false => line,
        };
        restart_from(lines.into_iter().map(damage), &old, &mut new);
        assert_eq!(claim(&new.history(0), "process", 450), None);
    }

    #[test]
    fn a_fault_that_takes_time_to_notice_again_is_still_one_fault() {
        let (corrupt, invalid) = (Detail::DbCorrupt, Detail::ConfigInvalid);
        let mut old = Run::at(0);
        old.set("state_db", Check::degraded(corrupt)).set("config", Check::degraded(invalid));
        let mut new = Run::at(500);
        restart(old.lasts(100), &mut new);
        new.lasts(9).set("state_db", Check::degraded(corrupt));
        new.set("config", Check::degraded(invalid)).lasts(1);
        assert_eq!(new.changes("state_db"), [(0, Some(corrupt))]);
        assert_eq!(new.changes("config"), [(0, Some(invalid)), (500, None), (510, Some(invalid))]);
    }

    #[test]
    fn a_boot_with_a_wrong_clock_loses_nothing() {
        for wrong in [-START, 5000 * DAY] {
            let mut old = Run::at(0);
            old.lasts(50).set("model", Check::degraded(Detail::NoModel)).lasts(50);
            let mut new = Run::at(wrong);
            restart(&old, &mut new);
            new.lasts(400).second = 1000;
            let changes = new.lasts(400).changes("model");
            assert_eq!(changes[..2], [(0, None), (50, Some(Detail::NoModel))], "{wrong}");
            assert_eq!(changes.len(), 3);
        }
    }
}
