//! How long Hermes lets a tool wait for a person.

use std::path::Path;
use std::time::Duration;

use crate::files::ReadError;
use crate::yaml;

/// Hermes records no such wait, so a turn with a tool under way is given the whole of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    /// Any tool may ask for approval.
    pub approval: Duration,
    /// The tool `clarify` asks a question.
    pub clarify: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { approval: Duration::from_secs(60), clarify: Duration::from_hours(1) }
    }
}

impl Timeouts {
    pub(super) fn load(path: &Path) -> Result<Self, ReadError> {
        let (config, defaults) = (yaml::load(path)?.ok(), Self::default());
        let seconds = |keys: &[&str]| {
            let number = config.as_ref()?.get(keys)?.scalar()?.trim().parse().ok()?;
            Duration::try_from_secs_f64(number).ok()
        };
        Ok(Self {
            approval: seconds(&["approvals", "timeout"]).unwrap_or(defaults.approval),
            clarify: seconds(&["agent", "clarify_timeout"]).unwrap_or(defaults.clarify),
        })
    }
}
