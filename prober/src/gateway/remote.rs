//! A gateway that is known only through its sidecar or its own API.

use anyhow::{Result, bail};
use prober_policy::{Condition, Facts, UnitState};
use readiness_api::{Detail, ProcessState, Report};
use readiness_probes::Look;

use super::death::LastAlive;
use super::{Gateway, GatewayNotes, Product, report};
use crate::supervisor::{Absence, Ending, Living, Placement, Supervised, Supervision};
use crate::sys::http::{ProbeError, on_network_thread};
use crate::target::{ProbeContext, ProbeResult, RecoveryActions};

pub(super) async fn probe<P: Product>(
    gateway: &Gateway<P>,
    cx: &ProbeContext<'_>,
    notes: &mut GatewayNotes,
) -> Result<ProbeResult> {
    let (asked, http, store) = (gateway.clone(), cx.http.clone(), cx.store.clone());
    let mut reported_at = notes.reported_at;
    let answer = on_network_thread(async move {
        let report = asked.fetch_report(&http, store.dir()).await?;
        let witnessed = asked.witnessed(&report, &mut reported_at, &http, store.dir()).await;
        Ok((report, witnessed))
    });
    let mut silence = None;
    let mut probe = match answer.await {
        Ok((mut report, witnessed)) => {
            gateway
                .checks
                .rejudge(&mut report, &gateway.checks.in_force(&cx.target.commands).options);
            let checks = &report.readiness.checks;
            notes.url_is_sidecar = Some(checks.process.is_some());
            // The routes that a gateway embeds measure no disk.
            notes.is_sidecar_apart = checks.process.is_some() && checks.disk.free_bytes.is_some();
            notes.reported_at = report.checked_at;
            let mut probe = report::probe_of(Look { report, ..Look::default() }, "its url");
            probe.facts.witnessed = witnessed.unwrap_or_default();
            probe
        }
        Err(ProbeError::OwnFault(cause)) => bail!(cause),
        Err(error) => {
            // A gateway can outlive its sidecar, so only its own closed port shows that it is gone.
            let gone = (matches!(error, ProbeError::NotListening)
                && notes.url_is_sidecar == Some(false))
            .then_some(true);
            let facts = Facts::new(ProcessState::Hung, format!("not answering ({error})"));
            silence = Some(error);
            ProbeResult::new(Facts { gone, ..facts })
        }
    };
    let actions = recovery_actions(gateway, cx, &mut notes.placement, &mut probe).await;
    probe.set_actions(actions);
    if let Some(error) = silence.filter(|_| notes.is_sidecar_apart && rests_on_silence(&probe)) {
        bail!("its sidecar does not answer, so the gateway may be well: {error}");
    }
    LastAlive::update(&mut notes.last_alive, &probe, None, None);
    Ok(probe)
}

/// Whether it would be restarted, though no supervisor says that it has ended.
fn rests_on_silence(probe: &ProbeResult) -> bool {
    let seen = probe.seen();
    seen.condition == Condition::Hung
        && seen.why_no_restart().is_none()
        && probe.facts.unit_state().is_none_or(|state| state == UnitState::Running)
}

async fn recovery_actions<P: Product>(
    gateway: &Gateway<P>,
    cx: &ProbeContext<'_>,
    placement: &mut Option<Placement>,
    probe: &mut ProbeResult,
) -> Result<RecoveryActions> {
    let mut actions = RecoveryActions::default();
    if let Supervision::By(service) = &gateway.supervision {
        let has_given_up = probe.facts.report().is_some_and(has_given_up);
        let ending = if has_given_up { Ending::GaveUp } else { Ending::Unknown };
        let (limits, absence) = (cx.thresholds, Absence::of(&probe.facts));
        let subject = Supervised { limits, account: None, process: None, ending, absence };
        let (condition, is_alive) = (probe.seen().condition, probe.seen().is_alive());
        let instance = probe.facts.instance.as_deref().unwrap_or_default();
        let living =
            Living { instance, process: None, program: P::KIND.name(), may_be_leaving: false };
        if condition == Condition::Up && !placement.as_ref().is_some_and(|it| it.covers(&living)) {
            *placement =
                Some(Placement::of(living, None, &gateway.supervision, None, &subject).await);
        }
        let instance = probe.facts.instance.as_deref();
        let queried = service.query(&subject, placement.as_ref(), instance, is_alive).await;
        (probe.facts.supervisor, probe.from_supervisor) = (Some(queried.view), queried.evidence);
        actions = queried.actions?.unwrap_or_default();
    }
    let commands = &cx.target.commands;
    actions.overridden_by(commands, |argv| commands.launch(argv))
}

fn has_given_up(report: &Report) -> bool {
    report.has(Detail::StartupFailed) || report.has(Detail::StoppedItself)
}
