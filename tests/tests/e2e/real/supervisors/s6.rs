//! s6, with a service like the one in Hermes's image, but in a folder that no convention points to.

use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::wait_for;

use super::site::Site;
use super::{Rig, Sighting, scenarios};

const SERVICE: &str = "services/agent";

#[test]
#[ignore = "needs Hermes and s6: run tests/real-world"]
fn the_scenarios_hold() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        scenarios::run(&site, &S6::install(lab, &site));
    });
}

#[test]
#[ignore = "needs Hermes and s6: run tests/real-world"]
fn a_crash_of_a_single_run_is_no_stop() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        scenarios::write_single_run(&site, SERVICE);
        scenarios::a_single_run(&site, &S6::scan(lab), || {
            wait_for("s6", || lab.command("s6-svc").args(&["-o", SERVICE]).run().code == 0);
        });
    });
}

/// Writes the gateway's service in the folder `~/services`.
pub(super) fn write_service(site: &Site<'_>) {
    let run = format!(
        "cd\nexport HERMES_S6_SUPERVISED_CHILD=1 PYTHONPATH={:?}\nexec hermes gateway run --replace",
        site.overlay()
    );
    site.owner.write_script(&format!("{SERVICE}/run"), &run);
    // To s6, 125 means that the service has failed for good.
    site.owner.write_script(&format!("{SERVICE}/finish"), "case $1 in 0 | 78) exit 125 ;; esac");
}

struct S6<'a> {
    lab: &'a Lab,
    scanner: u32,
}

impl<'a> S6<'a> {
    fn install(lab: &'a Lab, site: &Site<'_>) -> Self {
        write_service(site);
        Self::scan(lab)
    }

    fn scan(lab: &'a Lab) -> Self {
        Self { lab, scanner: lab.command("s6-svscan").arg("services").start().process().pid }
    }
}

impl Rig for S6<'_> {
    fn stop(&self) {
        self.lab.command("s6-svc").args(&["-d", SERVICE]).run().expect_code(0);
    }

    fn start(&self) {
        self.lab.command("s6-svc").args(&["-u", SERVICE]).run().expect_code(0);
    }

    fn runs(&self, gateway: &Sighting) -> bool {
        gateway.is_grandchild_of(self.scanner)
    }
}
