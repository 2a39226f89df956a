//! What differs between operating systems: clocks, users, process trees and detached starts.

pub(crate) mod account;
pub(crate) mod census;
pub(crate) mod clock;
pub(crate) mod command;
pub(crate) mod console;
pub(crate) mod descriptors;
pub(crate) mod errand;
pub(crate) mod processes;
pub(crate) mod service;
pub(crate) mod trampoline;
