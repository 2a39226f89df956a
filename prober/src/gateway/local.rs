//! A gateway whose home is on this machine.

use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::{Condition, Facts, Fault, RestartCapability, Start, Stretch, is_telegram};
use readiness_api::meaning::Wait;
use readiness_api::{Detail, Problem, ProcessState, Report};
use readiness_probes::usage::Ledger;
use readiness_probes::{Cause, Look, Options};

use super::check_settings::InForce;
use super::death::LastAlive;
use super::home::{
    AbandonedUpdate, GatewayHome, HomeState, ReadInventory, ReadState, RunProbes, TranslateInstance,
};
use super::origin::KnownOrigin;
use super::progress::WatchedStart;
use super::restart::Restarter;
use super::stillness::{Activity, WatchedHang};
use super::{Gateway, GatewayNotes, Product, code, inventory, report};
use crate::backup::Status;
use crate::store::Store;
use crate::supervisor::{Ending, Placement};
use crate::sys::children::Detachment;
use crate::sys::console::one_line;
use crate::sys::http::ProbeError;
use crate::sys::{clock, processes};
use crate::target::{Depth, Operation, ProbeContext, ProbeResult, Target, TargetContext};

/// For this long after a boot, a sidecar may simply not have been started yet.
const BOOTING_FOR: Duration = Duration::from_mins(5);
/// A sidecar's report has caught up with a change within this long.
const SIDECAR_LAG: Duration = Duration::from_secs(2);
/// By then even its slowest check has looked again, or is reported as stuck.
const LONGEST_SIDECAR_LAG: Duration = Duration::from_secs(5);

