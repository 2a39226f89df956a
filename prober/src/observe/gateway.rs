//! A Hermes gateway whose home is on this machine.

use anyhow::Result;
use readiness_api::{ProcessState, Report};
use readiness_probes::Home;

use super::sidecar::Silence;
use super::{Depth, Sighting, gateway_levers, report};
use crate::config::{Hermes, Layer, Source, Target};
use crate::home::{Job, Survey, Workplace};
use crate::policy::{Bearing, Condition, Finding, Means, Patience, Priority, Start};
use crate::run::Context;
use crate::store::Notes;
use crate::system::processes;

const SIDECAR: &str = "sidecar";

pub(super) async fn observe(
    context: &Context,
    target: &Target,
    hermes: &Hermes,
    home: &Home,
    notes: &mut Notes,
    depth: Depth,
) -> Sighting {
    let workplace = Workplace::new(home);
    let polled = context.poller.report(hermes, context.store.dir()).await.and_then(|report| {
        let is_ours = report
            .home_id
            .as_deref()
            .is_none_or(|id| id == home.id() && !report.has(readiness_api::Detail::ReportStale));
        let foreign = || Silence::OwnFault("its report is stale, or of another home".into());
        // A sidecar in a container knows the home by another path. If it was named, it is believed to be there.
        if is_ours
            || hermes.url.is_some()
                && matches!(hermes.supervision, crate::config::Supervision::By(_))
        {
            Ok(report)
        } else {
            Err(foreign())
        }
    });
    let (survey, report, source) = match look(&workplace, hermes, polled.as_ref().ok(), notes).await
    {
        Ok(found) => found,
        Err(cause) => return Sighting::blind(target, format!("{cause:#}")),
    };
    notes.error_log = Some(survey.error_log);
    if matches!(survey.state, ProcessState::Alive | ProcessState::Starting | ProcessState::Hung) {
        notes.elsewhere = !survey.visible;
    }

    let mut sighting = Sighting::new(target, report::interpret(&report));
    sighting.tuning =
        sighting.tuning.with(&Layer::lenient(&survey.legacy.thresholds), Source::GuardianAngel);
    sighting.report = Some((report, source));
    add_survey(&mut sighting, &survey);

    let seen = &sighting.seen;
    let process = survey.recorded.filter(|_| survey.visible);
    let is_ancestor = process.is_some_and(|process| processes::is_own_ancestor(process.pid));
    let may_act = seen.condition != Condition::Up
        || seen.findings.iter().any(|finding| finding.bearing == Bearing::RestartMayHelp);
    if is_ancestor {
        sighting.seen.means = Means::None("the prober runs inside this gateway".into());
    } else if seen.condition != Condition::Unknown && (may_act || depth == Depth::Thorough) {
        let gateway = gateway_levers::Gateway {
            target,
            hermes,
            workplace: &workplace,
            survey: &survey,
            elsewhere: notes.elsewhere,
        };
        let levers = gateway.levers(&mut sighting.seen, &sighting.tuning.limits).await;
        sighting.equip(levers);
    }
    if is_ancestor || std::env::var_os("_HERMES_GATEWAY").is_some() {
        let advice = "Run it from the system's cron, not Hermes's: `prober init` prints the lines.";
        let finding = Finding::new(
            "hermes_cron",
            "the prober is run by Hermes, and would stop with it",
            advice,
        );
        sighting.seen.findings.push(finding.paged(Priority::Normal, Patience::None));
    }
    if let Some(silence) = polled.err().filter(|_| hermes.url.is_some()) {
        miss_sidecar(&mut sighting, target, hermes, &silence);
    }
    sighting.levers.process = process;
    sighting.levers.workplace = Some(workplace);
    sighting
}

/// The sidecar's report is used while it says what we see ourselves: that this very process is alive.
/// Anything that could lead to an action is looked at afresh.
async fn look(
    workplace: &Workplace,
    hermes: &Hermes,
    polled: Option<&Report>,
    notes: &Notes,
) -> Result<(Survey, Report, &'static str)> {
    let take_survey = || workplace.run::<Survey>(Job::Survey { error_log: notes.error_log });
    let instance_in = |report: &Report| {
        report.readiness.checks.process.as_ref().and_then(|process| process.instance.clone())
    };
    let mut survey = take_survey().await?;
    if let Some(polled) = polled.filter(|polled| polled.process_state() == ProcessState::Alive)
        && survey.state == ProcessState::Alive
        && instance_in(polled) == survey.instance
    {
        return Ok((survey, polled.clone(), "the sidecar"));
    }
    let mut report: Report = workplace.run(Job::Look { api_timeout: hermes.timeout }).await?;
    if report.process_state() != survey.state || instance_in(&report) != survey.instance {
        survey = take_survey().await?;
    }
    // What is signalled must be what was judged.
    anyhow::ensure!(instance_in(&report) == survey.instance, "its process is just changing");
    // Only the sidecar checks the whole database, and remembers which file it was.
    let checks = &mut report.readiness.checks;
    if let Some(polled) = polled.filter(|_| checks.state_db.is_ok()) {
        checks.state_db = polled.readiness.checks.state_db;
    }
    Ok((survey, report, "the prober's own probes"))
}

fn add_survey(sighting: &mut Sighting, survey: &Survey) {
    let seen = &mut sighting.seen;
    seen.plan.clone_from(&survey.plan);
    seen.new_errors = survey.new_errors;
    seen.starts = (!survey.starts.is_empty())
        .then(|| survey.starts.iter().map(|&(at, planned)| Start { at, planned }).collect());
    seen.inherited_restarts.clone_from(&survey.legacy.restarts);
    if survey.settings_changed {
        // Someone has been mending it, so it may start now.
        seen.findings.retain(|finding| finding.key != report::STARTUP_FAILED);
    }
    if let Some(marker) = &survey.abandoned_update {
        let summary = format!("an interrupted update left {}", marker.display());
        seen.findings.push(Finding::new(
            "abandoned_update",
            summary,
            "Run `hermes update` again, or delete that file.",
        ));
    }
}

/// The gateway is still watched, by our own probes, and is not touched for this.
fn miss_sidecar(sighting: &mut Sighting, target: &Target, hermes: &Hermes, silence: &Silence) {
    let advice = "Start readiness-server, or mend the target's `url` and `token`. Until then the prober looks for itself.";
    let finding = Finding::new(SIDECAR, format!("the sidecar gives no report: {silence}"), advice);
    let restart =
        hermes.sidecar_command.as_ref().filter(|_| matches!(silence, Silence::NotListening));
    let launch = restart.and_then(|argv| target.commands.launch(argv).ok());
    let account = hermes.home.as_ref().and_then(|home| Workplace::new(home).account);
    let bearing = if launch.is_some() { Bearing::Repairable } else { Bearing::Apart };
    sighting.levers.repairs.extend(
        launch.map(|launch| (SIDECAR.into(), crate::system::command::Launch { account, ..launch })),
    );
    sighting.seen.findings.push(finding.paged(Priority::Normal, Patience::None).bearing(bearing));
}
