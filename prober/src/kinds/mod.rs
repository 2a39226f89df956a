//! The kinds of target. Each is one folder, and one line of [`KINDS`]. Nothing else names a kind.

mod hermes;
mod host;
mod http;
mod kind;
mod maestro;
mod tmux;

use self::kind::Kind;
pub(crate) use self::kind::Reader;
pub(crate) use crate::target::Discovery;

/// The first is the kind of a `[[target]]` that names none, and of the home that `--home` names.
pub(crate) const KINDS: &[Kind] =
    &[hermes::KIND, http::KIND, tmux::KIND, maestro::KIND, host::KIND];