pub(super) async fn probe<P: Product>(
    gateway: &Gateway<P>,
    home: &GatewayHome<P>,
    cx: &ProbeContext<'_>,
    notes: &mut GatewayNotes,
) -> Result<ProbeResult> {
    let now = clock::now();
    if let Some(last) = notes.probed_at.replace(now.clone()) {
        notes.sleeps.notice(last.wall, now.wall, now.awake_since(&last));
    }
    gateway.supervision.learn_secrets().await;
    let poll = async || {
        let report = gateway.fetch_report(cx.http, cx.store.dir()).await?;
        if report.has(Detail::ReportStale) {
            return Err(ProbeError::OwnFault("it has stopped refreshing".into()));
        }
        let foreign = || ProbeError::OwnFault("it watches another home".into());
        let report = gateway.is_reported_by(&report).then_some(report).ok_or_else(foreign)?;
        Ok(with_our_instance(home, report).await)
    };
    let mut polled = poll().await;
    while polled.as_ref().is_ok_and(|it| may_predate_restore(it, cx)) {
        tokio::time::sleep(SIDECAR_LAG / 10).await;
        polled = poll().await;
    }
    let InForce { mut options, variables, faults } = gateway.checks.in_force(&cx.target.commands);
    options.api_timeout = gateway.timeout.unwrap_or(options.api_timeout);
    let rejudge = |mut report| {
        gateway.checks.rejudge(&mut report, &options);
        report
    };
    let read = async |polled: Option<Report>| {
        read_gateway(home, options.clone(), polled.map(rejudge), notes, cx.store).await
    };
    let mut found = read(polled.as_ref().ok().cloned()).await?;
    if lacks_subject(&found.1.0) {
        tokio::time::sleep(SIDECAR_LAG).await;
        found = read(poll().await.ok()).await?;
    }
    let (state, (look, ledger), source) = found;
    notes.error_log = Some(state.error_log);
    if matches!(state.process, ProcessState::Alive | ProcessState::Starting | ProcessState::Hung) {
        notes.elsewhere = Some(!state.visible);
    }

    let mut probe = report::probe_of(look, source);
    probe.ledger = ledger.map(Box::new);
    let facts = &mut probe.facts;
    add_home_state(facts, &state, P::KIND.name());
    facts.faults.extend(faults);
    if let Ok(polled) = &polled {
        let witnessed = gateway.witnessed(polled, &mut notes.reported_at, cx.http, cx.store.dir());
        facts.witnessed = witnessed.await.unwrap_or_default();
        let is_alive = polled.process_state() == ProcessState::Alive;
        facts.up_at = facts.up_at.max(polled.checked_at.filter(|_| is_alive));
    }
    if let (Ending::Told(from), []) = (state.ending, &facts.witnessed[..])
        && matches!(state.process, ProcessState::Dead | ProcessState::Stopped)
    {
        facts.witnessed.push(Stretch { from, to: None });
    }
    // A start that should be visible and is not has ended.
    let start = state.start.clone().filter(|it| it.is_visible || notes.elsewhere == Some(true));
    let grace = cx.thresholds.restart_grace_period;
    probe.facts.progressing_for =
        WatchedStart::update(&mut notes.start, start, grace, &clock::now());
    LastAlive::update(&mut notes.last_alive, &probe, state.recorded, notes.error_log);

    let code_changed = take_inventory(home, &mut probe, state.visible, notes).await;
    probe.facts.code.is_maintained = cx.target.controls(cx.store).is_maintained();
    // Maintenance makes its own trial, and an update that is under way has yet to finish its work.
    let is_left_alone = probe.facts.code.is_maintained || state.plan.is_some();
    let untried = code_changed.filter(|it| notes.code.loads_as_of != Some(*it) && !is_left_alone);

    let process = state.recorded.filter(|_| state.visible);
    probe.actions.process = process;
    let activity = match process.filter(|_| probe.seen().condition == Condition::Hung) {
        Some(process) => {
            let is_suspended = probe.facts.report().is_some_and(|it| it.has(Detail::Suspended));
            Activity::measure(process, is_suspended).await
        }
        None => None,
    };
    probe.facts.stillness = WatchedHang::update(&mut notes.hang, activity, &clock::now());
    let is_ancestor = process.is_some_and(|process| processes::is_own_ancestor(process.pid));
    let is_restored = probe.facts.has_never_run() && cx.target.controls(cx.store).awaits_start();
    let may_act = probe.seen().may_need_restart();
    let (target, elsewhere, is_alive) = (cx.target, notes.elsewhere, probe.seen().is_alive());
    let mut restarter = Restarter { target, gateway, home, state: &state, elsewhere, origin: None };
    if is_alive {
        restarter.place(&mut notes.placement, probe.seen().condition, cx.thresholds).await;
    }
    if notes.placement.as_ref().is_some_and(Placement::is_supervised) {
        notes.origin = None;
    } else {
        let (living, folder) = (process.filter(|_| is_alive), target.folder(cx.store));
        restarter.origin = KnownOrigin::find(&mut notes.origin, living, home, &folder).await;
    }
    if let Some(origin) = &mut restarter.origin {
        origin.prepare(home, &target.commands).await;
        probe.facts.faults.extend(origin.fault(is_alive));
        probe.to_keep = origin.to_keep();
        if cx.depth == Depth::Thorough && is_alive {
            probe.risks.extend(origin.risk(home, &target.commands).await);
        }
    }
    if is_ancestor {
        probe.facts.capability =
            RestartCapability::None("the prober runs inside this gateway".into());
    } else if (probe.seen().condition != Condition::Unknown || is_restored)
        && (may_act || untried.is_some() || cx.depth == Depth::Thorough)
    {
        let refused = restarter.test_config(&probe.seen(), &mut notes.config_test).await;
        probe.facts.faults.extend(refused);
        let placement = notes.placement.as_ref();
        let actions = restarter.recovery_actions(&mut probe, placement, cx.thresholds).await;
        probe.set_actions(actions);
        if untried.is_some() || cx.depth == Depth::Thorough {
            probe.actions.program = restarter.program(probe.actions.start.as_ref()).await;
        }
        if let Some(program) = probe.actions.program.as_ref().filter(|_| untried.is_some()) {
            match code::trial(home, program).await {
                Ok(_) => notes.code.loads_as_of = untried,
                Err(cause) => probe.facts.faults.push(code::broken_program(&cause)),
            }
        }
        if probe.seen().is_gone || is_restored {
            probe.facts.other_starter = restarter.find_other_starter(cx).await;
        }
    }
    if let Some(placement) =
        notes.placement.as_mut().filter(|_| may_act && probe.seen().stop_proof.is_some())
    {
        placement.record_stop(probe.facts.instance.as_deref());
    }
    if is_ancestor || std::env::var_os(P::HELPER_VARIABLE).is_some() {
        let summary = format!("the prober is run by {}, and would stop with it", P::KIND.title());
        probe.facts.faults.push(Fault::new(Problem::RunByGateway, summary));
    }
    probe.actions.owner = home.owner();
    probe.actions.detachment =
        Some(Detachment { helper_variable: P::HELPER_VARIABLE, background: state.background });
    if gateway.url.is_some() {
        add_sidecar_fault(&mut probe, cx.target, gateway, polled.err(), variables, notes);
    }
    Ok(probe)
}

