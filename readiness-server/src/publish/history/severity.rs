//! How bad each detail is, for keeping the worse of two and for drawing it.

use readiness_api::Detail;

/// The mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    /// A step on the way up or down.
    Passing,
    /// Someone wanted it so.
    Intended,
    /// The check could not be made.
    Unknown,
    Minor,
    Major,
    /// Nobody is served, or data is lost.
    Grave,
}

impl Severity {
    pub(crate) fn of(detail: Detail) -> Self {
        use Detail as D;
        match detail {
            D::Starting | D::ShuttingDown | D::DrainRequested => Self::Passing,
            // The process check says why the gateway is not running.
            D::StoppedOnPurpose | D::Idle | D::Paused | D::UpdateInProgress | D::NotRunning => {
                Self::Intended
            }
            _ if detail.is_own_fault() => Self::Unknown,
            D::AwaitingRestart
            | D::StateUnknown
            | D::DiskAlmostFull
            | D::PlatformDown
            | D::LogOversized
            | D::JobOverdue
            | D::JobUndelivered => Self::Minor,
            _ if detail.is_data_loss() || detail.is_disk_full() => Self::Grave,
            D::Died
            | D::StoppedItself
            | D::StartupFailed
            | D::Suspended
            | D::ApiNotAnswering
            | D::LoopBlocked
            | D::HeartbeatStale
            | D::NoGateway
            | D::NoPlatformConnected
            | D::DbCannotOpen
            | D::DbNotWritable
            | D::DbWalNotWritable
            | D::DbWriteLockStuck
            | D::DbLocked => Self::Grave,
            _ => Self::Major,
        }
    }
}

/// Whether a check that is `ok` with this detail is so only for want of anything to judge.
pub(crate) fn has_nothing_to_judge(detail: Detail) -> bool {
    !matches!(detail, Detail::UsingDefaults | Detail::NotInitialized)
}
