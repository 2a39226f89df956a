//! The daemon's move to a new program, and why it has not moved.

use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use readiness_probes::program::{Installed, Successor};
use tracing::{info, warn};

use super::console::one_line;

static OBSTACLE: Mutex<Option<String>> = Mutex::new(None);

/// Why the program that is installed cannot take over from this one.
pub(crate) fn obstacle() -> Option<String> {
    OBSTACLE.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

fn note(installed: Installed) {
    let now =
        if let Installed::Unfit(cause) = installed { Some(one_line(&cause, 400)) } else { None };
    if let Some(cause) = now.as_ref().filter(|_| now != obstacle()) {
        warn!("the daemon goes on with its old program, since {cause}");
    }
    *OBSTACLE.lock().unwrap_or_else(PoisonError::into_inner) = now;
}

/// Resolves when a new program has passed its trial.
pub(crate) async fn ready(successor: &mut Successor) {
    loop {
        match successor.next().await {
            Installed::Ready => return,
            other => note(other),
        }
    }
}

/// Returns only if it fails.
pub(crate) fn take_over(successor: &Successor) {
    info!("the daemon is moving to the new program");
    // The new program takes the limit that it finds for the ordinary one.
    #[cfg(unix)]
    let _ = super::descriptors::limit_for_program(None).map(super::descriptors::set_soft_limit);
    note(successor.take_over(Stdio::inherit()));
}
