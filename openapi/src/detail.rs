//! Groups of details that callers treat alike. `checks.rs` declares the details themselves.

use crate::Detail;

impl Detail {
    /// Whether the check could not be made. That says nothing about the gateway.
    pub const fn is_own_fault(self) -> bool {
        matches!(
            self,
            Self::NotChecked
                | Self::ProbeStuck
                | Self::ProbeFailed
                | Self::ReportStale
                | Self::Unreadable
                | Self::NotUnderstood
                | Self::ConfigPastLimits
                | Self::CannotTell
        )
    }

    /// Whether stored history is gone or damaged.
    #[doc(hidden)]
    pub const fn is_data_loss(self) -> bool {
        matches!(
            self,
            Self::DbBadHeader
                | Self::DbTruncated
                | Self::DbEmptied
                | Self::DbDeleted
                | Self::DbReplaced
                | Self::DbCorrupt
        )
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
