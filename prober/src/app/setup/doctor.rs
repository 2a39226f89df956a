//! `prober doctor`: tries everything that a run will need, in the environment that cron will give it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context as _, Result};
use futures_util::future::join_all;
use jiff::Timestamp;
use prober_policy::{Condition, RestartCapability, Verdict, format_duration};
use readiness_api::Problem;
use readiness_api::meaning::Effect;

use super::{ADD_A_SWITCH, NO_SWITCH, Paths};
use crate::backup::Place;
use crate::control::TargetControl;
use crate::engine::{Context, DryRun, dry_run};
use crate::kinds::KINDS;
use crate::supervisor::{linger_is_off, needs_linger, needs_root};
use crate::sys::account::{Account, own_home, own_uid};
use crate::sys::command::Launch;
use crate::sys::console::print;
use crate::sys::fs::prepare_folder;
use crate::target::{DoctorReport, Operation, Target};

const CRON_SETS: [&str; 3] = ["HOME", "LOGNAME", "USER"];
/// A last run older than this means that nothing runs the prober.
const LONGEST_INTERVAL: jiff::SignedDuration = jiff::SignedDuration::from_mins(20);

/// The variables that change what is checked, and their settings. They are passed on, with a warning.
fn variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.iter().flat_map(|kind| (kind.variables)())
}

/// Runs `prober doctor --here` as cron would, with `arguments` to choose the targets.
pub(crate) async fn as_cron_would(
    paths: &Paths,
    config_exists: bool,
    arguments: Vec<OsString>,
) -> Result<Verdict> {
    let mut command = tokio::process::Command::new(&paths.prober);
    command.args(["doctor", "--here", "--state-dir"]).arg(&paths.state_dir).args(arguments);
    if config_exists {
        command.arg("--config").arg(&paths.config);
    }
    if cfg!(unix) {
        let kept = CRON_SETS.into_iter().chain(variables().map(|(variable, _)| variable));
        command.env_clear().envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("PATH", "/usr/bin:/bin"), ("SHELL", "/bin/sh")]);
    }
    Ok(match command.status().await.context("cannot run the checks")?.code() {
        Some(0) => Verdict::Well,
        Some(1) => Verdict::Degraded,
        _ => Verdict::Unknown,
    })
}

/// Exits 1 if anything failed. A warning alone is 0.
pub(crate) async fn here(paths: &Paths, context: &Context) -> Verdict {
    let mut report = DoctorReport::default();
    check_config(&mut report, paths, context);
    check_state_folder(&mut report, context.store.dir());
    if own_home().join(".config/systemd/user/prober.service").exists() {
        check_linger(&mut report, "the prober", None);
    }
    for target in &context.config.targets {
        let previewed = dry_run(context, target).await;
        check_target(&mut report, target, &previewed);
        target.kind.doctor(context.for_target(target), &previewed.probe, &mut report).await;
        check_snapshots(&mut report, TargetControl { context, target }).await;
    }
    for fault in context
        .own_faults()
        .iter()
        .filter(|it| it.id.is(Problem::Schedule) || it.id.is(Problem::RunStalled))
    {
        report.fail("schedule", &fault.summary, &fault.advice.text);
    }
    for program in super::scheduler::scheduled_programs(paths).await {
        let mend = "Run `prober init --uninstall`, and then `prober init --install`.";
        let launch = Launch { argv: vec![program.into()], ..Launch::default() };
        if let Err(cause) = crate::sys::release::require_same(launch).await {
            report.fail("schedule", cause, mend);
        }
    }
    check_for_unwatched(&mut report, context).await;
    if context.config.channels.is_empty() {
        report.warn(
            "channels",
            "there is none, so no page could reach anyone",
            "Add a [[channel]] to the config.",
        );
    }
    super::channels::check(&mut report, context).await;
    let config = &context.config;
    if config.ping.is_none() {
        report.warn("dead man's switch", format!("there is none, so {NO_SWITCH}"), ADD_A_SWITCH);
    }
    config.targets.iter().for_each(|target| check_commands(&mut report, target));
    if let Some(folder) = &config.incident_dir {
        report.writable_folder("incident_dir", folder);
    }
    config.team.doctor(&mut report, &config.targets, &context.http).await;
    print(format_args!("\n{} failed, {} to look at.", report.failures, report.warnings));
    if report.failures == 0 { Verdict::Well } else { Verdict::Degraded }
}

