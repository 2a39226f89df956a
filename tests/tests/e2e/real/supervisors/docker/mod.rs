//! Docker. All that is here runs on a real engine in `guest::docker`, and on a stand-in for it in [`stand_in`].

pub(super) mod contract;
pub(super) mod scenarios;
mod stand_in;

use readiness_tests::{Output, Process};
use serde_json::Value;

use super::account::Account;
use super::{Rig, Sighting};

/// The gateway's container.
pub(super) const NAME: &str = "hermes";

pub(super) struct Docker<'a>(pub Account<'a>);

impl Docker<'_> {
    /// A command that must succeed.
    #[track_caller]
    pub(super) fn run(&self, args: &[&str]) -> Output {
        self.0.command("docker").args(args).run().expect_code(0)
    }

    #[track_caller]
    pub(super) fn inspect(&self, name: &str) -> Value {
        self.run(&["container", "inspect", name]).json()[0].take()
    }

    /// Kills a container's process 1 behind Docker's back, as the kernel does for lack of memory.
    #[track_caller]
    pub(super) fn crash(&self, name: &str) {
        let pid = self.inspect(name)["State"]["Pid"].as_u64().unwrap();
        Process::with_pid(pid.try_into().unwrap()).unwrap().kill();
    }
}

impl Rig for Docker<'_> {
    fn stop(&self) {
        self.run(&["stop", "-t", "60", NAME]);
    }

    fn start(&self) {
        self.run(&["start", NAME]);
    }

    fn runs(&self, gateway: &Sighting) -> bool {
        gateway.is_contained
    }
}