/// Whether a report may have the faults of files that a restore has just replaced. The process is not waited for,
/// since the sidecar is believed only where it agrees with us about that.
fn may_predate_restore(report: &Report, cx: &ProbeContext<'_>) -> bool {
    let cx = TargetContext { target: cx.target, http: cx.http, store: cx.store };
    let is_recent = |at| Timestamp::now().duration_since(at).unsigned_abs() < LONGEST_SIDECAR_LAG;
    let has_fault =
        report.checks().any(|(name, it)| !it.is_ok() && !matches!(name, "process" | "gateway"));
    has_fault && Status::load(cx).restored_at.is_some_and(is_recent)
}

/// A sidecar in a container knows the home by another path, and so has another name for the same process.
async fn with_our_instance<P: Product>(home: &GatewayHome<P>, mut report: Report) -> Report {
    if let Some(home_id) = report.home_id.clone().filter(|id| id != home.0.id())
        && let Some(process) = &mut report.readiness.checks.process
        && let Some(instance) = process.instance.clone()
        && let Ok(Some(ours)) = home.run(TranslateInstance { home_id, instance }).await
    {
        process.instance = Some(ours);
    }
    report
}

/// Adds what a gateway that is up has. Returns when its code changed, if that was after its start.
async fn take_inventory<P: Product>(
    home: &GatewayHome<P>,
    probe: &mut ProbeResult,
    is_visible: bool,
    notes: &mut GatewayNotes,
) -> Option<SystemTime> {
    let report = probe.facts.report().filter(|_| probe.seen().condition == Condition::Up)?;
    let (mut found, changed) = home.run(ReadInventory {}).await.ok()?;
    inventory::complete::<P>(&mut found, report);
    inventory::make_fit(&mut found, &mut notes.fit_names);
    // In another namespace, its paths mean other files.
    let (facts, changed) = (&mut probe.facts, changed.filter(|_| is_visible));
    (facts.inventory, facts.code.has_changed) = (Some(found.into()), changed.is_some());
    facts.code.imports = notes.code.judge_imports(facts, home).await;
    changed
}

/// The sidecar's report is used while it says what we see ourselves: that this very process is alive.
/// Anything that could lead to an action is probed afresh.
async fn read_gateway<P: Product>(
    home: &GatewayHome<P>,
    mut options: Options,
    mut polled: Option<Report>,
    notes: &GatewayNotes,
    store: &Store,
) -> Result<(HomeState, (Look, Option<Ledger>), &'static str)> {
    // The sidecar's limits are the ones that its report was judged by.
    if let Some(usage) = polled.as_ref().and_then(|it| it.readiness.checks.usage.as_ref()) {
        (options.daily_cost, options.daily_tokens) = (usage.daily_cost, usage.daily_tokens);
    }
    let read_state = || home.run(ReadState { error_log: notes.error_log });
    let run_probes = || {
        let (options, sleeps) = (options.clone(), notes.sleeps.clone());
        home.run(RunProbes { options, ledger: home.stored_ledger(store), sleeps })
    };
    let instance_in = |report: &Report| {
        report.readiness.checks.process.as_ref().and_then(|process| process.instance.clone())
    };
    let mut state = read_state().await?;
    let agrees = |polled: &mut Report| {
        [polled.process_state(), state.process] == [ProcessState::Alive; 2]
            && instance_in(polled) == state.instance
    };
    if let Some(mut report) = polled.take_if(agrees) {
        // A report names no cause and no profile, and a page must.
        let has_news = !report.status.is_ok() || report.has(Detail::Paused);
        let (own, ledger) =
            if has_news { run_probes().await.unwrap_or_default() } else { Default::default() };
        // The sidecar has yet to see that a pause has just been ended.
        if own.report.process_state() == ProcessState::Alive && report.has(Detail::Paused) {
            report.readiness.checks.gateway.check = own.report.readiness.checks.gateway.check;
            report.sum_up();
        }
        return Ok((state, (Look { report, ..own }, ledger), "the sidecar"));
    }
    let (mut look, ledger) = run_probes().await?;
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
    Ok((state, (look, ledger), "the prober's own probes"))
}