fn check_config(report: &mut DoctorReport, paths: &Paths, context: &Context) {
    let path = paths.config.display();
    match (&context.config.broken, paths.config.metadata()) {
        (Some(error), _) => report.fail(
            "config",
            error,
            "Mend it. Until then the last good one is in force, and is what is checked below.",
        ),
        (None, Err(_)) => report.warn(
            "config",
            format!("there is no {path}, so the defaults apply"),
            "Run `prober init`.",
        ),
        (None, Ok(file)) if open_to_others(&file) => {
            report.warn(
                "config",
                format!("other users can read or write {path}"),
                format!("If it holds a secret: chmod 600 {path}"),
            );
        }
        (None, Ok(_)) => report.ok("config", path),
    }
    let text = readiness_probes::files::read_text(&paths.config, 1 << 20)
        .unwrap_or_default()
        .to_lowercase();
    for (variable, setting) in
        variables().filter(|(variable, _)| std::env::var_os(variable).is_some())
    {
        if !text.lines().any(|line| line.trim_start().starts_with(setting)) {
            report.warn(
                "environment",
                format!("{variable} is set here, but will not be in a scheduled run"),
                format!("Set the target's `{setting}`."),
            );
        }
    }
}

async fn check_for_unwatched(report: &mut DoctorReport, context: &Context) {
    let watched: Vec<_> =
        context.config.listed.iter().filter_map(|target| Some(target.home()?.id())).collect();
    let finders = KINDS.iter().filter_map(|kind| kind.find_homes);
    let homes = join_all(finders.map(|find| find())).await.concat();
    for home in homes.iter().filter(|home| !watched.contains(&home.id())) {
        let found = format!("no target watches the gateway of {}", home.path().display());
        report.warn(
            "targets",
            found,
            format!(
                "Add a [[target]] with kind = \"{}\" and that `home`, unless it is no longer used.",
                home.kind().name()
            ),
        );
    }
}

fn open_to_others(file: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::mode(file) & 0o006 != 0;
    #[cfg(not(unix))]
    return file.is_dir();
}

fn check_state_folder(report: &mut DoctorReport, dir: &Path) {
    match prepare_folder(dir) {
        Ok(()) => report.ok("state folder", dir.display()),
        Err(error) => {
            let mend = "Free some space, give it to this user, or choose another with --state-dir.";
            report.fail(
                "state folder",
                format!("cannot write in {}: {error}", dir.display()),
                mend,
            );
        }
    }
}

fn check_target(report: &mut DoctorReport, target: &Target, previewed: &DryRun) {
    let (name, seen) = (&target.name, previewed.probe.seen());
    match seen.condition {
        Condition::Up => report.ok(name, &seen.summary),
        Condition::Unknown => report.fail(
            name,
            &seen.summary,
            "Check its settings, and run the prober as the user that it runs as.",
        ),
        _ => report.warn(
            name,
            &seen.summary,
            format!("The prober {}.", previewed.result.status.next),
        ),
    }
    // The sidecar and the host checks have lines of their own.
    for fault in
        seen.faults.iter().filter(|it| !it.is_independent() && it.effect != Effect::Explains)
    {
        report.warn(name, &fault.summary, &fault.advice.text);
    }
    previewed.probe.risks.iter().for_each(|risk| report.warn(name, &risk.found, &risk.mend));
    check_restart_path(report, target, previewed);
    if let Some(Operation::Command(command)) = &previewed.probe.actions.halt
        && needs_linger(command)
    {
        check_linger(report, name, command.account.as_ref());
    }

    let subject = format!("{name} schedule");
    let mend = "Run `prober init --install`, and see that the scheduler or the daemon is running.";
    match previewed.last_run.map(|at| Timestamp::now().duration_since(at)) {
        None => report.warn(
            &subject,
            "it has never been checked",
            "The first run comes within a minute of `prober init --install`.",
        ),
        Some(age) if age > LONGEST_INTERVAL => report.warn(
            &subject,
            format!("its last check was {} ago", format_duration(age.unsigned_abs())),
            mend,
        ),
        Some(age) => {
            report.ok(&subject, format!("last checked {} ago", format_duration(age.unsigned_abs())))
        }
    }
}

