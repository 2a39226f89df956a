//! Why a check is as it is, and what to do about it.

use crate::vocabulary::vocabulary;

/// Keeps each phrase beside its advice, which is also the variant's documentation.
macro_rules! details {
    ($($variant:ident = $text:tt $(| $alias:tt)* => $advice:tt,)*) => {
        vocabulary! {
            /// Why a check is as it is. A fixed phrase: it never holds text from the gateway.
            Detail { $(#[doc = $advice] $variant = $text $(| $alias)*,)* }
        }

        impl Detail {
            /// What to do about it, in one line of plain text.
            pub const fn advice(self) -> &'static str {
                match self {
                    $(Self::$variant => $advice,)*
                    Self::Unknown => "This version does not know the cause. Read the sidecar's log.",
                }
            }
        }
    };
}

details! {
    // Any check: the fault is in the looking.
    NotChecked = "not checked yet" => "Wait a few seconds for the first result.",
    ProbeStuck = "probe timed out" => "Look for a stalled disk or network mount under the gateway's home.",
    ProbeFailed = "probe failed" => "Read the sidecar's log for the cause, and report it as a bug.",
    ReportStale = "report stale" => "The sidecar has stopped refreshing. Restart the sidecar, not the gateway.",
    Unreadable = "unreadable" => "Run the sidecar as the gateway's user. Its log names the file and the cause.",

    // Any check that a gateway makes for itself.
    NotReported = "not reported" => "Nothing: this gateway does not report on it.",

    // Any check that reads a file.
    NotAFile = "not a file" => "Move away the folder, pipe or device that stands in the file's place.",

    // state_db
    NotInitialized = "not initialized" => "Nothing: the gateway makes its database on first use.",
    DbBadHeader = "bad header" => "The start of the database is overwritten. Stop the gateway and restore the database from a backup.",
    DbTruncated = "truncated" => "The end of the database is missing. Stop the gateway and restore the database from a backup.",
    DbEmptied = "emptied" => "The database was cut to zero bytes. Stop the gateway and restore the database from a backup.",
    DbDeleted = "deleted" => "The database was deleted under the gateway. Put it back or restore a backup, then restart the gateway.",
    DbReplaced = "replaced" => "The gateway still writes to the database that was there before. Check the new one, then restart the gateway.",
    DbCorrupt = "corrupt" | "DatabaseError" => "Stop the gateway, copy the database aside, then restore a backup or use SQLite's .recover.",
    DbCannotOpen = "cannot be opened" | "OperationalError" => "Check the database's permissions and its disk. The sidecar's log has SQLite's error.",
    DbNotWritable = "not writable" => "Let the gateway's user write the database and its folder, then restart the gateway.",
    DbWalNotWritable = "wal not writable" => "Give the database's -wal and -shm files to the gateway's user, then restart the gateway.",
    DbWriteLockStuck = "write lock stuck" => "End the program that holds a write transaction open on the database.",
    DbLocked = "locked" => "End the program that holds the database exclusively.",

    // config
    UsingDefaults = "using defaults" => "Nothing, unless there should be a config file.",
    ConfigInvalid = "invalid config"
        | "invalid config (ScannerError)" | "invalid config (ParserError)"
        | "invalid config (ComposerError)" | "invalid config (ConstructorError)"
        | "invalid config (ReaderError)" | "invalid config (UnicodeDecodeError)"
        | "invalid config (ValueError)"
        => "Mend the config before the next restart, which would drop every setting. The sidecar's log has the line.",
    ConfigNotMapping = "top level is not a mapping" => "Make the config a set of key: value lines before the next restart.",
    ConfigPastLimits = "past parser limits" => "The config is too large, deep or unusual to check here. The gateway may still load it.",

    // model
    NoModel = "no model set" => "Set a model in the gateway's config.",
    ModelUnknown = "config not loaded" => "Mend what the config check reports.",

    // disk
    DiskAlmostFull = "almost full" => "Free some space on the volume of the gateway's home.",
    DiskFull = "full" => "Free some space now. Do not restart the gateway first: it could not start again.",
    DiskNoInodes = "out of inodes" => "Delete some files now. Do not restart the gateway first: it could not start again.",

    // gateway
    DrainRequested = "drain requested" => "An operator asked for the drain. Cancel it when the gateway should take work again.",
    ShuttingDown = "shutting down" => "Wait: the gateway is finishing its work before it stops or restarts.",
    NotRunning = "not running" => "See the process check.",
    StateUnknown = "state not recorded" => "The gateway's state file is missing or damaged. It is written anew at the next restart.",
    SelfReported = "reports a fault" => "Read the gateway's log.",

    // process
    Starting = "starting" => "Wait. If it lasts for minutes, read the gateway's log.",
    Suspended = "suspended by a signal" => "Send the gateway SIGCONT, or restart it.",
    ApiNotAnswering = "api not answering" => "Restart the gateway.",
    HeartbeatStale = "heartbeat stale" => "The gateway's event loop is blocked. Restart the gateway.",
    StoppedOnPurpose = "stopped on purpose" => "Start the gateway when it is wanted again.",
    Died = "exited unexpectedly" => "Start the gateway, and read its log for the cause.",
    AwaitingRestart = "exited for a restart" => "Start the gateway if nothing else does.",
    StartupFailed = "start-up failed" => "Read the gateway's log and mend the cause, often a port in use. A restart alone will not help.",
    UpdateInProgress = "update in progress" => "Wait for the update. If none is running, run it again to finish it.",
    NoGateway = "no gateway found" => "Start a gateway, or point --home at the folder of the one that you run.",
    CannotTell = "cannot tell" => "Run the sidecar as the gateway's user, with the gateway's home mounted. Its log has the cause.",

    // platforms
    PlatformDown = "platform not connected" => "Read the gateway's log for that platform's error.",
    NoPlatformConnected = "no platform connected" => "Nobody can reach the gateway. Check its network, then its log.",

    // scheduler
    SchedulerStalled = "scheduler stalled" => "Scheduled jobs are not running. Restart the gateway.",
    SchedulerFailing = "scheduler failing" => "Every tick of the scheduler fails. Read the gateway's error log.",

    // error_log
    ProviderErrors = "provider" => "The model provider is refusing requests. Read the gateway's error log.",
    LostWrites = "lost writes" => "The gateway could not save history. Check the database and the disk.",
    LogOversized = "log too large" => "The error log is not being rotated. See what fills it, then empty it.",

    // session_store
    SessionStoreDown = "session store unavailable" => "The gateway cannot use its database. See the state_db check and the gateway's log.",
}

impl Detail {
    /// Whether the check could not be made. That says nothing about the gateway.
    pub const fn is_own_fault(self) -> bool {
        matches!(
            self,
            Self::NotChecked
                | Self::ProbeStuck
                | Self::ProbeFailed
                | Self::ReportStale
                | Self::Unreadable
                | Self::ConfigPastLimits
                | Self::CannotTell
        )
    }

    /// Whether stored history is gone or damaged.
    #[doc(hidden)]
    pub const fn is_data_loss(self) -> bool {
        matches!(
            self,
            Self::DbBadHeader
                | Self::DbTruncated
                | Self::DbEmptied
                | Self::DbDeleted
                | Self::DbReplaced
                | Self::DbCorrupt
        )
    }

    /// Whether the disk is below its absolute floor of bytes or inodes.
    pub const fn is_disk_full(self) -> bool {
        matches!(self, Self::DiskFull | Self::DiskNoInodes)
    }

    /// Whether the gateway certainly cannot load its config.
    pub const fn is_config_invalid(self) -> bool {
        matches!(self, Self::ConfigInvalid | Self::ConfigNotMapping)
    }
}
