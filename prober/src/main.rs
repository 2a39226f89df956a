//! A watchdog for AI agents that restarts what a restart can mend and pages a person for the rest.
//!
//! The modules are layers, and each imports only from those before it: `sys`, `settings`, `store`,
//! `target`, `supervisor`, `team`, `backup`, `kinds`, `notify`, `config`, `engine`, `control`, `chat`,
//! `app`.
//! The decisions are made by the crate `prober-policy`. Begin at `engine::run`, or in docs/architecture.md.

mod app;
mod backup;
mod chat;
mod config;
mod control;
mod engine;
mod gateway;
mod group;
mod kinds;
mod notify;
mod settings;
mod store;
mod supervisor;
mod sys;
mod target;
mod team;

fn main() -> std::process::ExitCode {
    app::main()
}