async fn check_snapshots(report: &mut DoctorReport, control: TargetControl<'_>) {
    let Ok(Place { home, folder, .. }) = Place::of(control.context.for_target(control.target))
    else {
        return;
    };
    let subject = format!("{} snapshots", control.target.name);
    if folder.starts_with(home) {
        let found = format!("{} is in the home, and would be lost with it", folder.display());
        report.warn(&subject, found, "Set `backup_dir` to a folder outside the home.");
    } else {
        report.ok(&subject, folder.display());
    }
    match control.set_aside().await {
        Ok(set_aside) if set_aside.0.is_empty() => {}
        Ok(set_aside) => {
            report.warn(&subject, set_aside, "Delete them once you are sure of the restore.")
        }
        Err(cause) => {
            report.fail(&subject, format!("{cause:#}"), "Run the prober as the home's owner.")
        }
    }
}

fn check_linger(report: &mut DoctorReport, name: &str, account: Option<&Account>) {
    match linger_is_off(account) {
        Some(mend) => report.warn(
            "linger",
            format!("{name} is a user's unit, so it stops when that user logs out"),
            format!("Run `{mend}`."),
        ),
        None => report.ok("linger", format!("{name} goes on after a logout")),
    }
}

fn check_restart_path(report: &mut DoctorReport, target: &Target, previewed: &DryRun) {
    let (subject, probe) = (format!("{} restart", target.name), &previewed.probe);
    let is_wanted = target.home().is_some() || target.commands.has_any();
    match (&probe.facts.capability, probe.actions.principal()) {
        _ if probe.seen().condition == Condition::Unknown => {}
        _ if !target.kind.is_service() => {}
        (RestartCapability::None(reason), _) if is_wanted => {
            report.fail(&subject, reason, "Until that is mended, the prober only pages.")
        }
        (RestartCapability::None(reason), _) if target.kind.needs_no_command() => {
            report.warn(&subject, reason, "While that is so, the prober only pages.")
        }
        (RestartCapability::None(_), _) | (_, None) => {
            report.ok(&subject, "no command is set, so the prober only pages")
        }
        (_, Some(Operation::Command(command)))
            if command.cwd.as_ref().is_some_and(|cwd| !cwd.is_dir()) =>
        {
            report.fail(&subject, "its `cwd` is not a folder", "Mend the target's `cwd`.");
        }
        (_, Some(Operation::Command(command))) if own_uid() != 0 && needs_root(command) => {
            let mend = "Run the prober as root, allow it in polkit, or set a `restart_command` that uses `sudo -n`.";
            report.warn(&subject, format!("`{}` usually needs root", command.shown()), mend);
        }
        (_, Some(_)) if let Some(reason) = probe.seen().why_no_restart() => report.warn(
            &subject,
            reason,
            "The prober starts it once it is gone, and only pages for a hang.",
        ),
        (_, Some(command @ Operation::Command(_))) => report.ok(&subject, command),
        (_, Some(call)) => report.ok(&subject, format!("through {call}")),
    }
}

fn check_commands(report: &mut DoctorReport, target: &Target) {
    let escalation = &target.escalation;
    let commands = [
        ("work_command", target.work_command.as_ref().map(|command| &command.argv)),
        ("resource_command", escalation.resource_command.as_ref()),
        ("replace_command", escalation.replace_command.as_ref()),
    ];
    for (setting, argv) in commands {
        let subject = format!("{} {setting}", target.name);
        match argv.map(|argv| target.commands.launch(argv)) {
            Some(Ok(launch)) => report.ok(&subject, launch.shown()),
            Some(Err(cause)) => report.fail(&subject, cause, "Give its whole path."),
            None => {}
        }
    }
    for path in escalation.artifacts.iter().filter(|path| !path.exists()) {
        let found = format!("there is no {}", path.display());
        report.warn(&format!("{} artifacts", target.name), found, "Mend the target's `artifacts`.");
    }
}
