//! A gateway whose home is on this machine.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use prober_policy::{
    Condition, Finding, FindingEffect, Observation, PendingFor, Priority, RestartCapability, Start,
};
use readiness_api::{Detail, ProcessState, Report};
use readiness_probes::{Look, Options};

use super::check_settings::InForce;
use super::death::LastAlive;
use super::home::{AbandonedUpdate, GatewayHome, HomeState, ReadState, RunProbes};
use super::progress::WatchedStart;
use super::restart::Restarter;
use super::{Gateway, GatewayNotes, Product, findings, report};
use crate::sys::children::Detachment;
use crate::sys::command::Launch;
use crate::sys::console::one_line;
use crate::sys::http::ProbeError;
use crate::sys::{clock, processes};
use crate::target::{Depth, Operation, ProbeContext, ProbeResult, Target};

const SIDECAR: &str = "sidecar";
/// For this long after a boot, a sidecar may simply not have been started yet.
const BOOTING_FOR: Duration = Duration::from_mins(5);

pub(super) async fn probe<P: Product>(
    gateway: &Gateway<P>,
    home: &GatewayHome<P>,
    cx: &ProbeContext<'_>,
    notes: &mut GatewayNotes,
) -> Result<ProbeResult> {
    let polled = gateway.fetch_report(cx.http, cx.store.dir()).await.and_then(|report| {
        if report.has(Detail::ReportStale) {
            return Err(ProbeError::OwnFault("it has stopped refreshing".into()));
        }
        let foreign = || ProbeError::OwnFault("it watches another home".into());
        gateway.is_reported_by(&report).then_some(report).ok_or_else(foreign)
    });
    let InForce { mut options, variables, faults } = gateway.checks.in_force(&cx.target.commands);
    options.api_timeout = gateway.timeout.unwrap_or(options.api_timeout);
    let rejudged = polled.as_ref().ok().cloned().map(|mut report| {
        gateway.checks.rejudge(&mut report, &options);
        report
    });
    let (state, look, source) = read_gateway(home, &options, rejudged, notes).await?;
    notes.error_log = Some(state.error_log);
    if matches!(state.process, ProcessState::Alive | ProcessState::Starting | ProcessState::Hung) {
        notes.elsewhere = Some(!state.visible);
    }

    let has_never_run = look.report.has(Detail::NoGateway);
    let mut probe = ProbeResult { has_never_run, ..report::interpret(look, source) };
    // Otherwise such a home is never started, since it may be the wrong one.
    if has_never_run && cx.target.controls(cx.store).awaits_start() {
        let seen = &mut probe.observation;
        (seen.condition, seen.summary) = (Condition::Dead, "restored, and not yet started".into());
    }
    if let (Condition::Up, Some((report, _))) = (probe.observation.condition, &probe.report)
        && P::LISTS_ALL_PLATFORMS
    {
        let lost = notes.platforms.update(probe.observation.instance.as_ref(), report);
        probe.observation.findings.extend(lost);
    }
    add_home_state(&mut probe.observation, &state, P::KIND.name());
    probe.observation.findings.extend(faults);
    // A start that should be visible and is not has ended.
    let start = state.start.clone().filter(|it| it.is_visible || notes.elsewhere == Some(true));
    let grace = cx.thresholds.restart_grace_period;
    probe.observation.progressing_for =
        WatchedStart::update(&mut notes.start, start, grace, &clock::now());
    LastAlive::update(&mut notes.last_alive, &probe, state.recorded, notes.error_log);

    let process = state.recorded.filter(|_| state.visible);
    probe.actions.process = process;
    let is_ancestor = process.is_some_and(|process| processes::is_own_ancestor(process.pid));
    let may_act = probe.may_need_restart();
    let restarter =
        Restarter { target: cx.target, gateway, home, state: &state, elsewhere: notes.elsewhere };
    if probe.observation.is_alive() {
        restarter.place(&mut notes.placement, cx.thresholds).await;
    }
    if is_ancestor {
        probe.observation.capability =
            RestartCapability::None("the prober runs inside this gateway".into());
    } else if probe.observation.condition != Condition::Unknown
        && (may_act || cx.depth == Depth::Thorough)
    {
        restarter.test_config(&mut probe.observation, &mut notes.config_test).await;
        let placement = notes.placement.as_ref();
        let actions = restarter.recovery_actions(&mut probe, placement, cx.thresholds).await;
        probe.set_actions(actions);
        restarter.weigh_death(&mut probe.observation, placement, cx).await;
    }
    if let (Condition::Stopped, Some(placement)) =
        (probe.observation.condition, &mut notes.placement)
    {
        placement.record_stop(probe.observation.instance.as_deref());
    }
    if is_ancestor || std::env::var_os(P::HELPER_VARIABLE).is_some() {
        let (name, title) = (P::KIND.name(), P::KIND.title());
        let finding = Finding::new(
            format!("{name}_cron"),
            format!("the prober is run by {title}, and would stop with it"),
            format!(
                "Run it from the system's cron, not {title}'s: `prober init` prints the lines."
            ),
        );
        probe.observation.findings.push(finding.paged(Priority::Normal, PendingFor::Zero));
    }
    probe.actions.owner = home.owner();
    probe.actions.detachment =
        Some(Detachment { helper_variable: P::HELPER_VARIABLE, background: state.background });
    if gateway.url.is_some() {
        add_sidecar_fault(&mut probe, cx.target, gateway, polled.err(), variables, notes);
    }
    Ok(probe)
}

