//! A target as its supervisor knows it, and the settings that name one.

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::definition::{Address, Answer, Clues, Scope, Supervised, Supervisor};
use super::lineage::Lineage;
use super::{SUPERVISORS, docker};
use crate::settings::Fields;
use crate::sys::command::Launch;

/// What a target's settings say of its supervisor.
#[derive(Clone, Debug)]
pub(crate) enum Supervision {
    Detect,
    None,
    By(Service),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Service {
    /// The name of one of [`SUPERVISORS`].
    supervisor: String,
    #[serde(flatten)]
    address: Address,
    /// The supervisor was seen to run as another user than root, so root never runs its commands.
    #[serde(default)]
    unprivileged: bool,
}

impl Supervision {
    /// Reads `container`, or `supervisor` and `service`.
    pub(crate) fn read(fields: &mut Fields) -> Result<Supervision> {
        let container = fields.optional::<String>("container")?;
        let named = SUPERVISORS.iter().filter(|it| it.scope != Scope::Container);
        let choices: Vec<_> = named.map(|it| (it.name, Some(it))).chain([("none", None)]).collect();
        let (chosen, service) =
            (fields.choice("supervisor", &choices)?, fields.optional::<String>("service")?);
        let (supervisor, name) = match (container, chosen, service) {
            (None, None, None) => return Ok(Supervision::Detect),
            (None, Some(None), None) => return Ok(Supervision::None),
            (Some(name), None, None) => (&docker::DOCKER, name),
            (None, Some(Some(supervisor)), Some(name)) => (supervisor, name),
            (Some(_), ..) => {
                return Err(fields.error("`container` cannot go with `supervisor` or `service`"));
            }
            _ => {
                return Err(fields.error(
                    "`supervisor` and `service` go together, as in supervisor = \"systemd\", \
                     service = \"hermes-gateway\"",
                ));
            }
        };
        if !is_name(&name) {
            let rule = "the name of a service or container must not be empty or start with a dash";
            return Err(fields.error(rule));
        }
        Ok(Supervision::By(Service::new(supervisor, Address::named(name))))
    }

    pub(crate) fn is_container(&self) -> bool {
        self.container().is_some()
    }

    pub(crate) fn container(&self) -> Option<&str> {
        match self {
            Supervision::By(service) if service.is_container() => Some(&service.address.name),
            _ => None,
        }
    }

    /// A command that returns when the target's container exits.
    pub(crate) fn exit_command(&self) -> Option<Launch> {
        docker::exit_command(self.container()?)
    }

    /// Has the secrets among a container's variables hidden from now on.
    pub(crate) async fn learn_secrets(&self) {
        if let Some(container) = self.container() {
            docker::learn_secrets(container).await;
        }
    }
}

/// A command must not take it for a flag.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-')
}

impl Service {
    fn new(supervisor: &Supervisor, address: Address) -> Service {
        Service { supervisor: supervisor.name.into(), address, unprivileged: false }
    }

    /// The first service of this scope whose file says that it runs the target.
    pub(crate) fn find_in_files(scope: Scope, clues: &Clues<'_>) -> Option<Service> {
        SUPERVISORS.iter().filter(|it| it.scope == scope).find_map(|supervisor| {
            Some(Service::new(supervisor, Address::named((supervisor.find_in_files)(clues)?)))
        })
    }

    /// The service that a living process seems to belong to.
    pub(super) fn recognise(lineage: &Lineage) -> Option<Service> {
        SUPERVISORS.iter().find_map(|supervisor| {
            let address = (supervisor.recognise)(lineage).filter(|it| is_name(&it.name))?;
            let unprivileged = lineage.parent.uid != Some(0);
            Some(Service { unprivileged, ..Service::new(supervisor, address) })
        })
    }

    pub(crate) fn scope(&self) -> Option<Scope> {
        self.supervisor().map(|supervisor| supervisor.scope)
    }

    pub(super) fn is_container(&self) -> bool {
        self.scope() == Some(Scope::Container)
    }

    /// Whether it is a container in which a new gateway is being started.
    pub(super) async fn has_newcomer(&self, subject: &Supervised<'_>) -> bool {
        self.is_container() && docker::has_newcomer(&self.address.name, subject).await
    }

    pub(super) fn has_name_of(&self, other: &Service) -> bool {
        (&self.supervisor, &self.address.name) == (&other.supervisor, &other.address.name)
    }

    fn supervisor(&self) -> Option<&'static Supervisor> {
        SUPERVISORS.iter().find(|it| it.name == self.supervisor)
    }

    pub(super) fn cannot_be_asked(&self) -> String {
        format!("its supervisor cannot be asked about {}", self.address.name)
    }

    pub(super) async fn ask(&self, subject: &Supervised<'_>) -> Result<Answer> {
        let supervisor = self.supervisor().with_context(|| self.cannot_be_asked())?;
        let is_users = self.unprivileged || supervisor.scope == Scope::User;
        let subject = Supervised { account: subject.account.filter(|_| is_users), ..*subject };
        (supervisor.query)(&self.address, &subject).await.with_context(|| self.cannot_be_asked())
    }
}
