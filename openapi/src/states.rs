//! The states that a report can name.

use crate::vocabulary::vocabulary;

vocabulary! {
    /// A verdict. A check or a report is `ok` or `degraded`; a probe route is `ok` or `down`.
    Status {
        /// Nothing is wrong.
        Ok = "ok",
        /// Something is wrong, or could not be checked.
        Degraded = "degraded" | "unavailable" | "retrying",
        /// The answer to a probe route's question is no.
        Down = "down",
    }
}

impl Status {
    /// Whether this is `ok`.
    pub const fn is_ok(self) -> bool {
        matches!(self, Self::Ok)
    }
}

vocabulary! {
    /// What the gateway's process is doing, as seen from outside.
    ProcessState {
        /// It exists and shows signs of life. It may be draining.
        Alive = "alive",
        /// It exists and has not yet said that it is running.
        Starting = "starting",
        /// It exists and makes no progress.
        Hung = "hung",
        /// It is gone, and recorded a stop with no restart requested.
        Stopped = "stopped",
        /// It is gone, and recorded no such stop.
        Dead = "dead",
    }
}

vocabulary! {
    /// The phase that the gateway says it is in. One whose process is gone is never `running`.
    GatewayState {
        /// Connecting its platforms.
        Starting = "starting",
        /// Taking work.
        Running = "running",
        /// Taking work, with a fault of which it knows.
        Degraded = "degraded",
        /// Finishing its work and refusing more.
        Draining = "draining" | "stopping",
        /// Not running.
        Stopped = "stopped",
        /// It gave up while starting.
        StartupFailed = "startup_failed",
    }
}

vocabulary! {
    /// The state of the gateway's connection to one platform.
    PlatformState {
        /// Making its first connection.
        Connecting = "connecting",
        /// Working.
        Connected = "connected" | "running" | "ok",
        /// The gateway calls it connected, and no message can arrive.
        Deaf = "deaf",
        /// Not connected.
        Disconnected = "disconnected",
        /// It failed and will be tried again.
        Retrying = "retrying" | "reconnecting",
        /// It failed and will not be tried again.
        Fatal = "fatal" | "error",
        /// Set aside, by an operator or after repeated failures.
        Paused = "paused",
        /// Turned off.
        Disabled = "disabled",
    }
}
