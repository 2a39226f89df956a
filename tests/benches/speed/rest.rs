//! What the sidecar costs while nobody asks it anything, beside monit.

use std::time::Duration;

use crate::figures::{at_most, section};
use crate::load::settled_sidecar;
use crate::usage::{cpu_seconds, megabytes};
use crate::{fill, monit};

const WINDOW: Duration = Duration::from_secs(60);

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("rest", |lab| {
        let [small, large] = [1, 10].map(|scale: u8| {
            let home = fill::used_home(lab, &format!("scale-{scale}"));
            fill::database(&home, 100 * u64::from(scale));
            home.start_gateway();
            fill::error_log(&home, 10_000 * usize::from(scale));
            fill::starts(&home, 100 * i64::from(scale));
            let sidecar = settled_sidecar(&home);
            sidecar.wait_for_status("/readyz", 200);
            // A sidecar in use has served these, and has their code in memory.
            for path in ["/health/detailed", "/health/history", "/metrics", "/status"] {
                assert_eq!(sidecar.get(path).status, 200);
            }
            (home, sidecar.process())
        });
        let watchers = [
            ("sidecar, 100 MB database", small.1),
            ("sidecar, all tenfold", large.1),
            ("monit, 60 s cycle", monit::watch(lab, &small.0, 60).process()),
        ];
        let at_start = watchers.map(|(_, process)| cpu_seconds(process));
        std::thread::sleep(WINDOW);

        println!(
            "{:<28}resident MB  of it private  peak MB  % of a core  CPU s to start",
            "over 60 s"
        );
        let [small, large, _] = std::array::from_fn(|index| {
            let ((name, process), start) = (watchers[index], at_start[index]);
            let [resident, private, peak] =
                ["VmRSS", "RssAnon", "VmHWM"].map(|field| megabytes(process, field));
            let percent = 100.0 * (cpu_seconds(process) - start) / WINDOW.as_secs_f64();
            println!(
                "{name:<28}{resident:<13.1}{private:<15.1}{peak:<9.1}{percent:<13.2}{start:.2}"
            );
            (resident, percent)
        });
        at_most("resident MB", small.0.max(large.0), 12.0);
        at_most("% of a core", small.1.max(large.1), 0.3);
        at_most("resident, tenfold over onefold", large.0 / small.0, 1.1);
        at_most("% of a core, tenfold less onefold", large.1 - small.1, 0.05);
    });
}
