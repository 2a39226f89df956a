//! How long a failure can last before the prober acts, in each way of running it.

use std::time::Duration;

use prober_policy::{Thresholds, format_duration};

use super::cron::Job;
use super::scheduler::Scheduler;
use crate::config::Config;

const MINUTE: Duration = Duration::from_mins(1);

/// The figures are those of the first gateway, or else of the first target.
pub(super) async fn describe(config: &Config, chosen: Scheduler) -> String {
    let gateway = config.targets.iter().find(|target| target.home().is_some());
    let (name, limits) = match gateway.or(config.targets.first()) {
        Some(target) => {
            let limits = target.thresholds().await.unwrap_or(target.configured_thresholds.clone());
            (target.name.as_str(), limits.values)
        }
        None => ("a target", Thresholds::default()),
    };
    if limits.max_restarts_per_hour == 0 {
        return format!("The prober never restarts {name}, since max_restarts_per_hour is 0.");
    }
    let is_daemon = !matches!(chosen, Scheduler::Cron(Job::Check) | Scheduler::Tasks);
    let row = |mode: &str, period: Duration, sees_exit: bool, is_chosen: bool| {
        let unseen = if sees_exit { Duration::ZERO } else { period };
        let crash = unseen.saturating_add(confirmation(&limits, period, gateway.is_some()));
        let (crash, hang) = (at_most(crash), at_most(hang(&limits, period)));
        let mark = if is_chosen { " (this setup)" } else { "" };
        format!("\n  {mode:<21}{crash} after a crash, {hang} after a hang shows{mark}")
    };
    let offer = match chosen {
        Scheduler::Cron(Job::Check) if cfg!(target_os = "linux") => {
            "\nFor the daemon, add --systemd. With no service manager, add --cron-daemon, and cron keeps it running."
        }
        Scheduler::Cron(Job::Check) => {
            "\nFor the daemon, use --launchd, or --cron-daemon to have cron keep it running."
        }
        Scheduler::Tasks => "\nFor the daemon, run `prober daemon` as a service.",
        _ => "",
    };
    format!(
        "At worst, the prober begins to restart {name}:{}{}{}{offer}",
        row("with a run a minute", MINUTE, false, !is_daemon),
        row("with the daemon", limits.check_interval, gateway.is_some(), is_daemon),
        further_waits(&limits, gateway.is_some()),
    )
}

/// What the figures leave out, since it depends on how the target is run and on what came before.
fn further_waits(limits: &Thresholds, is_gateway: bool) -> String {
    let mut text = String::new();
    let again = limits.longest_wait_after_restart(is_gateway);
    if !again.is_zero() {
        text += &format!("\nA crash soon after a restart waits up to {} more.", at_most(again));
    }
    if is_gateway {
        text += &format!("\nA supervisor gets {} to go first.", at_most(limits.supervisor_wait));
    }
    text
}

/// From the first probe that finds a target dead to its restart.
fn confirmation(limits: &Thresholds, period: Duration, can_be_certain: bool) -> Duration {
    let rechecks = limits.missed_checks_before_action.saturating_sub(1);
    let wait = match limits.recheck_interval {
        _ if can_be_certain && limits.confirms_quickly => Duration::ZERO,
        Duration::ZERO => period,
        interval => interval,
    };
    wait.saturating_mul(rechecks).max(Duration::from_secs(1))
}

/// The first probe can come a whole period late, and so can the one that finds the wait over.
fn hang(limits: &Thresholds, period: Duration) -> Duration {
    let waited = limits.hung_after.div_duration_f64(period) as u32;
    period.saturating_mul(waited.saturating_add(2).max(limits.missed_checks_before_action))
}

/// A long time is shown in whole minutes, and a worst case must not be rounded down.
fn at_most(span: Duration) -> String {
    let rounding = if span > 2 * MINUTE { Duration::from_secs(59) } else { Duration::ZERO };
    format_duration(span.saturating_add(rounding))
}
