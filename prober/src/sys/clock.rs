//! The one place where the prober reads the time that it decides by.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use prober_policy::Now;

static BOOT: LazyLock<String> = LazyLock::new(boot_id);

pub(crate) fn now() -> Now {
    let (awake_ms, uptime_ms) = since_boot_ms();
    Now { wall: Timestamp::now(), boot: BOOT.clone(), awake_ms, uptime_ms }
}

/// A time for a person at this machine's terminal: `Fri 2026-01-02 03:12:07 CET`.
pub(crate) fn local(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string()
}

#[cfg(target_os = "linux")]
fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The system's own name for this boot. Its time of boot would move with each step of the clock, and an
/// ordinary user may not ask when the first process started.
#[cfg(not(target_os = "linux"))]
fn boot_id() -> String {
    const KEY: &str = r"HKLM\SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters";
    let (program, arguments) = if cfg!(windows) {
        ("reg.exe", &["query", KEY, "/v", "BootId"][..])
    } else {
        ("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"][..])
    };
    let output = std::process::Command::new(program).args(arguments).output();
    let printed = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&printed).split_whitespace().last().unwrap_or_default().to_owned()
}

/// The time since boot, without and with the time spent suspended.
#[cfg(unix)]
fn since_boot_ms() -> (u64, u64) {
    use nix::libc;
    #[cfg(target_vendor = "apple")]
    let (awake, whole) = (libc::CLOCK_UPTIME_RAW, libc::CLOCK_MONOTONIC_RAW);
    #[cfg(not(target_vendor = "apple"))]
    let (awake, whole) = (libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME);
    let read = |clock| {
        let time = nix::time::ClockId::from_raw(clock).now();
        time.map_or(0, |time| std::time::Duration::from(time).as_millis() as u64)
    };
    (read(awake), read(whole))
}

#[cfg(windows)]
fn since_boot_ms() -> (u64, u64) {
    const TICKS_IN_MS: u64 = 10_000;
    let whole = winsafe::GetTickCount64();
    (winsafe::QueryUnbiasedInterruptTime().map_or(whole, |ticks| ticks / TICKS_IN_MS), whole)
}

/// Measures what some work costs, in a process that does nothing else.
pub(crate) struct Stopwatch(std::time::Instant);

impl Stopwatch {
    pub(crate) fn start() -> Stopwatch {
        Stopwatch(std::time::Instant::now())
    }

    /// Where the system does not say, it is the time that has passed.
    pub(crate) fn processor_time(&self) -> std::time::Duration {
        #[cfg(unix)]
        if let Ok(time) =
            rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into()
        {
            return time;
        }
        self.0.elapsed()
    }
}
