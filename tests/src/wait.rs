//! Waiting on conditions.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

/// Long enough for a heavily loaded machine: only a failing test ever waits it out.
pub(crate) static DEADLINE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds =
        env::var("READINESS_WAIT_SECONDS").map(|it| it.parse().expect("a number of seconds"));
    Duration::from_secs(seconds.unwrap_or(180))
});

/// Polls until `condition` holds, and returns how long that took.
///
/// # Panics
/// After three minutes, or `READINESS_WAIT_SECONDS`, with "gave up waiting for `what`".
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) -> Duration {
    let began = Instant::now();
    wait_for_some(what, || condition().then_some(()));
    began.elapsed()
}

/// As [`wait_for`], but polls until there is a value, and returns it.
#[track_caller]
pub fn wait_for_some<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    wait_for_ok(what, || poll().ok_or("it never came"))
}

/// As [`wait_for_some`], but if it gives up it shows the last error.
#[track_caller]
pub fn wait_for_ok<T, E: Display>(what: &str, mut poll: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match poll() {
            Ok(value) => return value,
            Err(error) => {
                assert!(began.elapsed() < *DEADLINE, "gave up waiting for {what}: {error}")
            }
        }
        thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}