/// The sidecar's report is used while it says what we see ourselves: that this very process is alive.
/// Anything that could lead to an action is probed afresh.
async fn read_gateway<P: Product>(
    home: &GatewayHome<P>,
    options: &Options,
    mut polled: Option<Report>,
    notes: &GatewayNotes,
) -> Result<(HomeState, Look, &'static str)> {
    let read_state = || home.run(ReadState { error_log: notes.error_log });
    let run_probes = || home.run(RunProbes { options: options.clone() });
    let instance_in = |report: &Report| {
        report.readiness.checks.process.as_ref().and_then(|process| process.instance.clone())
    };
    let mut state = read_state().await?;
    let agrees = |polled: &mut Report| {
        [polled.process_state(), state.process] == [ProcessState::Alive; 2]
            && instance_in(polled) == state.instance
    };
    if let Some(report) = polled.take_if(agrees) {
        // A report names no cause and no profile, and a page must.
        let has_news = !report.status.is_ok() || report.has(Detail::Paused);
        let own = if has_news { run_probes().await.unwrap_or_default() } else { Look::default() };
        return Ok((state, Look { report, ..own }, "the sidecar"));
    }
    let mut look = run_probes().await?;
    let report = &mut look.report;
    if report.process_state() != state.process || instance_in(report) != state.instance {
        state = read_state().await?;
    }
    // What is signalled must be what was judged.
    anyhow::ensure!(instance_in(report) == state.instance, "its process is just changing");
    // Only the sidecar checks the whole database, and remembers which file it was.
    let checks = &mut report.readiness.checks;
    if let Some(polled) = polled.filter(|_| checks.state_db.is_ok()) {
        checks.state_db = polled.readiness.checks.state_db;
        report.sum_up();
    }
    Ok((state, look, "the prober's own probes"))
}

fn add_home_state(seen: &mut Observation, state: &HomeState, program: &str) {
    seen.planned_restart.clone_from(&state.plan);
    seen.new_errors = state.new_errors.count;
    seen.last_error = state.new_errors.last.as_ref().map(|words| one_line(words, 200));
    seen.starts = (!state.starts.is_empty())
        .then(|| state.starts.iter().map(|&(at, planned)| Start { at, planned }).collect());
    seen.inherited_restarts.clone_from(&state.inherited_restarts);
    // A gateway that is stuck cannot record the stop that it was asked for.
    match seen.condition {
        Condition::Hung if state.stop_requested => {
            seen.hold = Some(format!("`{program} gateway stop` was run, and it has not gone"))
        }
        Condition::Dead if state.stop_requested => {
            (seen.condition, seen.summary) = (Condition::Stopped, "stopped on purpose".into());
        }
        _ => {}
    }
    if state.settings_changed {
        // Someone has been mending it, so it may start now.
        seen.findings.retain(|finding| finding.key != findings::STARTUP_FAILED);
    }
    if let Some(AbandonedUpdate { summary, advice }) = &state.abandoned_update {
        seen.findings.push(Finding::new("abandoned_update", summary, advice));
    }
}

/// A missing sidecar is a finding of its own. The gateway is still watched, and is not touched for it.
fn add_sidecar_fault<P: Product>(
    probe: &mut ProbeResult,
    target: &Target,
    gateway: &Gateway<P>,
    error: Option<ProbeError>,
    variables: Vec<(String, OsString)>,
    notes: &mut GatewayNotes,
) {
    let now = clock::now();
    let Some(error) = error else {
        notes.sidecar_seen_in_boot = Some(now.boot);
        return;
    };
    let restart =
        gateway.sidecar_command.as_ref().filter(|_| matches!(error, ProbeError::NotListening));
    let launch = restart.and_then(|argv| target.commands.launch(argv).ok());
    let (effect, advice) = match launch {
        Some(_) => (
            FindingEffect::Repairable,
            "The prober starts it again, unless paused, and meanwhile looks for itself.",
        ),
        None => (
            FindingEffect::Independent,
            "Start or restart readiness-server, or run `prober doctor`. Meanwhile the prober looks for itself.",
        ),
    };
    // Its first start, after `init` or a boot, is no news.
    let is_due = launch.is_some() || Duration::from_millis(now.uptime_ms) < BOOTING_FOR;
    let pending_for = if is_due && notes.sidecar_seen_in_boot != Some(now.boot) {
        PendingFor::HungAfter
    } else {
        PendingFor::Zero
    };
    let finding = Finding::new(SIDECAR, format!("the sidecar gives no report: {error}"), advice);
    probe
        .observation
        .findings
        .push(finding.paged(Priority::Normal, pending_for).with_effect(effect));
    if let Some(launch) = launch {
        let mut launch = Launch { account: probe.actions.owner.account.clone(), ..launch };
        launch.env.extend(variables);
        probe.actions.repairs.insert(SIDECAR.into(), Operation::Command(launch));
    }
}