/// Whether the sidecar reports a fault whose subject our own probes do not find. It has probably just ended, and
/// with no subject it would be paged as a new one.
fn lacks_subject(look: &Look) -> bool {
    use Detail::{
        BotRefused, ChatFailing, FallbackAnswering, JobFailed, JobUndelivered, McpServerFailed,
        SecondPoller,
    };
    look.report.checks().any(|(name, check)| {
        let is_its = |it: &Cause| {
            it.check == name && it.subject.is_some() && it.profile.is_some() == check.other_profile
        };
        matches!(
            check.detail,
            Some(
                BotRefused
                    | ChatFailing
                    | FallbackAnswering
                    | JobFailed
                    | JobUndelivered
                    | McpServerFailed
                    | SecondPoller
            )
        ) && !look.causes.iter().any(is_its)
    })
}

fn add_home_state(facts: &mut Facts, state: &HomeState, program: &str) {
    facts.announcement.clone_from(&state.plan);
    facts.new_errors = state.new_errors.count;
    facts.last_error = state.new_errors.last.as_ref().map(|words| one_line(words, 200));
    facts.starts = (!state.starts.is_empty())
        .then(|| state.starts.iter().map(|&(at, planned)| Start { at, planned }).collect());
    let has_bot =
        facts.report().is_some_and(|it| it.platforms.keys().any(|name| is_telegram(name)));
    facts.dropped_messages_at =
        state.starts.last().map(|(at, _)| *at).filter(|_| state.drops_messages && has_bot);
    facts.inherited_restarts.clone_from(&state.inherited_restarts);
    facts.stop_command = state.stop_requested.then(|| format!("{program} gateway stop"));
    facts.settings_changed = state.settings_changed;
    // A new process writes the heartbeat too.
    facts.up_at = state.heartbeat.filter(|_| state.process == ProcessState::Dead);
    if let Some(AbandonedUpdate { summary, advice }) = &state.abandoned_update {
        facts.faults.push(Fault::new(Problem::UpdateAbandoned, summary).advised(advice));
    }
}

/// A missing sidecar is a fault of its own. The gateway is still watched, and is not touched for it.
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
    let is_gone = matches!(error, ProbeError::NotListening);
    let launch = is_gone.then(|| gateway.sidecar_launch(target)?.ok()).flatten();
    let mut fault = Fault::new(Problem::Sidecar, format!("the sidecar gives no report: {error}"));
    // Its first start, after `init` or a boot, is no news.
    let is_due = launch.is_some() || Duration::from_millis(now.uptime_ms) < BOOTING_FOR;
    if is_due && notes.sidecar_seen_in_boot != Some(now.boot) {
        fault.wait = Wait::Short;
    }
    if let Some(mut launch) = launch {
        let advice = "The prober starts it again, unless paused, and meanwhile looks for itself.";
        fault = Fault { is_repairable: true, ..fault }.advised(advice);
        launch.env.extend(variables);
        probe.actions.repairs.insert(fault.id.clone(), Operation::Command(launch));
    }
    probe.facts.faults.push(fault);
}
