//! What a process and the machine use, from `/proc`.

use std::time::Duration;
use std::{fs, thread};

use readiness_tests::Process;

const TICKS_PER_SECOND: f64 = 100.0;

/// User and system time of all its threads, past and present.
pub(crate) fn cpu_seconds(process: Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap();
    let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

/// A size in `/proc/PID/status`, such as `VmRSS`.
pub(crate) fn megabytes(process: Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kibibytes_as_megabytes(line.split_whitespace().nth(1).unwrap())
}

pub(crate) fn kibibytes_as_megabytes(text: &str) -> f64 {
    text.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Waits until it has used next to no CPU for two seconds, as a sidecar does once it has checked the database.
pub(crate) fn wait_until_quiet(process: Process) {
    readiness_tests::wait_for("a process to fall quiet", || {
        let before = cpu_seconds(process);
        thread::sleep(Duration::from_secs(2));
        cpu_seconds(process) - before < 0.05
    });
}

/// Over the next second.
pub(crate) fn machine_busy_percent() -> f64 {
    let idle_and_all = || {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let ticks: Vec<f64> =
            stat.split_whitespace().skip(1).take(8).map(|it| it.parse().unwrap()).collect();
        (ticks[3] + ticks[4], ticks.iter().sum::<f64>())
    };
    let before = idle_and_all();
    thread::sleep(Duration::from_secs(1));
    let after = idle_and_all();
    100.0 * (1.0 - (after.0 - before.0) / (after.1 - before.1))
}
