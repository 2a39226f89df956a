//! The kinds of target. Each is one folder, and one line of [`KINDS`]. Nothing else names a kind.

mod hermes;
mod host;
mod http;
mod kind;
mod maestro;
mod openclaw;
mod tmux;

use self::kind::Kind;
pub(crate) use self::kind::Reader;
pub(crate) use crate::target::Discovery;

/// The first is the kind of a `[[target]]` that names none.
pub(crate) const KINDS: &[Kind] =
    &[hermes::KIND, openclaw::KIND, http::KIND, tmux::KIND, maestro::KIND, host::KIND];
