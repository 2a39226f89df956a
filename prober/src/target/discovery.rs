//! What `prober init` finds on a machine.

use std::net::SocketAddr;
use std::path::Path;

/// What `prober init` has found so far.
pub(crate) struct Discovery<'a> {
    /// With `--home`, nothing outside that folder is wanted.
    pub only_home: Option<&'a Path>,
    pub state_dir: &'a Path,
    /// systemd will run the sidecars, so the prober need not.
    pub uses_systemd: bool,
    /// The names that a new target may not have.
    pub taken_names: Vec<String>,
    /// Those that the sidecars of the targets so far will listen on.
    pub taken_addresses: Vec<SocketAddr>,
    /// The `[[target]]` tables, as TOML.
    pub tables: String,
}

impl Discovery<'_> {
    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.taken_names.iter().any(|taken| taken.eq_ignore_ascii_case(name))
    }
}
