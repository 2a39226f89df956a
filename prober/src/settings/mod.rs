//! Reading one TOML table into typed settings: plain values, commands, secrets and thresholds.

#[cfg(test)]
pub(crate) mod asked;
mod commands;
mod fields;
pub(crate) mod kept;
mod names;
mod secret;
mod size;
mod thresholds;
mod values;
pub(crate) use self::commands::{Argv, Commands};
pub(crate) use self::fields::{Fields, nearest};
pub(crate) use self::names::{OWN_NAME, name_from};
pub(crate) use self::secret::Secret;
pub(crate) use self::size::Size;
pub(crate) use self::thresholds::{ResolvedThresholds, ThresholdOverrides, ThresholdSource};
pub(crate) use self::values::{OneOrMore, Setting, absolute, parse_url};
