//! Whether Hermes's process exists, from its records and its lock alone.

mod expected;
mod finder;
mod lock;
mod pause;
mod platform_filter;
mod profiles;
mod records;
mod runtime_files;
mod update;

use jiff::Timestamp;

pub(crate) use self::finder::ProcessFinder;
pub use self::lock::is_lock_free;
pub use self::pause::can_pause;
pub use self::profiles::served_profiles;
use crate::Home;

/// The gateway's own record of its latest starts, by anyone, oldest first. Empty if there is none.
pub fn starts(home: &Home) -> Vec<Timestamp> {
    records::load_starts(&home.join("gateway-starts.log")).unwrap_or_default()
}
