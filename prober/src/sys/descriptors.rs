//! The limit on open files. Each target takes a lock and a socket, so the usual 1,024 is too few for
//! a long list. What the prober starts gets the usual limit back: programs that use `select` need it.

/// The soft limit from before it was raised, if it was.
#[cfg(unix)]
static ORDINARY: std::sync::OnceLock<u64> = std::sync::OnceLock::new();

/// Raises the soft limit, if this many targets need it, as far as the hard limit allows.
#[cfg(unix)]
pub(crate) fn make_room_for(targets: usize) {
    use rustix::process::{Resource, getrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = (256 + 6 * targets as u64).min(limit.maximum.unwrap_or(u64::MAX));
    if let Some(soft) = limit.current.filter(|soft| *soft < wanted) {
        ORDINARY.get_or_init(|| soft);
        // If it is refused, the targets that go short say so.
        let _ = set_soft_limit(wanted);
    }
}

#[cfg(not(unix))]
pub(crate) fn make_room_for(_targets: usize) {}

/// The soft limit to give a program, unless it inherits the right one. That is the ordinary limit, or else as much
/// of a higher one that it `wants` as the hard limit allows.
#[cfg(unix)]
pub(super) fn limit_for_program(wants: Option<u64>) -> Option<u64> {
    let own = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let ordinary = ORDINARY.get().copied().or(own.current)?;
    let limit = ordinary.max(wants.unwrap_or(0)).min(own.maximum.unwrap_or(u64::MAX));
    (own.current != Some(limit)).then_some(limit)
}

#[cfg(not(unix))]
pub(super) fn limit_for_program(_wants: Option<u64>) -> Option<u64> {
    None
}

#[cfg(unix)]
pub(super) fn set_soft_limit(soft: u64) -> std::io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(soft), ..getrlimit(Resource::Nofile) })?)
}
