//! Groups of details that callers treat alike. `checks.rs` declares the details themselves.

use crate::Detail;
use crate::meaning::{Effect, Severity};

impl Detail {
    /// Whether the check could not be made. That says nothing about the gateway.
    pub const fn is_own_fault(self) -> bool {
        matches!(self.meaning().severity, Severity::Unknown)
    }

    /// Whether stored history is gone or damaged.
    #[doc(hidden)]
    pub const fn is_data_loss(self) -> bool {
        matches!(self.meaning().effect, Effect::LosesData) || matches!(self, Self::DbReplaced)
    }

    /// Whether a check that is `ok` with this detail is so only for want of anything to judge.
    #[doc(hidden)]
    pub const fn has_nothing_to_judge(self) -> bool {
        !matches!(self, Self::UsingDefaults | Self::NotInitialized)
    }

    /// Whether the disk is below its absolute floor of bytes or inodes.
    pub const fn is_disk_full(self) -> bool {
        matches!(self, Self::DiskFull | Self::DiskNoInodes)
    }

    /// Whether the gateway certainly cannot load its config.
    pub const fn is_config_invalid(self) -> bool {
        matches!(self, Self::ConfigInvalid | Self::ConfigNotMapping)
    }
}
