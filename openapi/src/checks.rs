//! The one list of checks. An entry declares a check's name, wire type and phrases together.
//!
//! | key | meaning |
//! |---|---|
//! | `name as Name: Type` | The key in the JSON, its variant of `CheckName`, and its type: `Check`, or a new name for the struct that `fields` declares. |
//! | `title` | Its name on the status page. |
//! | `rank` | Its place in [`Checks::iter`]. The gravest subject has the lowest number. |
//! | `details` | Its variants of [`Detail`], each as `Variant = "phrase" => (Severity, Wait, Effect, [Command]) "advice"`. `meaning.rs` explains those. Its doc comment, if any, is its meaning in the reference, where "(ok)" marks one that only informs. |
//! | `fields` | Optional. The verdict, and then what the check counts. |
//!
//! The order of the entries is the order of the JSON's keys, so a new check goes last.

mod declare;

use self::declare::{HasVerdict, checks};
use crate::{Check, GatewayState, ProcessState};

checks! {
    shared_details {
        // Any check that could not be made.
        /// The sidecar has just started, or a database cannot be opened.
        NotChecked = "not checked yet" => (Unknown, Never, Echoes, []) "Wait a few seconds for the first result.",
        /// The check took over 4 s.
        ProbeStuck = "probe timed out" => (Unknown, Long, Pages, []) "Look for a stalled disk or network mount under the gateway's home.",
        /// The check panicked.
        ProbeFailed = "probe failed" => (Unknown, Long, Pages, []) "Read the sidecar's log for the cause, and report it as a bug.",
        ReportStale = "report stale" => (Unknown, Long, Pages, []) "The sidecar has stopped refreshing. Restart the sidecar, not the gateway.",
        /// The sidecar lacks permission or descriptors.
        Unreadable = "unreadable" => (Unknown, Short, PagesOnce, []) "Run the sidecar as the gateway's user. Its log names the file and the cause.",
        /// A record is missing or has an unknown form. Hermes must log at level INFO.
        NotUnderstood = "records not understood" => (Unknown, Short, PagesOnce, [Doctor]) "The gateway's records are not as this release expects, so this check is blind. Upgrade the prober and the sidecar. `prober doctor` names the record.",

        // Any check that reads a database.
        SharedMount = "on a shared mount" => (Unknown, Short, PagesOnce, []) "SQLite's locks may not cross virtiofs or 9p, so the database is not opened and can be damaged there. Move the home to a named volume or a local disk.",

        // Any check that a gateway makes for itself.
        /// (ok)
        NotReported = "not reported" => (Passing, Never, Echoes, []) "Nothing: this gateway does not report on it.",

        // Any check that reads a file.
        NotAFile = "not a file" => (Major, Now, Pages, []) "Move away the folder, pipe or device that stands in the file's place.",
    }

    // Hermes's own report has these, so every report has them.
    required {
        /// The database of sessions and messages.
        state_db as StateDb: Check {
            title: "Database",
            rank: 40,
            details: {
                /// (ok)
                NotInitialized = "not initialized" => (Passing, Never, Echoes, []) "Nothing: the gateway makes its database on first use.",
                /// The file has no SQLite header.
                DbBadHeader = "bad header" => (Grave, Now, LosesData, [RestoreDatabase]) "The start of the database is overwritten. Bring back a snapshot with `prober restore --database`.",
                /// It is shorter than its header says.
                DbTruncated = "truncated" => (Grave, Now, LosesData, [RestoreDatabase]) "The end of the database is missing. Bring back a snapshot with `prober restore --database`.",
                DbEmptied = "emptied" => (Grave, Now, LosesData, [RestoreDatabase]) "The database was cut to zero bytes. Bring back a snapshot with `prober restore --database`.",
                DbDeleted = "deleted" => (Grave, Now, LosesData, [RestoreDatabase]) "The database was deleted under the gateway. Put it back and restart the gateway, or bring back a snapshot with `prober restore --database`.",
                /// Another file took its place under the gateway.
                DbReplaced = "replaced" => (Grave, Now, Pages, [Restart]) "The gateway still writes to the database that was there before. Check the new one, then restart the gateway.",
                /// A page or the schema is damaged.
                DbCorrupt = "corrupt" | "DatabaseError" => (Grave, Now, LosesData, [RestoreDatabase]) "Bring back a snapshot with `prober restore --database`. Never run SQLite's .recover on the live file, only on a copy that is made while the gateway is stopped.",
                /// The disk gave an I/O error.
                DbCannotOpen = "cannot be opened" | "OperationalError" => (Grave, Short, Pages, []) "Check the database's permissions and its disk. The sidecar's log has SQLite's error.",
                /// Its owner and mode keep the gateway out.
                DbNotWritable = "not writable" => (Grave, Now, Pages, []) "Let the gateway's user write the database and its folder, then restart the gateway.",
                /// Often another user has opened the database.
                DbWalNotWritable = "wal not writable" => (Grave, Now, Pages, []) "Give the database's -wal and -shm files to the gateway's user, then restart the gateway.",
                /// It was held for 30 s with no write. This is not seen on Windows or without a WAL.
                DbWriteLockStuck = "write lock stuck" => (Grave, Now, Pages, []) "End the program that holds a write transaction open on the database.",
                /// Readers were kept out for 1 s.
                DbLocked = "locked" => (Grave, Short, Pages, []) "End the program that holds the database exclusively.",
            },
        }

        /// Whether the config file parses.
        config as Config: Check {
            title: "Config",
            rank: 70,
            details: {
                /// (ok) There is no file.
                UsingDefaults = "using defaults" => (Passing, Never, Echoes, []) "Nothing, unless there should be a config file.",
                /// It is not YAML in UTF-8, or from Hermes 0.22.2 on has a duplicate key.
                ConfigInvalid = "invalid config"
                    | "invalid config (ScannerError)" | "invalid config (ParserError)"
                    | "invalid config (ComposerError)" | "invalid config (ConstructorError)"
                    | "invalid config (ReaderError)" | "invalid config (UnicodeDecodeError)"
                    | "invalid config (ValueError)"
                    => (Major, Now, BlocksRestart, [Restore]) "Mend the config, or run `prober restore` to bring back the last good one. A restart would fail, or drop every setting.",
                /// It holds a list or a single value.
                ConfigNotMapping = "top level is not a mapping" => (Major, Now, BlocksRestart, [Restore]) "Make the config a mapping of keys to values, or run `prober restore` to bring back the last good one.",
                /// It has over 1 MiB, 20,000 values or 64 levels.
                ConfigPastLimits = "past parser limits" => (Unknown, Long, Pages, []) "The config is too large, deep or unusual to check here. The gateway may still load it.",
            },
        }

        /// Whether a model is set.
        model as Model: Check {
            title: "Model",
            rank: 80,
            details: {
                /// Hermes may still use a provider's default.
                NoModel = "no model set" => (Minor, Long, Pages, []) "Set a model in the gateway's config.",
                /// (ok unless the config is invalid)
                ModelUnknown = "config not loaded" => (Minor, Never, Echoes, []) "Mend what the config check reports.",
            },
        }

        /// Space on the home's volume.
        disk as Disk: DiskCheck {
            title: "Disk",
            rank: 60,
            details: {
                /// The use has reached `--disk-percent`.
                DiskAlmostFull = "almost full" => (Minor, Long, Pages, []) "Free some space on the volume of the gateway's home.",
                /// Under 16 MiB is free.
                DiskFull = "full" => (Grave, Now, BlocksRestart, []) "Free some space now. Do not restart the gateway first: it could not start again.",
                /// Under 32 inodes are free.
                DiskNoInodes = "out of inodes" => (Grave, Now, BlocksRestart, []) "Delete some files now. Do not restart the gateway first: it could not start again.",
            },
            /// The volume that holds the gateway's home.
            fields: {
                /// The verdict.
                check: Check,
                /// Used / (used + available), as `df` has it, to one decimal.
                used_percent: Option<f64>,
                /// Bytes that an ordinary user may still write.
                free_bytes: Option<u64>,
                /// Files that may still be made. Null where the volume has no such limit.
                free_inodes: Option<u64>,
            },
        }

        /// The gateway's phase and platform counts.
        gateway as Gateway: GatewayCheck {
            title: "Gateway",
            rank: 20,
            details: {
                /// (ok) `.drain_request.json` is in force.
                DrainRequested = "drain requested" => (Intended, Long, Pages, []) "An operator asked for the drain. Cancel it when the gateway should take work again.",
                /// (ok) `hermes pause` is in force.
                Paused = "paused on purpose" => (Intended, Now, Pages, []) "It takes no messages and runs no jobs. Run the gateway's `resume` command when it should work again.",
                /// It is in `parked_profiles`, and no person stopped it.
                ProfileNotServed = "profile not served" => (Major, Short, Pages, [Logs]) "The gateway has set a profile aside, so that profile's bots and jobs are dead. Mend the cause, then restart the gateway.",
                /// (ok while it drains) It was told to stop or restart.
                ShuttingDown = "shutting down" => (Passing, Never, Echoes, []) "Wait: the gateway is finishing its work before it stops or restarts.",
                /// The process is gone. On other checks this is ok.
                NotRunning = "not running" => (Intended, Never, Echoes, []) "See the process check.",
                /// The gateway still counts as ready.
                StateUnknown = "state not recorded" => (Minor, Long, Pages, []) "The gateway's state file is missing or damaged. It is written anew at the next restart.",
                /// It recorded `degraded`, with no platform down.
                SelfReported = "reports a fault" => (Minor, Long, Pages, [Logs]) "Read the gateway's log.",
            },
            /// The gateway's own account of itself.
            fields: {
                /// The verdict: `ok` while running or draining.
                check: Check,
                /// Its phase.
                #[serde(default)]
                state: GatewayState,
                /// How many of its platforms are connected.
                connected_platforms: Option<u64>,
                /// How many platforms it has.
                platforms: Option<u64>,
            },
        }

        /// Work in hand.
        background_queues as BackgroundQueues: QueuesCheck {
            title: "Queues",
            rank: 110,
            details: {},
            /// Work in hand. Counted and never judged; a count that cannot be had is null.
            fields: {
                /// Always `ok`.
                check: Check,
                /// API runs that have not finished.
                active_api_runs: Option<u64>,
                /// Finished background jobs whose result is not yet delivered.
                process_completions: Option<u64>,
                /// Delegated tasks that have not finished.
                active_delegations: Option<u64>,
            },
        }
    }

    // These are an `Option` in `Checks`, and are left out of the JSON where they do not apply.
    optional {
        /// Whether the process exists and makes progress.
        process as Process: ProcessCheck {
            title: "Process",
            rank: 10,
            details: {
                /// It has not yet recorded `running`.
                Starting = "starting" => (Passing, Never, Echoes, []) "Wait. If it lasts for minutes, read the gateway's log.",
                /// Hung by SIGSTOP or a debugger.
                Suspended = "suspended by a signal" => (Grave, Never, Explains, [Restart]) "Send the gateway SIGCONT, or restart it.",
                /// Hung: two requests in a row timed out.
                ApiNotAnswering = "api not answering" => (Grave, Never, Explains, [Restart]) "Restart the gateway.",
                /// Hung: its socket does not answer.
                LoopBlocked = "event loop blocked" => (Grave, Never, Explains, [Restart]) "The gateway can take no message. Restart the gateway.",
                /// Hung: an older Hermes with no API or socket has written no heartbeat for 90 s.
                HeartbeatStale = "heartbeat stale" => (Grave, Never, Explains, [Restart]) "The gateway's event loop is blocked. Restart the gateway.",
                /// It recorded a deliberate stop.
                StoppedOnPurpose = "stopped on purpose" => (Intended, Never, Echoes, [Start]) "Start the gateway when it is wanted again.",
                /// Dead with no recorded reason, as after a bare SIGTERM.
                Died = "exited unexpectedly" => (Grave, Never, Echoes, [Logs]) "Start the gateway, and read its log for the cause.",
                Idle = "exited when idle" => (Intended, Never, Explains, []) "Nothing: a command had started this gateway for itself, and starts another when it needs one.",
                /// Dead, with an `exit_reason`.
                StoppedItself = "stopped itself" => (Grave, Never, Explains, [Logs]) "The gateway gave up, often because its last platform failed for good. Read its log, and start it.",
                /// Dead after a request to restart.
                AwaitingRestart = "exited for a restart" => (Minor, Never, Explains, [Start]) "Start the gateway if nothing else does.",
                /// It gave up while starting.
                StartupFailed = "start-up failed" => (Grave, Now, BlocksRestart, [Logs]) "Read the gateway's log and mend the cause, often a port in use. A restart alone will not help.",
                /// Dead while `hermes update` runs.
                UpdateInProgress = "update in progress" => (Intended, Now, BlocksRestart, []) "Wait for the update. If none is running, run it again to finish it.",
                /// None has ever run in this home.
                NoGateway = "no gateway found" => (Grave, Never, Explains, []) "Start a gateway, or point --home at the folder of the one that you run.",
                ServedElsewhere = "served by another gateway" => (Major, Never, Explains, []) "The gateway of the home above this profile serves it. Watch that home instead.",
                /// Its files, lock or process cannot be read.
                CannotTell = "cannot tell" => (Unknown, Never, Echoes, []) "Run the sidecar as the gateway's user, with the gateway's home mounted. Its log has the cause.",
            },
            /// The gateway's process.
            fields: {
                /// The verdict: `ok` only while alive.
                check: Check,
                /// What it is doing.
                #[serde(default)]
                state: ProcessState,
                /// An opaque name of the last known process. It changes with each start.
                instance: Option<String>,
                /// Starts in the last hour, by anyone.
                recent_starts: Option<u64>,
            },
        }

        /// Whether every platform of the present process is connected.
        platforms as Platforms: Check {
            title: "Platforms",
            rank: 30,
            details: {
                /// At least one is down.
                PlatformDown = "platform not connected" => (Minor, Long, RestartMayHelp, [Logs]) "Read the gateway's log for that platform's error.",
                /// All are down.
                NoPlatformConnected = "no platform connected" => (Grave, Short, RestartMayHelp, [Logs]) "Nobody can reach the gateway. Check its network, then its log.",
                /// Telegram has answered 409 to three polls.
                SecondPoller = "another program takes its messages" => (Major, Now, Pages, [Logs]) "Stop the other program that uses this bot's token, or give each its own bot. If the gateway has given the platform up by then, restart it.",
                BotRefused = "bot refused" => (Grave, Now, Pages, [Restart]) "The platform no longer accepts the bot's token. Give the gateway a new one, and then restart it. A restart alone will not help.",
            },
        }

        /// Whether the scheduler ticks.
        scheduler as Scheduler: Check {
            title: "Scheduler",
            rank: 90,
            details: {
                /// There has been no tick for 150 s.
                SchedulerStalled = "scheduler stalled" => (Minor, Long, RestartMayHelp, [Restart]) "Scheduled jobs are not running. Restart the gateway.",
                /// No tick has succeeded for 150 s.
                SchedulerFailing = "scheduler failing" => (Minor, Long, Pages, [Logs]) "Every tick of the scheduler fails. Read the gateway's error log.",
            },
        }

        /// Recent errors.
        error_log as ErrorLog: ErrorLogCheck {
            title: "Error log",
            rank: 100,
            details: {
                /// It refused the key or the billing.
                ProviderErrors = "provider" => (Major, Short, Pages, [Logs]) "The model provider is refusing requests. Check the key and the account. This clears when the model next answers, or at a restart.",
                /// Hermes logged a failed write in the last 10 minutes, or has saved nothing since.
                LostWrites = "lost writes" => (Major, Now, Pages, []) "The gateway could not save history. Check the database and the disk.",
                /// `logs/errors.log` is over 64 MiB.
                LogOversized = "log too large" => (Minor, Long, Pages, []) "The error log is not being rotated. See what fills it, then empty it.",
            },
            /// Recent lines of the gateway's error log, counted by kind.
            fields: {
                /// The verdict: degraded by `provider` and `lost_writes` lines.
                check: Check,
                /// How far back the counts reach.
                window_seconds: Option<u64>,
                /// Lines at level ERROR or CRITICAL.
                errors: Option<u64>,
                /// Lines that say the model provider refused a request.
                provider: Option<u64>,
                /// Lines that say a database write was lost.
                lost_writes: Option<u64>,
            },
        }

        /// A newer gateway's own view of its database.
        session_store as SessionStore: Check {
            title: "Session store",
            rank: 50,
            details: {
                /// The gateway recorded `unavailable` or `retrying`, which Hermes 0.19.0 never does.
                SessionStoreDown = "session store unavailable" => (Minor, Long, Pages, [Logs]) "The gateway cannot use its database. See the state_db check and the gateway's log.",
            },
        }

        /// Whether people's messages are answered.
        turns as Turns: TurnsCheck {
            title: "Turns",
            rank: 84,
            details: {
                /// It has made no progress for `--unanswered-after`.
                TurnStuck = "turn stuck" => (Major, Short, NeedsRestart, [Restart]) "A message is waiting, and its turn makes no progress. Check the model provider, then restart the gateway.",
                /// The last two turns failed.
                TurnsFailing = "turns failing" => (Major, Now, Pages, [Logs]) "Messages get no answer from the model. Check the model provider. A restart will not help, and this clears when a message is answered.",
                /// A turn has waited a minute, and its provider is being retried.
                ProviderFailing = "provider failing" => (Major, Now, Pages, [Logs]) "A message is waiting while the gateway retries its model provider. Check the provider. A restart will not help.",
            },
            /// The conversations of the present process. The command line and scheduled jobs are left out.
            fields: {
                /// The verdict.
                check: Check,
                /// Conversations that wait for an answer.
                waiting: Option<u64>,
                /// Waiting conversations whose turn has made no progress for too long.
                stuck: Option<u64>,
                /// How long the oldest unanswered message has waited.
                oldest_wait_seconds: Option<u64>,
                /// The longest that a waiting turn has made no progress, apart from waits for a person.
                stalled_seconds: Option<u64>,
                /// How far back the counts of answered and failed turns reach.
                window_seconds: Option<u64>,
                /// Recent turns that were answered.
                answered: Option<u64>,
                /// Recent turns that ended with no answer.
                failed: Option<u64>,
                /// Turns that have failed since the last one that was answered.
                failed_in_a_row: Option<u64>,
                /// Waiting turns that have asked the model, which has answered no chat since.
                awaiting_model: Option<u64>,
                /// Turns outside the chats that are making progress: those of the API and of `/background`.
                background: Option<u64>,
                /// Waiting turns whose last call to the model provider failed, and is being tried again.
                retrying: Option<u64>,
                /// Waiting turns that have made no progress for longer than the gateway's own timeouts allow.
                past_timeouts: Option<u64>,
            },
        }

        /// Whether replies reach their chats.
        deliveries as Deliveries: DeliveriesCheck {
            title: "Deliveries",
            rank: 86,
            details: {
                /// Two have failed since the platform's last delivery.
                RepliesFailing = "replies failing" => (Major, Now, Pages, [Logs]) "The platform refuses the gateway's replies. Check the bot's token and its rights. This clears when a reply arrives.",
                /// One has waited for `--unanswered-after`.
                RepliesStuck = "replies stuck" => (Major, Short, Pages, [Logs]) "Replies are ready and have not been sent. Check the gateway's network, then its log.",
            },
            /// The recent replies of the present process.
            fields: {
                /// The verdict.
                check: Check,
                /// How far back the counts of replies reach.
                window_seconds: Option<u64>,
                /// Recent replies that the platform took.
                delivered: Option<u64>,
                /// Recent replies that could not be sent.
                failed: Option<u64>,
                /// Replies that have been on their way for too long.
                stuck: Option<u64>,
                /// How long the oldest unsent reply has been on its way.
                oldest_wait_seconds: Option<u64>,
                /// The keys in `platforms` of those whose replies are failing.
                #[serde(default)]
                failing_platforms: Vec<String>,
            },
        }

        /// Whether scheduled jobs succeed.
        jobs as Jobs: JobsCheck {
            title: "Jobs",
            rank: 92,
            details: {
                /// Hermes cannot load it.
                JobsInvalid = "invalid jobs file" => (Major, Short, Pages, [RestoreAll]) "No scheduled job can run. Repair cron/jobs.json, or bring it back with `prober restore --all`.",
                /// Its last run failed, or another did in the last 10 minutes.
                JobFailed = "job failed" => (Minor, Now, Pages, [Logs]) "Mend the job, or pause it. This clears when the job next succeeds, and a day after a job that runs once.",
                JobUndelivered = "result not delivered" => (Minor, Now, Pages, [Logs]) "A job ran, and its result reached nobody. Check where the job delivers.",
                JobUnscheduled = "job has no next run" => (Minor, Short, Pages, []) "A job is enabled, and the gateway cannot work out when to run it. Mend its schedule, or pause it.",
                /// A run has lasted 2 hours, and twice its longest success.
                JobStuck = "job stuck" => (Minor, Short, Pages, [Logs]) "A job has been running for too long. Read the gateway's log, and end what the job waits for.",
                /// It has been due for 10 minutes in which the gateway could have started it.
                JobOverdue = "job overdue" => (Minor, Short, Pages, []) "A job has not run when it was due. See the scheduler check and the gateway's log.",
            },
            /// The scheduled jobs that are enabled.
            fields: {
                /// The verdict.
                check: Check,
                /// Scheduled jobs that are enabled.
                enabled: Option<u64>,
                /// Jobs whose last run failed.
                failed: Option<u64>,
                /// Jobs whose last result was not delivered.
                undelivered: Option<u64>,
                /// Jobs that have not run when they were due.
                overdue: Option<u64>,
                /// Jobs that have been running for too long.
                stuck: Option<u64>,
                /// Jobs that are running, and are not stuck.
                running: Option<u64>,
                /// Jobs that have no next run.
                unscheduled: Option<u64>,
            },
        }

        /// What the gateway uses, against its limits.
        resources as Resources: ResourcesCheck {
            title: "Resources",
            rank: 94,
            details: {
                /// 90% is used.
                MemoryNearLimit = "memory near limit" => (Major, Short, NeedsNewProcess, [Restart]) "Restart the gateway before it runs out of memory, or give it more.",
                /// 90% are used.
                DescriptorsNearLimit = "descriptors near limit" => (Major, Short, NeedsNewProcess, [Restart]) "Restart the gateway before it runs out of file descriptors, or raise its limit.",
                /// 90% are used.
                TasksNearLimit = "threads near limit" => (Major, Short, NeedsNewProcess, [Restart]) "Restart the gateway before it can start no more threads or processes, or raise its limit.",
            },
            /// The gateway's process and its descendants.
            fields: {
                /// The verdict: degraded from 90% of a limit.
                check: Check,
                /// Resident memory of the gateway and its descendants.
                memory_bytes: Option<u64>,
                /// The most memory that they could have.
                memory_limit_bytes: Option<u64>,
                /// File descriptors that the gateway has open.
                descriptors: Option<u64>,
                /// The most descriptors that it may have open.
                descriptor_limit: Option<u64>,
                /// Threads of the gateway and its descendants.
                threads: Option<u64>,
                /// The most threads that they could have.
                thread_limit: Option<u64>,
                /// Processes that descend from the gateway.
                children: Option<u64>,
                /// When the first limit will be reached, if use grows steadily.
                seconds_to_exhaustion: Option<u64>,
            },
        }

        /// Whether one chat fails while others are answered.
        chats as Chats: ChatsCheck {
            title: "Chats",
            rank: 85,
            details: {
                /// Two turns in a row failed there, while another chat was answered.
                ChatFailing = "chat failing" => (Major, Now, PagesOnce, []) "The model answers other chats, so the cause is probably in this chat's history. Send /new in that chat. A restart will not help. This clears when the chat is next answered, or has been silent for a week.",
            },
            /// The chats that people have written in lately.
            fields: {
                /// The verdict.
                check: Check,
                /// Chats whose turns keep failing while another chat is answered.
                failing: Option<u64>,
            },
        }

        /// Whether the first model answers, and not one that stands in for it.
        fallback as Fallback: FallbackCheck {
            title: "Fallback",
            rank: 87,
            details: {
                /// One of the `fallback_providers` answered two turns in a row.
                FallbackAnswering = "fallback model answering" => (Minor, Short, Pages, [Logs]) "The first model fails, and its fallback may cost more. Check the first model's provider and account. A restart will not help, and this clears when the first model answers.",
            },
            /// The use of fallback models.
            fields: {
                /// The verdict.
                check: Check,
                /// Turns that a fallback model has answered since the first model last did.
                turns_in_a_row: Option<u64>,
            },
        }

        /// Whether the agent has the tools of its MCP servers.
        mcp as Mcp: McpCheck {
            title: "MCP servers",
            rank: 88,
            details: {
                /// A server did not start, or was lost.
                McpServerFailed = "server failed" => (Minor, Short, Pages, [Logs]) "The agent works on without this server's tools. Mend the server, or turn it off in the config. The gateway tries it again by itself, so it needs no restart.",
            },
            /// The MCP servers in the config.
            fields: {
                /// The verdict.
                check: Check,
                /// MCP servers that are turned on.
                servers: Option<u64>,
                /// MCP servers that the gateway has failed to start, or has lost.
                failed: Option<u64>,
            },
        }

        /// What is spent on models, and whether a conversation goes round in circles.
        usage as Usage: UsageCheck {
            title: "Usage",
            rank: 89,
            details: {
                /// `daily_cost` is passed.
                OverDailyCost = "over daily cost" => (Major, Now, Pages, [Brake, Usage]) "See what spends it with `prober usage`, and halt new work with `prober brake`. If this is as you want it, raise daily_cost.",
                /// `daily_tokens` is passed.
                OverDailyTokens = "over daily tokens" => (Major, Now, Pages, [Brake, Usage]) "See what spends them with `prober usage`, and halt new work with `prober brake`. If this is as you want it, raise daily_tokens.",
                /// A turn repeats its calls.
                ToolLoop = "tool loop" => (Major, Now, Pages, [Brake, Usage]) "The model asks for the same tool calls again and again. End that turn in its chat, or halt new work with `prober brake`.",
                /// A machine replies to every answer.
                BotLoop = "bots answering each other" => (Major, Now, Pages, [Brake, Usage]) "Take one of the bots out of that chat, or halt new work with `prober brake`.",
                /// (ok) The counts are `null`.
                UsageNotRecorded = "usage not recorded" => (Intended, Long, PagesOnce, []) "The model answers, and the gateway records no tokens for it, so no limit can be held. Have the provider report its usage.",
            },
            /// The model calls of every profile and agent, from the gateway's own records.
            fields: {
                /// The verdict.
                check: Check,
                /// Calls that a model answered in the last hour.
                calls_last_hour: Option<u64>,
                /// Calls that a model answered in the last 24 hours.
                calls_last_day: Option<u64>,
                /// Tokens in the last hour, apart from cached reads.
                tokens_last_hour: Option<u64>,
                /// Tokens in the last 24 hours, apart from cached reads.
                tokens_last_day: Option<u64>,
                /// Cached reads in the last hour.
                cached_tokens_last_hour: Option<u64>,
                /// Cached reads in the last 24 hours.
                cached_tokens_last_day: Option<u64>,
                /// USD in the last hour, for the calls that the gateway has priced.
                cost_last_hour: Option<f64>,
                /// USD in the last 24 hours, for the calls that the gateway has priced.
                cost_last_day: Option<f64>,
                /// The limit on tokens in 24 hours.
                daily_tokens: Option<u64>,
                /// The limit on USD in 24 hours.
                daily_cost: Option<f64>,
                /// Conversations that have been in a loop in the last 10 minutes.
                loops: Option<u64>,
                /// Those whose loop goes on.
                looping: Option<u64>,
            },
        }
    }
}
