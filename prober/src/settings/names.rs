//! The names of targets.

use readiness_api::internal::is_name_char;

/// The name under which the prober reports faults of its own.
pub(crate) const OWN_NAME: &str = "prober";

/// The nearest thing to `text` that a target may be called.
pub(crate) fn name_from(text: &str) -> String {
    let safe = |(at, c)| if is_name_char(c) && (at, c) != (0, '-') { c } else { '_' };
    text.chars().take(40).enumerate().map(safe).collect()
}
