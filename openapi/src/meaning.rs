//! What each fault means: how bad it is, what comes of it, and what a person should do. The prober, the sidecar and
//! the status page all read this. It is for this project's own crates, and any release may change it.

use serde::Serialize;

use crate::vocabulary::vocabulary;

/// What is declared beside each phrase that can name a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Meaning {
    /// It sets the priority of a page, and the colour on the status page.
    pub severity: Severity,
    /// How long it must last before it is paged.
    pub wait: Wait,
    /// What comes of it.
    pub effect: Effect,
    /// What to do, in one line.
    pub advice: &'static str,
    /// The prober's commands that follow the advice. They are offered in chat and on the status page.
    pub commands: &'static [Command],
}

/// The mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It passes by itself, as a step on the way up or down does.
    Passing,
    /// Someone wanted it so. It is told once a day, and leaves the target well.
    Intended,
    /// The check could not be made.
    Unknown,
    /// It can wait for the morning.
    Minor,
    /// Work is not getting done.
    Major,
    /// Nobody is served, or data is lost.
    Grave,
}

/// How long a fault must last before it is paged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// It has happened, and waiting would only let its traces go.
    Now,
    /// As long as the threshold `hung_after`.
    Short,
    /// As long as the threshold `degraded_after`.
    Long,
    /// Another page tells of it.
    Never,
}

/// What comes of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It only repeats how the process is, or what another check says. It is no fault of its own.
    Echoes,
    /// It says why the process is not up, and the page about that outage tells of it.
    Explains,
    /// A person is paged, and reminded.
    Pages,
    /// A person is paged, and not reminded.
    PagesOnce,
    /// As `Pages`, and each time that it comes back is news.
    LosesData,
    /// A start would fail, so nothing is restarted.
    BlocksRestart,
    /// It gets one restart after the threshold `degraded_restart_after`.
    RestartMayHelp,
    /// It gets one restart sooner, but healthy work in flight is given an hour. If it comes back, it is escalated.
    NeedsRestart,
    /// As `NeedsRestart`, and a restart within the process would not do.
    NeedsNewProcess,
    /// It is about something beside the target, so it is paged whatever the target's condition.
    Independent,
    /// As `Independent`, and the prober cannot do part of its job, so the run exits with 3.
    OwnFault,
}

vocabulary! {
    /// A command of the prober, by the words that follow `prober`.
    Command {
        /// Accepts a loss, or wider access.
        Accept = "accept",
        /// Ends the reminders of one fault.
        Ack = "ack",
        /// Allows a replacement.
        Approve = "approve",
        /// Makes a snapshot.
        Backup = "backup",
        /// Halts new work.
        Brake = "brake",
        /// Tests the setup.
        Doctor = "doctor",
        /// Lists the incidents.
        Incidents = "incidents",
        /// Shows the target's log.
        Logs = "logs",
        /// Sends a test page.
        NotifyTest = "notify-test",
        /// Refuses a replacement.
        Reject = "reject",
        /// Refills the budget.
        Reset = "reset",
        /// Restarts the target.
        Restart = "restart",
        /// Brings back the last good config.
        Restore = "restore",
        /// Brings back all that is missing or damaged.
        RestoreAll = "restore --all",
        /// Brings back the database.
        RestoreDatabase = "restore --database",
        /// Ends a pause and a mute.
        Resume = "resume",
        /// Starts the target.
        Start = "start",
        /// Says how things stand.
        Status = "status",
        /// Stops the target.
        Stop = "stop",
        /// Shows what is spent.
        Usage = "usage",
    }
}

/// Declares a vocabulary in which each phrase has its [`Meaning`], written as
/// `Variant = "phrase" => (Severity, Wait, Effect, [Command]) "advice"`.
macro_rules! meanings {
    (
        $(#[doc = $doc:tt])*
        $name:ident {$(
            $(#[doc = $variant_doc:tt])*
            $variant:ident = $text:tt $(| $alias:tt)*
                => ($severity:ident, $wait:ident, $effect:ident, [$($command:ident),*]) $advice:tt,
        )*}
    ) => {
        crate::vocabulary::vocabulary! {
            $(#[doc = $doc])*
            $name { $($(#[doc = $variant_doc])* #[doc = $advice] $variant = $text $(| $alias)*,)* }
        }

        impl $name {
            /// What to do about it, in one line of plain text.
            pub const fn advice(self) -> &'static str {
                self.meaning().advice
            }

            #[doc(hidden)]
            pub const fn meaning(self) -> crate::meaning::Meaning {
                use crate::meaning::{Command, Effect, Meaning, Severity, Wait};
                match self {
                    $(Self::$variant => Meaning {
                        severity: Severity::$severity,
                        wait: Wait::$wait,
                        effect: Effect::$effect,
                        advice: $advice,
                        commands: &[$(Command::$command),*],
                    },)*
                    Self::Unknown => Meaning {
                        severity: Severity::Minor,
                        wait: Wait::Long,
                        effect: Effect::Pages,
                        advice: "This version does not know the cause. Read the sidecar's log.",
                        commands: &[],
                    },
                }
            }
        }
    };
}

pub(crate) use meanings;
