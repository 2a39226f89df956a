//! Finds the gateways that run in Docker's containers, for `prober init`.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use readiness_probes::{Home, http};
use toml::Value;

use super::Product;
use crate::supervisor::Container;
use crate::sys::console::print;
use crate::target::Discovery;

/// A gateway's container, whose home is a folder or a volume of this machine's.
pub(super) struct Contained {
    pub name: String,
    pub home: Home,
    pub sidecar: Option<Sidecar>,
}

/// A sidecar in a container of its own.
pub(super) struct Sidecar {
    container: String,
    address: SocketAddr,
    /// The file that has its token.
    token: PathBuf,
}

impl Contained {
    /// With `only_home`, no other gateway is wanted.
    pub(super) async fn find<P: Product>(only_home: Option<&Path>) -> Vec<Contained> {
        let (all, mut found) = (Container::running().await, Vec::<Contained>::new());
        for container in &all {
            let Some(home) = home_of::<P>(container) else { continue };
            let is_wanted = only_home.is_none_or(|it| Home::new(it).id() == home.id())
                && found.iter().all(|it| it.home.id() != home.id());
            // A dashboard or a sidecar has the same home.
            if is_wanted && container.has_gateway().await {
                let sidecar = all.iter().find_map(|it| sidecar_of(&home, it));
                found.push(Contained { name: container.name().into(), home, sidecar });
            }
        }
        found
    }

    /// Only root can enter a volume, and outside Linux the gateway is in a virtual machine.
    pub(super) fn is_home_in_reach(&self) -> bool {
        cfg!(target_os = "linux") && self.home.path().read_dir().is_ok()
    }

    /// The line of its target's table that names it.
    pub(super) fn setting(&self) -> String {
        format!("container = {}\n", quoted(&self.name))
    }

    /// Adds a target that relies on the sidecar's container, or says why there can be none.
    pub(super) fn add_with_its_sidecar(self, name: String, found: &mut Discovery<'_>) {
        let (container, home) = (&self.name, self.home.path());
        let Some(Sidecar { container: sidecar, address, token }) = &self.sidecar else {
            return print(format_args!(
                "Left out the container {container}: its home, {}, is out of reach, and no sidecar with \
                 READINESS_TOKEN_FILE runs beside it. See docs/docker.md.",
                home.display()
            ));
        };
        let kind = self.home.kind().name();
        found.tables +=
            &format!("\n[[target]]\nname = {}\nkind = {}\n", quoted(&name), quoted(kind));
        if self.is_home_in_reach() {
            found.tables += &format!("home = {}\n", quoted(home));
        }
        found.tables += &self.setting();
        found.tables +=
            &format!("url = \"http://{address}\"\ntoken = {{ file = {} }}\n", quoted(token));
        let limit = if self.is_home_in_reach() {
            ""
        } else {
            ". Its home is out of reach, so it gets no snapshots"
        };
        print(format_args!(
            "Watching the container {container} as {name}, with its sidecar on {address}{limit}\n\
             For a link to its status page: docker exec {sidecar} readiness-server link"
        ));
        found.taken_addresses.push(*address);
        found.taken_names.push(name);
    }
}

fn quoted(text: impl AsRef<OsStr>) -> Value {
    Value::from(&*text.as_ref().to_string_lossy())
}

fn home_of<P: Product>(container: &Container) -> Option<Home> {
    let source = match container.variable(P::KIND.home_variable()) {
        Some(inside) => source_of(container, inside.as_ref())?,
        None => {
            let usual = format!(".{}", P::KIND.name());
            container.mounts.iter().find(|it| it.destination.ends_with(&usual))?.source.clone()
        }
    };
    Some(P::KIND.home(source))
}

/// This machine's path for one in a container.
fn source_of(container: &Container, inside: &Path) -> Option<PathBuf> {
    let mounts = container.mounts.iter();
    let (mount, rest) = mounts
        .filter_map(|it| Some((it, inside.strip_prefix(&it.destination).ok()?)))
        .min_by_key(|(_, rest)| rest.components().count())?;
    Some(mount.source.components().chain(rest.components()).collect())
}

fn sidecar_of(home: &Home, container: &Container) -> Option<Sidecar> {
    container.mounts.iter().find(|it| it.source == home.path())?;
    let token = source_of(container, container.variable("READINESS_TOKEN_FILE")?.as_ref())?;
    let mut address: SocketAddr = container.variable("READINESS_LISTEN")?.parse().ok()?;
    if !container.has_hosts_network() {
        let (ip, port) = container.published(address.port())?;
        address = SocketAddr::new(ip.parse().ok()?, port);
    }
    Some(Sidecar { container: container.name().into(), address: http::reachable(address), token })
}
