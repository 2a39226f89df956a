//! A gateway that nears one of its limits.

use readiness_tests::real::Lab;
use rustix::process::Resource;

use super::Trial;
use crate::probes::resources::{leak_descriptors, set_limit};

pub(super) fn descriptors_that_run_out(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    // Connections to the API are what takes the descriptors.
    let gateway = trial.home.enable_api().start_gateway();
    set_limit(gateway.process(), Resource::Nofile, Some(128));
    trial.sidecar.wait_for_report("the limit", |report| {
        report["readiness"]["checks"]["resources"]["descriptor_limit"] == 128
    });
    trial.expect_well();
    let connections = leak_descriptors(&trial.home, 120);
    trial.confirm("120 of 128 descriptors open");
    drop(connections);
    trial.expect_well();

    gateway.kill();
    let _keeper = lab.start_contained_gateway(&trial.home);
    trial.expect_well();
    let checks = &trial.sidecar.report()["readiness"]["checks"];
    assert!(checks["resources"].is_null(), "its pid means nothing out here: {checks}");
}
