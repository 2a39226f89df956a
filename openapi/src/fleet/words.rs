//! The fixed phrases of `/fleet`.

use crate::vocabulary::vocabulary;

vocabulary! {
    /// Whether the prober runs.
    ProberState {
        /// It has run lately.
        Running = "running",
        /// It has missed its runs, so nothing is being restarted or paged.
        Overdue = "overdue",
        /// No prober has left a summary in the sidecar's state folder.
        NotSeen = "not seen",
        /// Its summary cannot be read. The sidecar's log says why.
        Unreadable = "unreadable",
    }
}

vocabulary! {
    /// Whether a channel takes its pages.
    ChannelState {
        /// Nothing has failed since it last accepted a page.
        Ok = "ok",
        /// The last attempt failed, and may work the next time.
        Delayed = "delayed",
        /// It refuses pages, or has not taken one for 15 minutes. `prober notify-test` shows why.
        Failing = "failing",
    }
}

vocabulary! {
    /// How a target is. `unknown` means that the prober could not tell, or has not checked it yet.
    TargetState {
        /// It works, and nothing is wrong.
        Up = "up",
        /// It is up, and something is wrong.
        Degraded = "degraded",
        /// It is starting, or shutting down.
        Starting = "starting",
        /// The prober is restarting it, or someone has announced a restart.
        Restarting = "restarting",
        /// It does not answer, and may still be running.
        Hung = "hung",
        /// Its process is gone, or it is an HTTP service that fails its check.
        Down = "down",
        /// A person has stopped it, and the prober leaves it so.
        Stopped = "stopped",
    }
}

vocabulary! {
    /// Something wrong that is no check of a report. `prober status` says more, also of `unknown` ones.
    Problem {
        /// The last snapshot failed or was not good, or there has been none for too long.
        Snapshot = "snapshot failing",
        /// A restore was begun and could not be finished.
        Restore = "restore unfinished",
        /// The canary's turn, or the `work_command`, has failed.
        WorkCheck = "work check failing",
        /// Its sidecar gives no report.
        Sidecar = "sidecar not answering",
        /// It came back from a restart without one of its platforms.
        LostPlatform = "platform lost in a restart",
        /// It has logged many errors in a short time.
        ErrorBurst = "error burst",
        /// One of the checks of the host fails.
        HostCheck = "host check failing",
        /// The prober cannot keep its state.
        Storage = "state not saved",
        /// An agent in a terminal has reached its usage limit.
        UsageLimit = "at its usage limit",
        /// It must be logged in again.
        LoggedOut = "logged out",
        /// It waits for a person to answer a dialog.
        Dialog = "waiting on a dialog",
        /// Its last message ended in an error, or got no answer.
        Unanswered = "message unanswered",
        /// A person has paused its work with its own command. This alone leaves it `up`.
        Paused = "paused on purpose",
    }
}

vocabulary! {
    /// Why the prober cannot end an outage by itself.
    Obstacle {
        /// A restart did not bring it back.
        RestartFailed = "restart failed",
        /// It has crashed so often that the budget is spent. `prober reset` refills that.
        CrashLoop = "crash loop",
        /// It would not start, as with a broken config or a full disk.
        Blocked = "restart blocked",
        /// The prober has no way to restart it.
        CannotRestart = "cannot be restarted",
        /// The last restart was too recent.
        Cooldown = "cooling down",
        /// Something must end first, such as a person's work in it.
        Held = "held off",
        /// `prober pause` is in force.
        Paused = "paused",
        /// An announced restart has not ended in time.
        PlanOverdue = "planned restart overdue",
        /// It has not been up for a long time, and its state keeps changing.
        Unsettled = "unsettled",
    }
}

vocabulary! {
    /// What opened an incident.
    IncidentCause {
        /// Its process was gone.
        Died = "died",
        /// It did not answer.
        Hung = "hung",
        /// It is an HTTP service, and gave a wrong answer or none.
        FailedCheck = "failed its check",
        /// It did not finish starting, or shutting down.
        Stalled = "stalled in a start or stop",
        /// It answered no heartbeat of its team.
        Silent = "silent",
        /// It was up, with a fault that a restart might mend.
        Degraded = "degraded",
        /// Something else had restarted it, unannounced.
        RestartedByAnother = "restarted by something else",
        /// It had lost data that no restart brings back.
        LostData = "lost data",
    }
}

vocabulary! {
    /// How a process ended.
    CauseOfDeath {
        /// Its supervisor says that it was killed for lack of memory.
        OutOfMemory = "killed, out of memory",
        /// It was killed, and the host has killed a process for lack of memory since it was last up.
        ProbablyOutOfMemory = "killed, probably out of memory",
        /// It was killed outright, or recorded no exit.
        Killed = "killed",
        /// It got a signal that asks a process to end.
        Terminated = "told to end by a signal",
        /// It ended with an exception, or with a signal such as SIGSEGV.
        Crashed = "crashed",
        /// It exited with a code other than 0.
        Failed = "exited with an error",
        /// It exited with code 0.
        Exited = "exited",
    }
}

vocabulary! {
    /// What the prober did about an incident.
    Remedy {
        /// It waited, and the fault passed.
        Waited = "waited",
        /// It used the first level of a restart.
        Restarted = "restarted",
        /// It ended whatever was left of the process, and started a new one.
        StartedAfresh = "started afresh",
        /// It ran the `resource_command`.
        FreedResources = "freed resources",
        /// It had the agent replaced.
        Replaced = "replaced",
    }
}

vocabulary! {
    /// How an incident ended. `unknown` means that the state which would have closed it was lost.
    IncidentOutcome {
        /// It has not.
        Open = "open",
        /// The target was seen healthy.
        Recovered = "recovered",
        /// A person stopped the target.
        Stopped = "stopped",
    }
}
