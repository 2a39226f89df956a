//! `prober doctor`'s warnings of who can reach a gateway, or read its secrets.

use std::path::{Path, PathBuf};

use prober_policy::Part;
use readiness_probes::Home;

use super::Product;
use super::home::{FindReadableSecrets, GatewayHome, ReadInventory, secrets};
use crate::sys::console::one_line;
use crate::target::DoctorReport;

const MOST_NAMED: usize = 10;

pub(super) async fn check<P: Product>(
    name: &str,
    home: &GatewayHome<P>,
    doctor: &mut DoctorReport,
) {
    let (subject, warned) = (format!("{name} access"), doctor.warnings);
    let found = async {
        anyhow::Ok((home.run(ReadInventory {}).await?.0, home.run(FindReadableSecrets {}).await?))
    };
    let (mut inventory, readable) = match found.await {
        Ok(found) => found,
        Err(cause) => return doctor.warn(&subject, format!("{cause:#}"), "It was not checked."),
    };
    inventory.items.sort();
    inventory.items.dedup();
    for item in &inventory.items {
        let place = Some(&item.profile).filter(|it| !it.is_empty());
        let place = place.map(|it| format!(" in the profile {it}")).unwrap_or_default();
        let name = one_line(&format!("{}{place}", item.name), 200);
        match item.part {
            Part::OpenAccess => doctor.warn(
                &subject,
                format!("anyone may talk to it on {name}"),
                "Whoever finds the bot can use the agent's tools. List the people who may.",
            ),
            Part::Keyless => doctor.warn(
                &subject,
                format!("{name} listens beyond loopback with no key"),
                "Give it a key, or bind it to 127.0.0.1.",
            ),
            _ => {}
        }
    }
    if inventory.unseen.iter().any(|(_, part)| *part == Part::OpenAccess) {
        doctor.warn(&subject, "its settings cannot be read", "Mend them, and run this again.");
    }
    if !readable.is_empty() {
        let names: Vec<_> =
            readable.iter().map(|it| one_line(&it.to_string_lossy(), 200)).collect();
        let found = format!("other users can read the secrets in {}", names.join(", "));
        doctor.warn(&subject, found, "Run `chmod o-rwx` on each.");
    }
    if doctor.warnings == warned {
        doctor.ok(
            &subject,
            "its settings let no stranger in, and no other user can read its secrets",
        );
    }
}

/// Runs as the home's owner.
pub(super) fn readable_secrets<P: Product>(home: &Home) -> Vec<PathBuf> {
    let mut all: Vec<_> = secrets::files::<P>(home).chain([P::config_path(home)]).collect();
    all.sort();
    all.dedup();
    all.retain(|it| is_open_to_others(it) && secrets::has_any(it));
    all.truncate(MOST_NAMED);
    all
}

#[cfg(unix)]
fn is_open_to_others(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let allows =
        |path: &Path, bit| path.metadata().is_ok_and(|it| it.permissions().mode() & bit != 0);
    let Ok(file) = file.canonicalize() else { return false };
    allows(&file, 0o004) && file.ancestors().skip(1).all(|folder| allows(folder, 0o001))
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> bool {
    false
}
