//! What DNS says of a group at one moment.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use prober_policy::Fault;
use readiness_api::Problem;
use readiness_api::meaning::Severity;
use tokio::time::{Instant, timeout_at};

use super::settings::{GroupSettings, id_of, is_label};
use crate::sys::dns::{self, NameServers};
use crate::sys::http::{ProbeError, on_network_thread};

/// For all the addresses that did not come with the list.
const ADDRESSES_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Listing {
    /// Each member's address by its id. `None` if the search failed, which says nothing of any member.
    members: Option<BTreeMap<String, Option<SocketAddr>>>,
    pub(super) faults: Vec<Fault>,
}

impl Listing {
    pub(super) async fn fetch(settings: &GroupSettings) -> Listing {
        let settings = settings.clone();
        let found = on_network_thread(async move {
            search(&settings).await.map_err(|cause| ProbeError::OwnFault(format!("{cause:#}")))
        });
        found.await.unwrap_or_else(|cause| {
            let summary = format!("its gateways cannot be found, so none is watched ({cause})");
            // They may all be gone.
            let fault =
                Fault { severity: Severity::Grave, ..Fault::new(Problem::Discovery, summary) };
            Listing { members: None, faults: vec![fault] }
        })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        self.members.iter().flat_map(BTreeMap::keys)
    }

    pub(super) fn address_of(&self, id: &str) -> Option<SocketAddr> {
        *self.members.as_ref()?.get(id)?
    }

    /// Whether it shows that there is no such member.
    pub(super) fn lacks(&self, id: &str) -> bool {
        self.members.as_ref().is_some_and(|all| !all.contains_key(id))
    }

    /// Kubernetes names a pod so if it has no host name in the Service.
    pub(super) fn named_after_its_address(&self) -> Option<&String> {
        let dashed = |address: SocketAddr| address.ip().to_string().replace(['.', ':'], "-");
        self.ids().find(|id| self.address_of(id).is_some_and(|it| dashed(it) == **id))
    }
}

async fn search(settings: &GroupSettings) -> Result<Listing> {
    let (servers, domain) = whom_to_ask(settings)?;
    let name = format!("{}.{domain}", settings.service);
    let answer = servers.services(&name).await?;
    ensure!(!answer.services.is_empty(), "DNS lists nothing for {name}");

    let (mut members, mut strangers) = (BTreeMap::new(), 0);
    let deadline = Instant::now() + ADDRESSES_TIMEOUT;
    for (host, port) in &answer.services {
        let label = host.strip_suffix(&domain).and_then(|it| it.strip_suffix('.'));
        let Some(label) = label.filter(|it| is_label(it)) else {
            strangers += 1;
            continue;
        };
        let ip = match answer.addresses.get(host) {
            Some(ip) => Some(*ip),
            None if Instant::now() >= deadline => None,
            None => timeout_at(deadline, servers.address(host))
                .await
                .ok()
                .and_then(Result::ok)
                .flatten(),
        };
        members.insert(id_of(label), ip.map(|ip| SocketAddr::new(ip, *port)));
    }
    ensure!(!members.is_empty(), "no host that {name} lists is directly below {domain}");

    let without_address = members.values().filter(|it| it.is_none()).count();
    let unwatched = [
        (strangers, "names", format!("have no plain name directly below {domain}")),
        (without_address, "addresses", "have no address".into()),
    ];
    let faults =
        unwatched.into_iter().filter(|(count, ..)| *count > 0).map(|(count, about, why)| {
            let summary =
                format!("{count} of the hosts that {name} lists {why}, and are not watched");
            Fault::new(Problem::Discovery, summary)
                .about(about)
                .advised("Mend those records in DNS.")
        });
    Ok(Listing { members: Some(members), faults: faults.collect() })
}

/// A short name is tried in the first search domain alone, which for a pod is its own namespace. The next domain may
/// be somebody else's, whose hosts must not get the token.
fn whom_to_ask(settings: &GroupSettings) -> Result<(NameServers, String)> {
    let (domain, own) = (&settings.domain, settings.name_server.map(|it| NameServers(vec![it])));
    if domain.contains('.') {
        return Ok((own.map_or_else(|| dns::system().map(|it| it.0), Ok)?, domain.clone()));
    }
    let (servers, search) = dns::system()?;
    let search =
        search.context("this host has no search domain, so `discover` needs a whole name")?;
    Ok((own.unwrap_or(servers), format!("{domain}.{search}")))
}
