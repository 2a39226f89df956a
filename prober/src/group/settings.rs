//! The settings of a group, and the names of its members.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use crate::settings::{Fields, OneOrMore};
use crate::sys::dns;

/// The name that the sidecar's port has in a Service.
const DEFAULT_SERVICE: &str = "_readiness._tcp";
const DEFAULT_FORGET_AFTER: Duration = Duration::from_hours(24);
/// More than one answer can list.
const MOST_EXPECTED: usize = 1000;
/// With a dot between them, these make a target's name.
pub(super) const LONGEST_GROUP_NAME: usize = 23;
const LONGEST_ID: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct GroupSettings {
    /// Such as `_readiness._tcp`.
    pub(super) service: String,
    /// Each member's name is directly below this. One with no dot is in the first search domain.
    pub(super) domain: String,
    pub(super) name_server: Option<SocketAddr>,
    /// The members that must exist. With `None`, each must that has been seen.
    pub(super) expected: Option<BTreeSet<String>>,
    pub(super) forget_after: Duration,
}

impl GroupSettings {
    /// `None` for a target that has no `discover`.
    pub(crate) fn read(fields: &mut Fields) -> Result<Option<GroupSettings>> {
        let name = fields.optional::<String>("discover")?;
        let expected = fields.optional::<OneOrMore<String>>("expect")?;
        let forget_after = fields.positive("forget_after")?;
        let name_server = fields.optional::<String>("name_server")?;
        let Some(name) = name else {
            if expected.is_some() || forget_after.is_some() || name_server.is_some() {
                return Err(
                    fields.error("`expect`, `forget_after` and `name_server` need `discover`")
                );
            }
            return Ok(None);
        };
        if fields.peek("url").is_some() {
            return Err(fields.error("`discover` finds the addresses, so there can be no `url`"));
        }
        // This makes it a remote target. Each member has its own address in place of it.
        fields.inherit("url", "http://discovered.invalid");
        let settings = || {
            let (service, domain) = split_name(&name)?;
            Ok(Some(GroupSettings {
                service,
                domain,
                name_server: name_server.as_deref().map(address_of_server).transpose()?,
                expected: expected.as_ref().map(|it| expand(&it.0)).transpose()?,
                forget_after: forget_after
                    .unwrap_or(fields.default_of("forget_after", DEFAULT_FORGET_AFTER)),
            }))
        };
        settings().map_err(|cause: anyhow::Error| fields.error(cause))
    }

    /// The target's name if the config gives none.
    pub(crate) fn default_name(&self) -> String {
        self.domain.chars().take_while(|c| *c != '.').take(LONGEST_GROUP_NAME).collect()
    }

    pub(super) fn expects(&self, id: &str) -> bool {
        self.expected.as_ref().is_some_and(|all| all.contains(id))
    }
}

/// Whether it is one part of a host's name, in lower case.
pub(super) fn is_label(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len()) && text.bytes().all(is_plain) && !text.starts_with('-')
}

/// What a member is called within its group: its label, or both ends of a long one around a digest.
pub(super) fn id_of(label: &str) -> String {
    if label.len() <= LONGEST_ID {
        return label.into();
    }
    format!("{}-{:.8x}-{}", &label[..20], Sha256::digest(label), &label[label.len() - 10..])
}

fn split_name(name: &str) -> Result<(String, String)> {
    let name = name.trim().trim_end_matches('.').to_ascii_lowercase();
    let labels: Vec<_> = name.split('.').collect();
    let (service, domain) =
        labels.split_at(labels.iter().take_while(|it| it.starts_with('_')).count());
    let is_valid = matches!(service.len(), 0 | 2)
        && service.iter().all(|it| is_label(&it[1..]))
        && !domain.is_empty()
        && domain.iter().all(|it| is_label(it))
        && name.parse::<IpAddr>().is_err()
        && name.len() <= 200;
    if !is_valid {
        bail!(
            "`discover` must be a DNS name with no scheme or port, such as \"gateways\" or \"gateways.team.svc.cluster.local\""
        );
    }
    let service = if service.is_empty() { DEFAULT_SERVICE.into() } else { service.join(".") };
    Ok((service, domain.join(".")))
}

fn address_of_server(text: &str) -> Result<SocketAddr> {
    let text = text.trim();
    match text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, dns::PORT))) {
        Ok(address) => Ok(address),
        Err(_) => bail!("`name_server` must be an IP address, with or without a port"),
    }
}

/// A name may hold one range, as in a shell.
fn expand(written: &[String]) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for text in written.iter().map(|it| it.trim().to_ascii_lowercase()) {
        let labels: Vec<_> = match range_in(&text) {
            Some((before, range, after)) => {
                range.take(MOST_EXPECTED + 1).map(|n| format!("{before}{n}{after}")).collect()
            }
            None => vec![text],
        };
        // A bare number is meant as a count.
        if !labels.iter().all(|it| is_label(it) && it.parse::<u64>().is_err()) {
            bail!("`expect` must list the names of pods, such as [\"alice-0\", \"team-{{0..2}}\"]");
        }
        ids.extend(labels.iter().map(|it| id_of(it)));
        if ids.len() > MOST_EXPECTED {
            bail!(
                "`expect` has more than {MOST_EXPECTED} names; divide them among several targets"
            );
        }
    }
    Ok(ids)
}

fn range_in(text: &str) -> Option<(&str, std::ops::RangeInclusive<u32>, &str)> {
    let (before, rest) = text.split_once('{')?;
    let (range, after) = rest.split_once('}')?;
    let (first, last) = range.split_once("..")?;
    let number = |text: &str| text.parse().ok().filter(|it: &u32| it.to_string() == text);
    let range = number(first)?..=number(last)?;
    (!range.is_empty()).then_some((before, range, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_people_write_it() {
        for (written, service, domain) in [
            ("gateways", "_readiness._tcp", "gateways"),
            (
                " Gateways.Team.svc.cluster.local. ",
                "_readiness._tcp",
                "gateways.team.svc.cluster.local",
            ),
            ("_health._tcp.agents.example", "_health._tcp", "agents.example"),
        ] {
            assert_eq!(split_name(written).unwrap(), (service.into(), domain.into()));
        }
        for bad in ["", "http://gateways", "gateways:8641", "_tcp.a", "_a._tcp", "a..b", "10.0.0.1"]
        {
            assert!(split_name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_range_stands_for_each_of_its_names() {
        let expand = |text: &str| expand(&text.split(' ').map(Into::into).collect::<Vec<_>>());
        let ids = Vec::from_iter(expand("A-{9..11} bob a-9").unwrap());
        assert_eq!(ids, ["a-10", "a-11", "a-9", "bob"]);
        for bad in ["3", "a-{2..1}", "a-{01..10}", "a-{0-2}", "a-*", "a.b", "é", "a{0..4000000000}"]
        {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn long_names_that_differ_only_in_the_middle_stay_apart() {
        let [one, other] = ["a", "b"].map(|it| id_of(&format!("{0}{it}{0}-7", "x".repeat(30))));
        assert!(one != other && one.ends_with("-7") && is_label(&one), "{one}");
        assert_eq!(one.len(), LONGEST_ID);
    }
}
