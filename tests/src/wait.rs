//! Waiting on conditions.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine: only a failing test ever waits it out.
pub(crate) const DEADLINE: Duration = Duration::from_secs(180);

/// Polls until `condition` holds, and returns how long that took.
///
/// # Panics
/// After three minutes, with "gave up waiting for `what`".
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) -> Duration {
    let began = Instant::now();
    wait_for_some(what, || condition().then_some(()));
    began.elapsed()
}

/// As [`wait_for`], but polls until there is a value, and returns it.
#[track_caller]
pub fn wait_for_some<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}
