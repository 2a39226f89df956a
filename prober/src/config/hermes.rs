//! The settings of `kind = "hermes"`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use readiness_probes::Home;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::fields::{Argv, Fields};
use super::http::{DEFAULT_TIMEOUT, read_timeout};
use super::secret::Secret;

#[derive(Clone, Debug)]
pub(crate) struct Hermes {
    /// Without one, the gateway is known only through `url`.
    pub home: Option<Home>,
    /// Only a sidecar that was named is missed when it does not answer.
    pub url: Option<Url>,
    pub token: Option<Secret>,
    pub timeout: Duration,
    pub supervision: Supervision,
    /// Starts the sidecar again when nothing listens at `url`.
    pub sidecar_command: Option<Argv>,
}

#[derive(Clone, Debug)]
pub(crate) enum Supervision {
    Detect,
    None,
    By(Service),
}

/// The gateway as a supervisor knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Service {
    pub manager: Manager,
    /// A unit, a label, a service folder or a container.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Manager {
    Systemd,
    SystemdUser,
    Launchd,
    S6,
    Docker,
}

const MANAGERS: &[(&str, Option<Manager>)] = &[
    ("systemd", Some(Manager::Systemd)),
    ("systemd-user", Some(Manager::SystemdUser)),
    ("launchd", Some(Manager::Launchd)),
    ("s6", Some(Manager::S6)),
    ("none", None),
];

impl Hermes {
    pub(crate) fn at(home: Option<Home>) -> Hermes {
        Hermes {
            home,
            url: None,
            token: None,
            timeout: DEFAULT_TIMEOUT,
            supervision: Supervision::Detect,
            sidecar_command: None,
        }
    }

    /// Whether a report is of this target's gateway. A sidecar in a container knows the home by another
    /// path, so one that was named for a container is believed.
    pub(crate) fn is_reported_by(&self, report: &readiness_api::Report) -> bool {
        let in_container =
            matches!(self.supervision, Supervision::By(Service { manager: Manager::Docker, .. }));
        let ids = self.home.as_ref().map(Home::id).zip(report.home_id.as_deref());
        ids.is_none_or(|(ours, theirs)| ours == theirs) || (in_container && self.url.is_some())
    }

    pub(super) fn read(fields: &mut Fields) -> Result<Hermes> {
        let (home, url) = (fields.optional::<PathBuf>("home")?, fields.optional::<Url>("url")?);
        let hermes = Hermes {
            home: home.or_else(|| url.is_none().then(Home::default_path)).map(Home::new),
            url,
            token: fields.optional("token")?,
            timeout: read_timeout(fields)?,
            supervision: read_supervision(fields)?,
            sidecar_command: fields.optional("sidecar_command")?,
        };
        if hermes.sidecar_command.is_some() && (hermes.url.is_none() || hermes.home.is_none()) {
            return Err(fields.error("`sidecar_command` needs `home` and `url`"));
        }
        Ok(hermes)
    }
}

fn read_supervision(fields: &mut Fields) -> Result<Supervision> {
    let container = fields.optional::<String>("container")?;
    let (manager, service) =
        (fields.choice("supervisor", MANAGERS)?, fields.optional::<String>("service")?);
    let (manager, name) = match (container, manager, service) {
        (None, None, None) => return Ok(Supervision::Detect),
        (None, Some(None), None) => return Ok(Supervision::None),
        (Some(name), None, None) => (Manager::Docker, name),
        (None, Some(Some(manager)), Some(name)) => (manager, name),
        (Some(_), ..) => return Err(fields.error("`container` cannot go with `supervisor` or `service`")),
        _ => return Err(fields.error("`supervisor` and `service` go together, as in supervisor = \"systemd\", service = \"hermes-gateway\"")),
    };
    if name.is_empty() || name.starts_with('-') {
        return Err(fields
            .error("the name of a service or container must not be empty or start with a dash"));
    }
    Ok(Supervision::By(Service { manager, name }))
}
