//! The declaration of each setting, from which the reference's tables are generated.

/// A setting's name, its default and its meaning.
///
/// The default is left empty where the code gives it, or there is none, or the setting is required. In words about a
/// default, `{}` stands for the code's value. In a meaning, it stands for the words that the setting may be.
pub(super) type Row = (&'static str, &'static str, &'static str);

/// A kind's name, the settings that it cannot do without, and what its row in a table of kinds says.
pub(super) type Kind = (&'static str, &'static str, &'static str);

pub(super) const TOP: &[Row] = &[
    ("version", "", "The format's version."),
    ("host", "the machine's name", "The host's name in pages."),
    ("incident_dir", "the state folder", "The folder for the [incident logs](#the-incident-logs)."),
    ("ping.url", "", "A [dead man's switch](alerts.md#the-dead-mans-switch)."),
];

pub(super) const TARGET: &[Row] = &[
    ("name", "the kind", "Up to 64 letters, digits, `.`, `-` and `_`."),
    ("kind", "", "{}."),
    ("restart_command", "by kind", "The [graceful restart](recovery.md#how-a-restart-works)."),
    ("start_command", "by kind", "The start, once the old process is gone."),
    ("cwd", "`~`", "The commands' working folder."),
    ("env", "", "Their variables, besides the [inherited ones](security.md#the-environment-of-started-programs)."),
    ("leave_stopped", "", "With `false`, only `prober stop` keeps the target stopped."),
    ("end_leftovers", "", "Whether a restart ends the old process's children."),
    ("work_command", "", "A script that [judges the target's work](targets.md#the-work-command)."),
    ("work_every", "every run", "Its interval."),
    ("work_timeout", "", "Its time limit."),
    ("resource_command", "", "Frees disk or memory [when restarts are not enough](recovery.md#when-restarts-are-not-enough)."),
    ("replace_command", "", "Replaces the agent."),
    ("artifacts", "", "The paths to copy before a replacement."),
];

pub(super) const GATEWAY: &[Row] = &[
    ("home", "the default home", "With a `url` and no `home`, the gateway is remote."),
    ("url", "", "The address of the sidecar, or of the gateway's API."),
    ("token", "`READINESS_TOKEN`, else a JWT", "The secret bearer token for `url`."),
    ("timeout", "{} for the API", "The wait for the sidecar's or the API's answer."),
    ("disk_percent", "", "As `--disk-percent`."),
    ("unanswered_after", "", "As `--unanswered-after`."),
    ("daily_cost", "", "As `--daily-cost`, or `\"off\"`."),
    ("daily_tokens", "", "As `--daily-tokens`, or `\"off\"`."),
    ("on_overspend", "", "`\"pause\"` also applies the brake."),
    ("weekly_note", "", "Whether to send the weekly note."),
    ("canary_every", "never", "The interval between canaries."),
    ("canary_timeout", "", "A canary's time limit."),
    ("sidecar_command", "", "Starts the sidecar when nothing listens at `url`. It needs `home`."),
    ("container", "", "The gateway's Docker container, in place of a `supervisor`."),
    ("supervisor", "[detected](recovery.md#supervisors)", "{}."),
    ("service", "", "The supervisor's name for the gateway."),
];

pub(super) const DISCOVERY: &[Row] = &[
    ("discover", "", "A Service in the prober's namespace, or a whole name such as `gateways.team.svc.cluster.local`. Its SRV records for the port `readiness` are read. For another port, begin with `_PORT._tcp.`."),
    ("name", "the Service's name", "The first part of each gateway's name, of up to 23 characters."),
    ("expect", "every pod that has been seen", "The pods that must exist. A name may hold one range."),
    ("forget_after", "", "How long a departed pod that `expect` does not list is remembered, with its record and any open page."),
    ("name_server", "those in `/etc/resolv.conf`", "An IP address and an optional port. It must answer over TCP."),
];

pub(super) const SNAPSHOTS: &[Row] = &[
    ("backup_every", "{}, or longer to stay under 1% of a core", "With 0, only `prober backup` makes snapshots, and no loss is paged."),
    ("backup_max_age", "`backup_every` plus a day", "The age at which the newest good snapshot is paged."),
    ("backup_dir", "[outside the home](backups.md#where-they-are-kept)", "Each target needs its own."),
    ("include", "", "Paths or patterns to add."),
    ("exclude", "", "Those to leave out."),
    ("keep_daily", "", "How many daily snapshots are kept."),
    ("keep_weekly", "", "How many weekly ones."),
    ("backup_max_size", "", "The space for all snapshots."),
    ("rollback_command", "", "Installs `{version}`, also in `PROBER_OLD_VERSION`, after a failed upgrade."),
    ("after_backup_command", "", "Is given each new snapshot's folder."),
];

pub(super) const HTTP: &[Row] = &[
    ("url", "", "The address to GET, with no proxy or redirect."),
    ("status", "200 to 299", "The expected status, or a list."),
    ("token", "", "A secret bearer token."),
    ("json_field", "", "Keys joined by dots, or a JSON Pointer, into a body of up to 1 MiB."),
    ("json_value", "anything but `null` and `false`", "What that field must hold."),
    ("timeout", "", "The wait for the whole answer."),
];

pub(super) const TMUX: &[Row] = &[
    ("session", "", "The session's exact name, and the default `name`."),
    ("socket", "tmux's `default`", "As for `tmux -L`. Put any `TMUX_TMPDIR` in `env`."),
    ("frozen_after", "", "How long a spinner's timer may stand still."),
    ("stalled_after", "", "How long a working turn may show [nothing new](targets.md#agents-in-tmux) before its page."),
    ("active_for", "", "How long after a keystroke a person counts as active."),
    ("resume", "", "Whether Claude Code resumes its conversation."),
    ("patterns", "built in", "The [screen patterns](targets.md#screen-patterns)."),
];

pub(super) const MAESTRO: &[Row] = &[
    ("agent", "the target's `name`", "The agent's whole name."),
    ("heartbeat_interval", "from `heartbeat-config.json`, else none", "The interval between [heartbeats](teams.md#heartbeats). 0 turns them off."),
    ("missed_heartbeats", "from that file, else 3", "How many the agent may miss."),
    ("replace", "", "Allows a replacement through AI Maestro."),
];

pub(super) const HOST_CHECK: &[Row] = &[
    ("kind", "", "One of those below."),
    ("name", "the kind and subject", "Tells two checks of one subject apart."),
    ("interval", "", "How long a pass stays valid. A failing check is repeated at every run."),
    ("blocks", "", "The targets that are not restarted while it fails. It is repeated before each restart."),
];

/// Each with when it fails.
pub(super) const HOST_CHECK_KINDS: &[Kind] = &[
    ("processes", "program = 'a'", "More than `max` processes, of any user, have that name."),
    ("port", "port = 1", "Nothing accepts a TCP connection."),
    ("hermes_cron", "", "An unpaused job's last run failed or was not delivered, or `cron/jobs.json` is damaged."),
    ("log", "path = 'a', pattern = 'a'", "A recent line matches the regular expression, or one of a list."),
    ("yaml", "path = 'a'", "The file is not one YAML document of up to 1 MiB."),
    ("env_keys", "path = 'a', keys = 'A'", "A key is absent or empty."),
    ("lock_file", "path = 'a'", "The file is that old, and nothing holds it."),
    ("disk", "", "Less is free. `GB` is decimal, and `GiB` binary."),
    ("mcp", "url = 'http://a'", "The server neither answers `initialize` over HTTP nor opens an event stream."),
];

pub(super) const CHANNEL: &[Row] = &[
    ("kind", "", "One of those below."),
    ("name", "the kind, then `discord-2` and so on", "Pages wait under this name."),
    ("min_priority", "", "{}."),
    ("mention", "", "Up to 10 people or roles to [ping](alerts.md#waking-someone)."),
    ("mention_priority", "", "The least priority that pings."),
    ("allow_users", "", "The ids that may send [commands](alerts.md#commands-from-chat)."),
    ("api_url", "the service's own", "The base address of Discord, Telegram, Slack or ntfy."),
];

/// Each with what it requires, if there is a choice in that.
pub(super) const CHANNEL_KINDS: &[Kind] = &[
    ("discord", "webhook_url = 'a'", "`webhook_url`, or `token` and `channel_id`"),
    ("slack", "webhook_url = 'a'", "`webhook_url`, or `token` and `channel_id`"),
    ("telegram", "token = 'a', chat_id = 1", ""),
    ("ntfy", "topic = 'a'", ""),
    ("email", "server = 'a', from = 'a@a.example', to = 'b@a.example'", ""),
    ("webhook", "url = 'a'", "`url` or `webhook_url`"),
    ("command", "command = ['a']", ""),
    ("maestro", "", ""),
];

pub(super) const TEAM: &[Row] = &[
    ("url", "", "The one AI Maestro. A `maestro` target or channel may set it instead."),
    ("project_dir", "`team/` in the state folder", "Holds `.ecos/agent-health/` and `thoughts/shared/handoffs/`."),
    ("from", "", "The prober's name."),
    ("manager", "", "The agent that decides."),
    ("orchestrator", "", "The agent that assigns tasks."),
    ("fallback_dir", "`.ecos/messages` in `project_dir`", "Takes messages while AI Maestro is down."),
    ("approve_by_message", "", "Whether the manager may approve a replacement, or decide a blocker."),
    ("acceptance_criteria", "", "The criteria for tasks that have none."),
    ("emergency_handoff", "", "Whether to make emergency handoffs."),
    ("stand_ins", "any agent", "The agents that may take over tasks."),
    ("reassign_blockers", "", "The types of blocker to settle by rule."),
];

pub(super) const THRESHOLDS: &[Row] = &[
    ("missed_checks_before_action", "", "How many failed probes in a row confirm a failure."),
    ("recheck_interval_seconds", "", "How soon a run probes a dead process again, or 0 for never. Unset, it is 50 ms for a [certain death](recovery.md#confirming-a-crash)."),
    ("hung_after_seconds", "", "How long a target that may be alive must have been failing. Unset, a [proved hang](recovery.md#proving-a-hang) waits less."),
    ("flaky_failures", "", "How many failed probes, in three or more spells, also confirm a failure."),
    ("flaky_checks", "", "Among how many probes those are counted."),
    ("restart_grace_period_seconds", "", "The time allowed for a planned restart, a start or a shutdown."),
    ("supervisor_wait_seconds", "", "The time for a supervisor's own restart."),
    ("stop_timeout_seconds", "", "The time to exit, at each level of a restart. Unset, it is 5 s after a proved hang."),
    ("stable_after_seconds", "", "How long a new process must be healthy."),
    ("max_restarts_per_hour", "", "The budget of restarts. With 0, the prober only pages."),
    ("restart_window_seconds", "", "The budget's period."),
    ("restart_cooldown_seconds", "", "The least time between restarts. Unset, a certain death gets a [back-off](recovery.md#the-budget-and-the-cooldown) instead."),
    ("degraded_after_seconds", "", "How long a lesser fault lasts before its page."),
    ("degraded_restart_after_seconds", "", "How long a stuck platform or scheduler lasts before its one restart. 0 turns that off, also for stuck turns and leaks."),
    ("busy_wait_seconds", "", "How long that restart waits for work in progress. It also bounds [the wait](recovery.md#stuck-turns-and-leaks) for a stuck turn, a leak or replaced code."),
    ("resolve_after_seconds", "", "How long a fault must stay away to be over."),
    ("remind_after_seconds", "", "The time until the first reminder."),
    ("error_burst_threshold", "", "How many ERROR lines in the log are a burst."),
    ("error_burst_window_seconds", "", "The period in which they are counted."),
    ("check_interval_seconds", "", "The time between the daemon's runs."),
];

/// A kind of target, the settings that it cannot do without, and its tables besides [`TARGET`].
pub(super) const TARGET_KINDS: &[(&str, &str, &[&str])] = &[
    ("hermes", "", &["gateway", "snapshots", "discovery"]),
    ("openclaw", "", &["gateway", "snapshots", "discovery"]),
    ("http", "url = 'http://a'", &["http"]),
    ("tmux", "session = 'a'", &["tmux"]),
    ("maestro", "name = 'a'", &["maestro", "team"]),
];
