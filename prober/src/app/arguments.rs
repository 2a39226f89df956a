//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use readiness_probes::duration;
use readiness_probes::generate::Document;

use super::setup::init::InitOptions;
use super::{backups, maintain, restore, team};
use crate::sys::trampoline;

const EXAMPLES: &str = "\
Examples:
  prober                            one check, as from cron; silent when all is well
  prober init --install             write a config, and schedule the prober
  prober status                     what it sees, and what it will do next
  prober --dry-run                  what a check would do
  prober restore --all              bring back what is missing, damaged or wiped
  prober pause 30m                  restart nothing for half an hour
  prober maintain -- hermes update  upgrade it, and check that nothing was lost

Exit codes: 0 well, 1 degraded or not yet confirmed down, 2 down, 3 could not check or bad usage.";

/// A watchdog for AI agents. It restarts what a restart can mend, and pages a person for the rest.
#[derive(Debug, Parser)]
#[command(name = "prober", version, after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub(super) struct Options {
    /// The config file [default: ~/.config/readiness/prober.toml]
    #[arg(long, global = true, env = "PROBER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Only the gateway of this home [default: the config's targets, else HERMES_HOME or ~/.hermes, else OPENCLAW_STATE_DIR or ~/.openclaw]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Where state and logs are kept [default: READINESS_STATE_DIR, else ~/.local/state/readiness]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// The sidecar's address [default: READINESS_LISTEN, else http://127.0.0.1:8641]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// Only this target
    #[arg(long, global = true, value_name = "NAME")]
    pub target: Option<String>,
    /// Print JSON, with times in UTC
    #[arg(long, global = true)]
    pub json: bool,
    /// Say what a check or a restore from snapshots would do, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// Print only what is paged, so that cron sends no mail about a known problem
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Check every target once (the default); recover or page as needed
    Check,
    /// Keep checking until stopped
    #[command(long_flag = "daemon")]
    Daemon {
        /// Exit at once if a daemon that was started this way is at work on this config
        #[arg(long)]
        unless_running: bool,
        /// Only show that this program could be the daemon. A running one asks that of its successor
        #[arg(long, hide = true)]
        trial: bool,
    },
    /// Show each target's condition, restart budget and next step
    #[command(long_flag = "status")]
    Status,
    /// Send the gateway one real turn, which spends tokens; wait for the answer
    Canary,
    /// Show the end of a target's log
    Logs {
        /// How many lines
        #[arg(long, short = 'n', default_value_t = 15)]
        lines: usize,
    },
    /// List incidents with uptime, or show one's timeline
    Incidents(team::Incidents),
    /// Show past usage: calls, tokens and cost, by model and by source
    Usage {
        /// How many days, with today
        #[arg(long, default_value_t = crate::control::DEFAULT_DAYS, value_parser = clap::value_parser!(u8).range(1..=90))]
        days: u8,
    },
    /// Halt new work until `start`; this uses the gateway's own pause, or else a stop
    Brake,
    /// Restart nothing for up to 30 days; pages still go out
    Pause {
        /// Such as 30m
        #[arg(value_parser = duration::parse)]
        duration: Duration,
    },
    /// Send no pages for up to 30 days; restarts go on
    Mute {
        /// Such as 8h
        #[arg(value_parser = duration::parse)]
        duration: Duration,
    },
    /// End the reminders of one fault until it changes
    Ack {
        /// Such as a job's name, a check's, or `outage` [default: the only fault that is open]
        #[arg(value_name = "WORD")]
        words: Vec<String>,
    },
    /// Accept what a gateway has lost, or wider access to it, as meant
    Accept {
        /// Only the differences that have these words [default: all]
        #[arg(value_name = "WORD")]
        words: Vec<String>,
    },
    /// End a pause and a mute
    Resume,
    /// Forget past restarts and the cooldown; this ends a crash loop
    Reset,
    /// Restart now, outside the budget; wait until it is healthy
    Restart {
        /// Even if something is known that would keep it from starting
        #[arg(long)]
        force: bool,
    },
    /// Stop the target and leave it stopped; this goes through its supervisor, if any
    Stop,
    /// Release the brake, and start the target if need be; wait until it is healthy
    Start {
        /// Even if something is known that would keep it from starting
        #[arg(long)]
        force: bool,
    },
    /// Bring back the last good config and .env, or files from the snapshots; what it replaces is kept
    Restore(restore::Restore),
    /// Run an upgrade: a snapshot, the command, a start on the new code, and a comparison
    Maintain(maintain::Maintain),
    /// Announce a planned restart
    #[command(long_flag = "signal-restart")]
    SignalRestart {
        /// For the log
        #[arg(default_value = "scheduled")]
        reason: String,
    },
    /// Withdraw an announced restart
    #[command(long_flag = "clear-restart")]
    ClearRestart,
    /// Make a snapshot of the data and a backup of the settings
    #[command(long_flag = "backup")]
    Backup {
        /// Count it as good even if much has gone, since that was deleted on purpose
        #[arg(long)]
        accept: bool,
    },
    /// List the snapshots and backups
    Backups(backups::Backups),
    /// Send each channel a test page; say how each went
    NotifyTest,
    /// Write a config for what it finds, and schedule the prober
    Init(InitOptions),
    /// Try the whole setup as cron would: config, sidecar, restart path and channels
    Doctor {
        /// In this shell's environment, not cron's bare one
        #[arg(long)]
        here: bool,
    },
    /// Print the man page, or completions for a shell
    #[command(hide = true)]
    Generate { document: Document },
    /// Approve the replacement of a failed target
    Approve {
        /// The incident, such as inc-20260131-001
        id: String,
    },
    /// Refuse a replacement
    Reject {
        /// The incident, such as inc-20260131-001
        id: String,
    },
    /// Check or acknowledge a handoff document
    Handoff {
        #[command(subcommand)]
        command: team::Handoff,
    },
    /// List a team's blockers, or resolve one
    Blockers {
        #[command(subcommand)]
        command: Option<team::Blockers>,
    },
    /// Page if cron has ceased to run the prober
    #[command(hide = true)]
    Lookout,
    #[command(hide = true)]
    Internal(trampoline::Arguments),
}
