//! What the sidecar costs while nobody asks it anything, beside monit.
//!
//! The smaller home has a 100 MB database, 10,000 lines of log and 100 recorded starts. Each sidecar's history is new,
//! whereas one in use grows for 90 days. Memory that is not private is the program's code, which the kernel can drop
//! and read again.

use std::time::Duration;

use readiness_tests::{Home, Sidecar};

use crate::figures::{Rounds, at_most, section};
use crate::load::settled_sidecar;
use crate::usage::{cpu_seconds, megabytes};
use crate::{fill, monit};

const ROUNDS: usize = 5;
const WINDOW: Duration = Duration::from_secs(20);
const NAMES: [&str; 3] = ["sidecar, 100 MB database", "sidecar, all tenfold", "monit, 60 s cycle"];

#[derive(Default)]
struct Figures {
    resident: Rounds,
    private: Rounds,
    percent: Rounds,
}

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("rest", |lab| {
        let homes = [1, 10].map(|scale: u8| {
            let home = fill::used_home(lab, &format!("scale-{scale}"));
            fill::database(&home, 100 * u64::from(scale));
            fill::usage(&home);
            home.start_gateway();
            fill::error_log(&home, 10_000 * usize::from(scale));
            fill::starts(&home, 100 * i64::from(scale));
            home
        });
        // This leaves a summary for the sidecars to serve.
        lab.write_config(&format!("[[target]]\nhome = {:?}\nbackup_every = 0\n", homes[0].path()));
        lab.prober(&[]).run();

        let mut all = <[Figures; 3]>::default();
        for _ in 0..ROUNDS {
            let ([small, large], monit) =
                (homes.each_ref().map(used_sidecar), monit::watch(lab, &homes[0], 60));
            let watchers = [small.process(), large.process(), monit.process()];
            let at_start = watchers.map(cpu_seconds);
            std::thread::sleep(WINDOW);
            for ((process, start), figures) in watchers.into_iter().zip(at_start).zip(&mut all) {
                figures.resident.push(megabytes(process, "VmRSS"));
                figures.private.push(megabytes(process, "RssAnon"));
                figures.percent.push(100.0 * (cpu_seconds(process) - start) / WINDOW.as_secs_f64());
            }
            [&*small, &*large, &monit].iter().for_each(|running| running.kill());
        }

        println!(
            "{:<28}{:<22}{:<22}% of a core",
            format!("{ROUNDS} rounds of 20 s"),
            "resident MB",
            "of it private"
        );
        for (name, Figures { resident, private, percent }) in NAMES.iter().zip(&all) {
            println!("{name:<28}{resident:<22.1}{private:<22.1}{percent:.2}");
        }
        let [small, large, monit] = &all;
        for (name, ours) in NAMES.iter().zip([small, large]) {
            at_most(
                &format!("{name}, resident over monit's"),
                ours.resident.over(&monit.resident).median(),
                1.2,
            );
            at_most(&format!("{name}, % of a core"), ours.percent.median(), 0.3);
        }
    });
}

/// A sidecar in use has served these routes, and has their code in memory.
fn used_sidecar(home: &Home) -> Sidecar {
    let sidecar = settled_sidecar(home);
    sidecar.wait_for_status("/readyz", 200);
    for path in ["/health/detailed", "/health/history", "/fleet", "/metrics", "/status"] {
        assert_eq!(sidecar.get(path).status, 200);
    }
    assert!(sidecar.get("/health/history").json()["usage"][80].is_object());
    sidecar
}
