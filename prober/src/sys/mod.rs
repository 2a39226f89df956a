//! The machine: clocks, users, processes, commands, files and HTTP, and the redaction of their output.

pub(crate) mod account;
pub(crate) mod children;
pub(crate) mod clock;
pub(crate) mod command;
pub(crate) mod console;
pub(crate) mod descriptors;
pub(crate) mod dns;
pub(crate) mod exit;
pub(crate) mod fs;
pub(crate) mod http;
pub(crate) mod open_files;
pub(crate) mod owner;
#[cfg(target_os = "linux")]
mod passage;
pub(crate) mod process_table;
pub(crate) mod processes;
pub(crate) mod redact;
pub(crate) mod release;
pub(crate) mod service;
pub(crate) mod shell;
pub(crate) mod successor;
pub(crate) mod traceback;
pub(crate) mod trampoline;
pub(crate) mod uncancellable;
