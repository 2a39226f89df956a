//! Finds the homes that have a gateway of their own, and a port for each one's sidecar.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Result;
use readiness_api::internal::is_name_char;
use readiness_probes::{GatewayKind, Home};
use toml::Value;

use super::containers::Contained;
use super::home::{GatewayHome, ReadRole};
use super::sidecar::default_sidecar_address;
use super::{Gateway, Product, check_settings, sidecar};
use crate::sys::console::print;
use crate::sys::http::Http;
use crate::sys::owner::OwnerExecutor;
use crate::target::Discovery;

/// Hermes's own ports follow the sidecar's default, so further sidecars start this far above it.
const PORT_GAP: u16 = 10;

/// The homes that have a gateway of their own, and a line for each that is left out.
pub(crate) async fn homes<P: Product>(named: Option<&Path>) -> Result<(Vec<Home>, Vec<String>)> {
    let (mut homes, mut left_out) = (Vec::new(), Vec::new());
    let mut seen = BTreeSet::new();
    for home in P::candidates(named) {
        // A folder that shows no kind is left to the default one to speak of.
        let kind = GatewayKind::shown_by(home.path()).unwrap_or_default();
        if kind != P::KIND || !home.path().is_dir() || !seen.insert(home.id().to_owned()) {
            continue;
        }
        match GatewayHome::<P>::at(home.path()).run(ReadRole {}).await? {
            Some(reason) => left_out.push(format!("{}: {reason}", home.path().display())),
            None => homes.push(home),
        }
    }
    Ok((homes, left_out))
}

/// Adds a target for each of those homes.
pub(crate) async fn add_gateways<P: Product>(found: &mut Discovery<'_>) -> Result<()> {
    let (mut homes, left_out) = homes::<P>(found.only_home).await?;
    let first_port = default_sidecar_address()?.port();
    left_out.iter().for_each(|line| print(format_args!("Left out {line}")));
    let mut containers = Vec::new();
    for contained in Contained::find::<P>(found.only_home).await {
        homes.retain(|home| home.id() != contained.home.id());
        if contained.sidecar.is_none() && contained.is_home_in_reach() {
            homes.push(contained.home.clone());
            containers.push(contained);
        } else {
            let name = name_for(&contained.home, Some(&contained), found);
            contained.add_with_its_sidecar(name, found);
        }
    }
    for home in homes {
        let contained = containers.iter().find(|it| it.home == home);
        // Another user's sidecar would not share our secret.
        let listen = match OwnerExecutor::for_folder(home.path()).account {
            Some(_) => None,
            None => port_for::<P>(&home, first_port, &found.taken_addresses, found.state_dir).await,
        };
        found.taken_addresses.extend(listen);
        let name = name_for(&home, contained, found);
        let table = gateway_table(found, &name, &home, listen);
        found.tables += &table;
        found.tables.extend(contained.map(Contained::setting));
        found.taken_names.push(name);
    }
    Ok(())
}

fn gateway_table(
    found: &Discovery<'_>,
    name: &str,
    home: &Home,
    listen: Option<SocketAddr>,
) -> String {
    let text = |text: &str| Value::from(text).to_string();
    let mut table = format!(
        "\n[[target]]\nname = {}\nkind = {}\nhome = {}\n",
        text(name),
        text(home.kind().name()),
        text(&home.path().to_string_lossy())
    );
    table += &check_settings::as_toml();
    let sidecar =
        listen.and_then(|listen| Some((listen, sidecar::argv(home, listen, found.state_dir)?)));
    let watched_by = match (&sidecar, listen) {
        (Some((listen, _)), _) => format!("with a sidecar on {listen}"),
        (None, Some(_)) => "with no sidecar, since readiness-server is not installed".into(),
        (None, None) => "as its owner, with no sidecar".into(),
    };
    print(format_args!("Watching {} as {name}, {watched_by}", home.path().display()));
    if let Some((listen, argv)) = sidecar {
        table += &format!("url = \"http://{listen}\"\n");
        let mark =
            if found.uses_systemd { " Only for cron: systemd has a unit.\n# " } else { "\n" };
        table += &format!(
            "# Run when nothing listens at the url.{mark}sidecar_command = {}\n",
            Value::from(argv)
        );
    }
    // Root's PATH is of no use to another user's gateway.
    if let Some(path) = std::env::var("PATH").ok().filter(|_| listen.is_some()) {
        table += &format!(
            "# For a gateway that the prober starts: a scheduled run does not have your PATH.\nenv = {{ PATH = {} }}\n",
            text(&path)
        );
    }
    table
}

fn name_for(home: &Home, contained: Option<&Contained>, found: &Discovery<'_>) -> String {
    let folder = home.path().file_name().unwrap_or_default().to_string_lossy();
    let folder = contained.map_or(&*folder, |it| &it.name);
    let stem: String = folder
        .trim_start_matches(['.', '-'])
        .chars()
        .filter(|c| is_name_char(*c))
        .take(40)
        .collect();
    let stem =
        if stem.starts_with(char::is_alphanumeric) { stem } else { home.kind().name().into() };
    std::iter::once(stem.clone())
        .chain((2..).map(|number| format!("{stem}-{number}")))
        .find(|name| !found.is_taken(name))
        .unwrap_or(stem)
}

/// The default port if it is free or has this home's sidecar, else the next free one.
async fn port_for<P: Product>(
    home: &Home,
    first: u16,
    taken: &[SocketAddr],
    state_dir: &Path,
) -> Option<SocketAddr> {
    let address = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let report = Gateway::<P>::at(home).fetch_report(&Http::default(), state_dir).await;
    if report.is_ok_and(|report| report.home_id.as_deref() == Some(home.id())) {
        return Some(address(first));
    }
    let mut addresses =
        std::iter::once(first).chain(first.saturating_add(PORT_GAP)..=u16::MAX).map(address);
    addresses.find(|address| !taken.contains(address) && TcpListener::bind(address).is_ok())
}
