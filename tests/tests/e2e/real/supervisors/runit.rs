//! runit.

use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::wait_for;

use super::site::Site;
use super::{Rig, Sighting, scenarios};

const SERVICE: &str = "./services/agent";

#[test]
#[ignore = "needs Hermes and runit: run tests/real-world"]
fn the_scenarios_hold() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        scenarios::run(&site, &Runit::install(lab, &site));
    });
}

#[test]
#[ignore = "needs Hermes and runit: run tests/real-world"]
fn a_crash_under_sv_once_is_no_stop() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        scenarios::write_single_run(&site, SERVICE);
        scenarios::a_single_run(&site, &Runit::scan(lab), || {
            wait_for("runit", || lab.command("sv").args(&["once", SERVICE]).run().code == 0);
        });
    });
}

struct Runit<'a> {
    lab: &'a Lab,
    scanner: u32,
}

impl<'a> Runit<'a> {
    fn install(lab: &'a Lab, site: &Site<'_>) -> Self {
        let run = format!("cd\nexport PYTHONPATH={:?}\nexec hermes gateway run", site.overlay());
        site.owner.write_script(&format!("{SERVICE}/run"), &run);
        // A service has no other way to tell runit not to start it again than the one that a person uses.
        site.owner.write_script(&format!("{SERVICE}/finish"), r#"[ "$1" != 78 ] || sv down ."#);
        Self::scan(lab)
    }

    fn scan(lab: &'a Lab) -> Self {
        Self { lab, scanner: lab.command("runsvdir").arg("services").start().process().pid }
    }
}

impl Rig for Runit<'_> {
    fn stop(&self) {
        self.lab.command("sv").args(&["down", SERVICE]).run().expect_code(0);
    }

    fn start(&self) {
        self.lab.command("sv").args(&["up", SERVICE]).run().expect_code(0);
    }

    fn runs(&self, gateway: &Sighting) -> bool {
        gateway.is_grandchild_of(self.scanner)
    }
}
