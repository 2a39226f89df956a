//! A gateway that speaks for itself, in place of being probed.

pub(crate) mod account;
mod handle;

pub use account::Subsystem;
pub use handle::{Handle, Run, RunState};
