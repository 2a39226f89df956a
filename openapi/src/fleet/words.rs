//! The fixed phrases of `/fleet`.

use crate::meaning::meanings;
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

meanings! {
    /// Something wrong that is no check of a report. `prober status` says more.
    Problem {
        // Its data.
        Snapshot = "snapshot failing" => (Major, Now, Independent, [Backup]) "It has no fresh snapshot, or the last was not good. Run `prober backup` to see why.",
        DataLost = "data lost" => (Grave, Now, LosesData, [RestoreAll]) "Run `prober restore --all` to bring it back. That replaces nothing healthy.",
        Restore = "restore unfinished" => (Grave, Now, BlocksRestart, [Status]) "Mend what stands in its way, and the next run finishes the restore. To give it up, remove the folder .restore from the home.",

        // Any target.
        OutOfSight = "out of sight" => (Major, Short, Independent, [Doctor]) "Run `prober doctor`.",
        WorkCheck = "work check failing" => (Major, Now, Pages, [Status]) "The canary's turn, or the `work_command`, has failed.",
        ErrorBurst = "error burst" => (Major, Now, Pages, [Logs]) "Read `prober logs`.",
        HostCheck = "host check failing" => (Minor, Now, Independent, [Status]) "A check of the host fails.",

        // A gateway.
        Sidecar = "sidecar not answering" => (Minor, Now, Independent, [Doctor]) "Start or restart readiness-server, or run `prober doctor`. Meanwhile the prober looks for itself.",
        Lost = "lost since it last worked" | "platform lost in a restart" => (Major, Now, PagesOnce, [Accept, Restore]) "If that is meant, run `prober accept`. Otherwise run `prober restore`, which brings back the last good config and .env, and then `prober restart`.",
        AccessWidened = "access widened" => (Major, Now, PagesOnce, [Accept, Restore]) "If that is meant, run `prober accept`. Otherwise run `prober restore`, which brings back the last good config and .env, and then `prober restart`.",
        StaleCode = "running on replaced code" => (Major, Now, NeedsNewProcess, [Restart]) "One restart is the cure, and the prober makes it when no other work is in flight.",
        ProgramBroken = "program does not start" => (Major, Short, BlocksRestart, [Doctor]) "Install the gateway again. The running process is left alone, since no other could take its place.",
        MissingVariables = "variables missing" => (Major, Now, Pages, [Restart]) "Only its environment had them, and the prober keeps no secret on the disk. Put them in the home's .env, empty if they are not needed, and run `prober restart`.",
        Paused = "paused on purpose" => (Intended, Now, Pages, []) "Run the gateway's own `resume` command when it should work again.",
        UpdateAbandoned = "update abandoned" => (Minor, Long, Pages, [Status]) "Run the update again to finish it.",
        SettingIgnored = "setting ignored" => (Minor, Now, Pages, [Status]) "Mend the variable.",
        RunByGateway = "prober run by the gateway" => (Minor, Now, Pages, [Doctor]) "Run it from the system's cron, not the gateway's: `prober init` prints the lines.",

        // An agent in a terminal. A restart cures none of these.
        UsageLimit = "at its usage limit" => (Major, Now, PagesOnce, [Status]) "Wait for the limit to reset, or raise it.",
        LoggedOut = "logged out" => (Major, Now, PagesOnce, [Status]) "Log in again, in its own terminal.",
        Dialog = "waiting on a dialog" => (Major, Now, PagesOnce, [Status]) "Answer the dialog in its own terminal.",
        Unanswered = "message unanswered" => (Major, Short, PagesOnce, [Status]) "Its last message ended in an error, or got no answer. Mend the cause, and send it again.",
        ChannelDown = "channel not running" => (Major, Short, PagesOnce, [Status]) "No message from that chat service can reach it. `/mcp` in its own terminal shows why the channel's server fails.",

        // A team.
        Inquiry = "inquiry unanswered" => (Major, Now, Pages, []) "Look at its session. It is not restarted for this.",
        TeamMessages = "team messages not delivered" => (Major, Now, Independent, [Doctor]) "Run `prober doctor`.",
        TeamInbox = "team inbox unreadable" => (Major, Short, Independent, [Doctor]) "The team's server does not give the prober its messages.",
        TeamFile = "team file malformed" => (Minor, Short, Independent, [Status]) "Mend the file. The rest goes on without it.",

        // The prober itself.
        Storage = "state not saved" => (Major, Now, OwnFault, [Doctor]) "Free some space in the state folder, or mend its permissions.",
        StateLost = "state lost" => (Passing, Now, Independent, []) "Check the disk of the state folder.",
        CheckNotMade = "host check not made" => (Minor, Now, OwnFault, [Doctor]) "Run `prober doctor`.",
        Config = "config broken" => (Major, Now, OwnFault, [Doctor]) "Mend the prober's config file. The last good one stays in force until then.",
        Schedule = "schedule gone" => (Grave, Now, OwnFault, [Doctor]) "Its line may have been taken out of the crontab, or cron has stopped. Run `prober init --install`, or `prober init --uninstall` if that was meant.",
        OwnProgram = "own program broken" => (Major, Short, OwnFault, [Doctor]) "Install the prober again. Its daemon goes on with the old program, but nothing could start another.",
        RunStalled = "run stalled" => (Major, Now, OwnFault, [Doctor]) "End the earlier prober process. It may be suspended in a terminal.",
        Channel = "channel failing" => (Major, Now, OwnFault, [NotifyTest]) "Mend its settings, then run `prober notify-test`. Its pages are kept until then.",
        Discovery = "discovery failing" => (Major, Short, OwnFault, [Doctor]) "See whether DNS works, and whether the Service in `discover` is headless, has a port named readiness, and has pods.",
        Commands = "chat commands not read" => (Major, Now, OwnFault, [Doctor]) "Run `prober doctor`.",
    }
}

