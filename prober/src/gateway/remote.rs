//! A gateway that is known only through its sidecar or its own API.

use anyhow::{Result, bail};
use prober_policy::{Condition, Observation};
use readiness_probes::Look;

use super::death::LastAlive;
use super::{Gateway, GatewayNotes, Product, report};
use crate::supervisor::{Ending, Living, Placement, Supervised, Supervision};
use crate::sys::http::{ProbeError, on_network_thread};
use crate::target::{ProbeContext, ProbeResult, RecoveryActions};

pub(super) async fn probe<P: Product>(
    gateway: &Gateway<P>,
    cx: &ProbeContext<'_>,
    notes: &mut GatewayNotes,
) -> Result<ProbeResult> {
    let (asked, http, store) = (gateway.clone(), cx.http.clone(), cx.store.clone());
    let answer =
        on_network_thread(async move { asked.fetch_report(&http, store.dir()).await }).await;
    let mut probe = match answer {
        Ok(mut report) => {
            gateway
                .checks
                .rejudge(&mut report, &gateway.checks.in_force(&cx.target.commands).options);
            notes.url_is_sidecar = Some(report.readiness.checks.process.is_some());
            report::interpret(Look { report, ..Look::default() }, "its url")
        }
        Err(ProbeError::OwnFault(cause)) => bail!(cause),
        Err(error) => {
            // A gateway can outlive its sidecar, so only its own closed port shows that it is gone.
            let gone = (matches!(error, ProbeError::NotListening)
                && notes.url_is_sidecar == Some(false))
            .then_some(true);
            let seen = Observation::new(Condition::Hung, format!("not answering ({error})"));
            ProbeResult::new(Observation { gone, ..seen })
        }
    };
    let actions = recovery_actions(gateway, cx, &mut notes.placement, &mut probe).await;
    probe.set_actions(actions);
    LastAlive::update(&mut notes.last_alive, &probe, None, None);
    Ok(probe)
}

async fn recovery_actions<P: Product>(
    gateway: &Gateway<P>,
    cx: &ProbeContext<'_>,
    placement: &mut Option<Placement>,
    probe: &mut ProbeResult,
) -> Result<RecoveryActions> {
    let mut actions = RecoveryActions::default();
    if let Supervision::By(service) = &gateway.supervision {
        let has_given_up = probe.report.as_ref().is_some_and(|(it, _)| report::has_given_up(it));
        let ending = if has_given_up { Ending::GaveUp } else { Ending::Unknown };
        let subject = Supervised { limits: cx.thresholds, account: None, process: None, ending };
        let seen = &probe.observation;
        let instance = seen.instance.as_deref().unwrap_or_default();
        if seen.condition == Condition::Up
            && !placement.as_ref().is_some_and(|it| it.covers(instance))
        {
            let living = Living { instance, process: None };
            *placement =
                Some(Placement::of(living, None, &gateway.supervision, None, &subject).await);
        }
        actions = service.query(&subject, placement.as_ref(), probe).await?.unwrap_or_default();
    }
    let commands = &cx.target.commands;
    actions.overridden_by(commands, |argv| commands.launch(argv))
}
