//! One run of the prober that finds all well, beside one curl of the same report.
//!
//! hyperfine times 9 rounds of 30 runs. Besides the request, the prober reads the gateway's files, and saves its own
//! state and the summary for `/fleet`.

use readiness_tests::binary;
use serde_json::Value;

use crate::figures::{Rounds, at_most, section};
use crate::load::settled_sidecar;
use crate::usage::kibibytes_as_megabytes;

const ROUNDS: usize = 9;

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("healthy_run", |lab| {
        let home = lab.home();
        home.start_gateway();
        let sidecar = settled_sidecar(home);
        sidecar.wait_for_status("/readyz", 200);
        // With a `url`, a run that could not use the sidecar says so.
        let url = home.sidecar_url();
        lab.write_config(&format!(
            "[[target]]\nname = 'hermes'\nhome = '~/.hermes'\nurl = '{url}'\n"
        ));
        assert_eq!(lab.prober(&[]).run().expect_code(0).stdout, "");

        let commands = [
            format!("{:?}", binary("prober")),
            format!("curl -fs --oauth2-bearer {} {url}/health/detailed", sidecar.token()),
        ];
        let [mut prober, mut curl] = <[Rounds; 2]>::default();
        for _ in 0..ROUNDS {
            let options = ["-N", "--warmup=3", "--runs=30", "--export-json=times.json"];
            lab.command("hyperfine")
                .args(&options)
                .args(&[&commands[0], &commands[1]])
                .run()
                .expect_code(0);
            let times: Value =
                serde_json::from_slice(&std::fs::read(lab.path("times.json")).unwrap()).unwrap();
            let millis = |index: usize| times["results"][index]["median"].as_f64().unwrap() * 1e3;
            prober.push(millis(0));
            curl.push(millis(1));
        }
        let [prober_peak, curl_peak] = commands.map(|command| {
            let timed = format!("/usr/bin/time --format %M {command}");
            let peak = |_| {
                kibibytes_as_megabytes(
                    &lab.command("sh").args(&["-c", &timed]).run().expect_code(0).stderr,
                )
            };
            (0..ROUNDS).map(peak).fold(0.0, f64::max)
        });

        println!("{:<24}{:<24}peak MB", format!("{ROUNDS} rounds of 30 runs"), "wall ms");
        println!("{:<24}{prober:<24.1}{prober_peak:.1}", "prober");
        println!("{:<24}{curl:<24.1}{curl_peak:.1}", "curl");
        println!("ratio to curl: {}", prober.over(&curl));
        at_most("wall time over curl's", prober.over(&curl).median(), 0.75);
        at_most("peak MB", prober_peak, 12.0);
    });
}
