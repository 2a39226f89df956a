//! daemontools, which the prober does not know.

use readiness_tests::real::with_hermes;

use super::site::Site;
use super::{Rig, Sighting, scenarios};

#[test]
#[ignore = "needs Hermes and daemontools: run tests/real-world"]
fn it_gets_no_second_gateway_after_a_crash_a_hang_or_a_restart() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        // The delay outlasts the probes that confirm a crash.
        let run = "cd\n[ ! -e ran ] || sleep 6\ntouch ran\nexec hermes gateway run";
        site.owner.write_script("services/agent/run", run);
        let supervise = lab.command("supervise").arg("services/agent").start();
        scenarios::run_only(&["crash", "hang", "restart"], &site, &Parent(supervise.process().pid));
    });
}

struct Parent(u32);

impl Rig for Parent {
    fn stop(&self) {
        unreachable!("the prober cannot tell a stop under this supervisor");
    }

    fn start(&self) {
        unreachable!("it is never stopped");
    }

    fn runs(&self, gateway: &Sighting) -> bool {
        gateway.parent == self.0
    }
}
