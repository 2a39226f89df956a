//! Other people's judgement of our replies: promtool's and Schemathesis's.

use std::path::Path;

use readiness_tests::{Fault, Sandbox, Sidecar, wait_for};

use crate::pages::PAGE_ONLY;
use crate::pages::services::{Kind, Service};
use crate::prober::{check, configure};

/// Runs `judge` on a sidecar with no gateway, with a troubled one that has trends, and with a dead one
/// that the prober has paged about.
fn in_each_condition(judge: impl Fn(&Sandbox, &Sidecar)) {
    let (sandbox, chat) = (Sandbox::new(), Service::start(Kind::Webhook));
    let home = sandbox.home().enable_api();
    let sidecar = home.start_sidecar();
    judge(&sandbox, &sidecar);

    home.set_faults(&[Fault::PlatformRetrying("slack".into()), Fault::Busy(2)]);
    let gateway = home.start_gateway();
    home.log("ERROR gateway.run: it broke");
    sidecar.wait_for_report("trends", |report| report["trends"]["active_api_runs"].is_object());
    judge(&sandbox, &sidecar);

    gateway.kill();
    sidecar.wait_for_status("/health", 503);
    configure(&sandbox, PAGE_ONLY, &chat.table());
    check(&sandbox, 2);
    wait_for("the incident in /fleet", || {
        sidecar.get("/fleet").body.contains("\"told\":[\"webhook")
    });
    judge(&sandbox, &sidecar);
}

#[test]
#[ignore = "needs promtool: run tests/real-world"]
fn promtool_finds_nothing_in_the_metrics_and_the_manual_has_them_all() {
    let manual = crate::manual::section(include_str!("../../../../docs/sidecar.md"), "Metrics");
    in_each_condition(|sandbox, sidecar| {
        let metrics = sidecar.get("/metrics").body;
        assert!(metrics.contains("\nreadiness_gateway_live "), "{metrics}");
        let lint = sandbox.command("/bin/sh").args(&["-c", "promtool check metrics <\"$0\""]);
        let output = lint.arg(sandbox.write("metrics", &metrics)).run().expect_code(0);
        assert_eq!(output.stdout + &output.stderr, "");
        for family in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE readiness_")) {
            let name = format!("`{}`", family.split(' ').next().unwrap());
            assert!(manual.contains(&name), "{name}");
        }
    });
}

#[test]
#[ignore = "needs Schemathesis: run tests/real-world"]
fn schemathesis_finds_nothing() {
    let venv = std::env::var_os("READINESS_SCHEMATHESIS_VENV").expect("run tests/real-world");
    in_each_condition(|sandbox, sidecar| {
        // A probe route's 503 is an answer, and the only 5xx that the description has.
        let allow_503 =
            "[checks]\nnot_a_server_error.expected-statuses = [\"2xx\", \"4xx\", \"503\"]\n";
        sandbox.write("schemathesis.toml", allow_503);
        let output = sandbox
            .command(Path::new(&venv).join("bin/schemathesis"))
            .args(&["run", concat!(env!("CARGO_MANIFEST_DIR"), "/../openapi/openapi.json")])
            .args(&["--url", &sidecar.url(""), "--checks", "all", "--seed", "1", "--no-color"])
            .args(&["--header", &format!("Authorization: Bearer {}", sidecar.token())])
            .run()
            .expect_code(0);
        let paths = sidecar.get("/openapi.json").json()["paths"].take();
        let methods = paths.as_object().unwrap().values().map(|it| it.as_object().unwrap().len());
        let tested = format!("Tested: {}", methods.sum::<usize>());
        assert!(output.stdout.contains(&tested), "no {tested} in {}", output.stdout);
    });
}
