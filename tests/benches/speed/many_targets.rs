//! One run of the prober over hundreds and thousands of HTTP targets.
//!
//! A target that hangs does so until its timeout of 5 s. The goal is 64 MB at 3,000 targets, and that time and memory
//! grow no faster than the number of targets.

use std::time::Instant;

use readiness_tests::http::{Response, Server};
use readiness_tests::{Sandbox, binary};

use crate::figures::{Rounds, at_most, section};
use crate::usage::kibibytes_as_megabytes;

const SIZES: [usize; 3] = [300, 1000, 3000];
const ROUNDS: usize = 5;
/// Several, so that no server's queue of connections is what is measured.
const SERVERS: usize = 20;

#[derive(Default)]
struct Figures {
    seconds: Rounds,
    megabytes: Rounds,
}

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("many_targets", |_| {
        let answer =
            |path: &str| if path == "/hang" { Response::hang() } else { Response::new(200) };
        let servers: Vec<_> =
            (0..SERVERS).map(|_| Server::start(move |it| answer(&it.path))).collect();
        println!("{:<28}{:<24}peak MB", format!("{ROUNDS} rounds"), "wall s");
        let [well, troubled] = [false, true].map(|some_hang| {
            let hanging = |size| if some_hang { size / 10 } else { 0 };
            let sandboxes = SIZES.map(|size| configured(&servers, size, some_hang));
            let mut all = <[Figures; 3]>::default();
            // The first round makes the state folders, and is not counted.
            for round in 0..=ROUNDS {
                for ((size, sandbox), figures) in SIZES.iter().zip(&sandboxes).zip(&mut all) {
                    let (seconds, megabytes) = run(sandbox, *size, hanging(*size));
                    if round > 0 {
                        figures.seconds.push(seconds);
                        figures.megabytes.push(megabytes);
                    }
                }
            }
            for (size, Figures { seconds, megabytes }) in SIZES.iter().zip(&all) {
                let name = format!("{size} targets, {} hang", hanging(*size));
                println!("{name:<28}{seconds:<24.2}{megabytes:.1}");
            }
            all
        });
        at_most(
            "peak MB at 3,000",
            well[2].megabytes.median().max(troubled[2].megabytes.median()),
            64.0,
        );
        at_most(
            "time at 3,000 over time at 300",
            well[2].seconds.over(&well[0].seconds).median(),
            11.0,
        );
        at_most(
            "memory at 3,000 over memory at 300",
            well[2].megabytes.over(&well[0].megabytes).median(),
            10.0,
        );
    });
}

fn configured(servers: &[Server], size: usize, some_hang: bool) -> Sandbox {
    let targets = (0..size).map(|n| {
        let url = servers[n % SERVERS].url(if some_hang && n % 10 == 9 { "/hang" } else { "/" });
        format!("[[target]]\nname = 't{n}'\nkind = 'http'\nurl = '{url}'\ntimeout = 5\n")
    });
    let sandbox = Sandbox::new();
    // No hang lasts long enough to be acted on, so every round does the same work.
    sandbox.write_config(&format!(
        "[thresholds]\nhung_after_seconds = '1h'\n{}",
        targets.collect::<String>()
    ));
    sandbox
}

/// Its wall time and peak memory, under cron's limit on descriptors.
fn run(sandbox: &Sandbox, size: usize, hanging: usize) -> (f64, f64) {
    let script = r#"ulimit -Sn 1024 && exec /usr/bin/time --quiet --format %M "$0" --json"#;
    let began = Instant::now();
    let output = sandbox.command("sh").args(&["-c", script]).arg(binary("prober")).run();
    let (seconds, report) = (began.elapsed().as_secs_f64(), output.json());
    let count = |sees: &str| {
        report["targets"].as_array().unwrap().iter().filter(|it| it["sees"] == sees).count()
    };
    assert_eq!(
        (count("up"), count("not answering (no answer in time)")),
        (size - hanging, hanging)
    );
    (seconds, kibibytes_as_megabytes(&output.stderr))
}
