//! What `prober doctor` adds for a local gateway: its sidecar and its home.

use readiness_api::{Detail, Problem};
use readiness_probes::{GatewayKind, Look, Options, Version};

use super::home::{RunProbes, TryWriting};
use super::{Gateway, Product, code, exposure};
use crate::sys::http::ProbeError;
use crate::sys::release;
use crate::target::{DoctorReport, ProbeResult, TargetContext};

pub(super) async fn check<P: Product>(
    gateway: &Gateway<P>,
    cx: TargetContext<'_>,
    probe: &ProbeResult,
    doctor: &mut DoctorReport,
) {
    let Some(home) = &gateway.home else { return };
    if let Some(kind) = GatewayKind::shown_by(home.0.path()).filter(|kind| *kind != P::KIND) {
        let mend = format!("Set the target's kind = \"{}\".", kind.name());
        doctor.fail(&cx.target.name, format!("its home is {}'s", kind.title()), mend);
    }
    let (options, sleeps) = (Options::default(), Default::default());
    let probes = RunProbes { options, ledger: home.stored_ledger(cx.store), sleeps };
    if let Ok((Look { version: Some(version), .. }, _)) = home.run(probes).await {
        check_version(P::KIND, &format!("{} version", cx.target.name), &version, doctor);
    }
    if let Some(program) = &probe.actions.program {
        let subject = format!("{} program", cx.target.name);
        match code::trial(home, program).await {
            Ok(_) => doctor.ok(&subject, "the installed program loads"),
            Err(cause) => {
                doctor.fail(&subject, format!("{cause:#}"), Problem::ProgramBroken.advice())
            }
        }
    }
    if let Some(kind) = readiness_probes::shared_mount(home.0.path()) {
        let found = format!("its home is on {kind}, where SQLite databases get damaged");
        doctor.warn(&format!("{} storage", cx.target.name), found, Detail::SharedMount.advice());
    }
    exposure::check(&cx.target.name, home, doctor).await;
    if let Some(launch) = gateway.sidecar_launch(cx.target) {
        let subject = format!("{} sidecar_command", cx.target.name);
        let mend = "Give it the whole path of the `readiness-server` that came with this prober.";
        if let Err(cause) = async { release::require_same(launch?).await }.await {
            doctor.fail(&subject, cause, mend);
        }
    }
    let subject = format!("{} sidecar", cx.target.name);
    let start = format!("Start it: readiness-server --home {}", home.0.path().display());
    match gateway.fetch_report(cx.http, cx.store.dir()).await {
        Ok(report) if gateway.is_reported_by(&report) => {
            doctor.ok(&subject, "it answers, and takes the token")
        }
        Ok(_) if gateway.url.is_some() => doctor.fail(
            &subject,
            "the one at `url` watches another home",
            "Give each home a port of its own.",
        ),
        Err(ProbeError::NotListening) if gateway.sidecar_command.is_some() => {
            doctor.warn(
                &subject,
                ProbeError::NotListening,
                "The next run starts it: run `prober`.",
            );
        }
        Ok(_) | Err(ProbeError::NotListening) if gateway.url.is_none() => {
            doctor.warn(
                &subject,
                "there is none for this home, so the prober does the lighter checks itself",
                start,
            );
        }
        Err(ProbeError::OwnFault(cause)) => {
            doctor.fail(&subject, cause, "Give both programs the same --state-dir, or set the target's `token` to one that the sidecar takes.");
        }
        other => doctor.fail(
            &subject,
            other.err().map(|error| error.to_string()).unwrap_or_default(),
            start,
        ),
    }

    let (subject, owner) = (format!("{} home", cx.target.name), home.owner());
    let user = owner.account.as_ref().map(|account| {
        format!(", as user {}", account.name.clone().unwrap_or(account.uid.to_string()))
    });
    match home.run(TryWriting {}).await {
        Ok(()) => doctor.ok(
            &subject,
            format!("{} can be written{}", home.0.path().display(), user.unwrap_or_default()),
        ),
        Err(error) => doctor.fail(
            &subject,
            format!("{error:#}"),
            "Backups and the restart flag go there. Run the prober as the home's owner.",
        ),
    }
}

fn check_version(kind: GatewayKind, subject: &str, version: &str, doctor: &mut DoctorReport) {
    let (title, tested) = (kind.title(), kind.newest_tested());
    if Version::parse(version) > Version::parse(tested) {
        doctor.warn(
            subject,
            format!("{title} {version} is newer than {tested}, the newest that this release was tested with"),
            "A check that cannot read its records will say so. Upgrade the prober and the sidecar when you can.",
        );
    } else {
        doctor.ok(subject, format!("{title} {version}"));
    }
}