meanings! {
    /// Why the prober cannot end an outage by itself.
    Obstacle {
        RestartFailed = "restart failed" => (Grave, Now, Pages, [Logs, Restart]) "Read `prober logs` and mend the cause, then run `prober restart`.",
        CrashLoop = "crash loop" => (Grave, Now, Pages, [Logs, Reset]) "Read `prober logs` and mend the cause, then run `prober reset`.",
        Blocked = "restart blocked" => (Grave, Now, Pages, [Status]) "A restart would fail. The prober restarts it as soon as the cause is mended.",
        CannotRestart = "cannot be restarted" => (Grave, Now, Pages, [Doctor]) "See why it is down, and if need be start it by hand.",
        Cooldown = "cooling down" => (Major, Now, Pages, [Restart, Logs]) "Wait, or run `prober restart`. `prober logs` may show the cause.",
        Held = "held off" => (Major, Now, Pages, [Restart]) "To restart it now, run `prober restart`.",
        Paused = "paused" => (Minor, Now, Pages, [Resume]) "To let it act, run `prober resume`.",
        PlanOverdue = "planned restart overdue" => (Major, Now, Pages, []) "See whether the job that announced it failed.",
        Unsettled = "unsettled" => (Major, Now, Pages, [Logs, Restart]) "Read `prober logs` and mend the cause, then run `prober restart`.",
    }
}

vocabulary! {
    /// How well a length of time is known.
    Bound {
        /// It is right to about two seconds.
        Exact = "exact",
        /// Nothing shows when, between two checks, it began or ended.
        UpTo = "up to",
        /// Nobody watched part of it.
        AtLeast = "at least",
    }
}

vocabulary! {
    /// What an episode of a target is.
    EpisodeKind {
        /// Something was wrong with it.
        Fault = "fault",
        /// A person had stopped it.
        Stopped = "stopped",
        /// The prober was not running, or the host was asleep.
        Unwatched = "unwatched",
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
