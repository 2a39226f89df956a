//! Finds the Hermes homes that have a gateway of their own, and a port for each one's sidecar.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::Result;
use readiness_probes::Home;

use crate::config::{Hermes, OWN_NAME, is_name_char};
use crate::home::{Job, Role, Workplace};
use crate::observe::{Poller, default_sidecar_address};
use crate::system::account::own_home;

/// Hermes's own ports follow the sidecar's default, so further sidecars start this far above it.
const PORT_GAP: u16 = 10;

pub(super) struct Found {
    pub name: String,
    pub home: Home,
    /// `None` for another user's home: their sidecar would not share our secret.
    pub listen: Option<SocketAddr>,
}

/// The homes that have a gateway of their own, and a line for each that is left out.
pub(super) async fn homes(named: Option<&Path>) -> Result<(Vec<Home>, Vec<String>)> {
    let mut all = Vec::new();
    for home in candidates(named) {
        let role: Role = Workplace::new(&home).run(Job::Role).await?;
        all.push((home, role));
    }
    let served: Vec<PathBuf> = (all.iter())
        .flat_map(|(home, role)| {
            role.serves.iter().map(|profile| home.path().join("profiles").join(profile))
        })
        .collect();
    let (mut homes, mut left_out) = (Vec::new(), Vec::new());
    for (home, role) in all {
        let path = home.path().display();
        if served.iter().any(|profile| profile == home.path()) && !role.is_alive {
            left_out.push(format!("{path}: another gateway serves it"));
        } else if !role.has_run {
            left_out.push(format!("{path}: no gateway has run there"));
        } else {
            homes.push(home);
        }
    }
    Ok((homes, left_out))
}

/// Those homes, each with a name and a port.
pub(super) async fn gateways(
    named: Option<&Path>,
    state_dir: &Path,
) -> Result<(Vec<Found>, Vec<String>)> {
    let (homes, left_out) = homes(named).await?;
    let (first_port, mut found) = (default_sidecar_address()?.port(), Vec::<Found>::new());
    for home in homes {
        let listen = match Workplace::new(&home).account {
            Some(_) => None,
            None => port_for(&home, first_port, &found, state_dir).await,
        };
        found.push(Found { name: name_for(&home, &found), home, listen });
    }
    Ok((found, left_out))
}

fn candidates(named: Option<&Path>) -> Vec<Home> {
    let roots = named.map_or_else(
        || vec![Home::default_path(), own_home().join(".hermes")],
        |named| vec![named.to_owned()],
    );
    let mut homes: Vec<Home> = Vec::new();
    for root in roots.into_iter().map(Home::new).filter(|root| root.path().is_dir()) {
        let entries = std::fs::read_dir(root.join("profiles")).into_iter().flatten().flatten();
        let mut profiles: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        profiles.sort();
        for home in std::iter::once(root).chain(profiles.into_iter().map(Home::new)) {
            if homes.iter().all(|known| known.id() != home.id()) {
                homes.push(home);
            }
        }
    }
    homes
}

fn name_for(home: &Home, others: &[Found]) -> String {
    let folder = home.path().file_name().unwrap_or_default().to_string_lossy();
    let stem: String = folder
        .trim_start_matches(['.', '-'])
        .chars()
        .filter(|c| is_name_char(*c))
        .take(40)
        .collect();
    let stem = if stem.starts_with(char::is_alphanumeric) { stem } else { "hermes".into() };
    let is_free = |name: &String| {
        !name.eq_ignore_ascii_case(OWN_NAME)
            && others.iter().all(|other| !other.name.eq_ignore_ascii_case(name))
    };
    std::iter::once(stem.clone())
        .chain((2..).map(|number| format!("{stem}-{number}")))
        .find(is_free)
        .unwrap_or(stem)
}

/// The default port if it is free or has this home's sidecar, else the next free one.
async fn port_for(
    home: &Home,
    first: u16,
    others: &[Found],
    state_dir: &Path,
) -> Option<SocketAddr> {
    let address = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let report = Poller::default().report(&Hermes::at(Some(home.clone())), state_dir).await;
    if report.is_ok_and(|report| report.home_id.as_deref() == Some(home.id())) {
        return Some(address(first));
    }
    let mut addresses =
        std::iter::once(first).chain(first.saturating_add(PORT_GAP)..=u16::MAX).map(address);
    addresses.find(|address| {
        others.iter().all(|other| other.listen != Some(*address))
            && TcpListener::bind(address).is_ok()
    })
}
