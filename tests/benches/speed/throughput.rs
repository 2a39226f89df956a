//! The sidecar's two main routes, beside nginx and beside Hermes's own.
//!
//! wrk holds 32 connections for 31 rounds of 1 s, and repeats one JWT. Hermes gets 5 rounds of 2 s afterwards. A
//! request costs the sidecar two system calls, which it cannot do without. It also hashes the token and looks it up,
//! while nginx checks none. The absolute rates depend on the host under a virtual machine, so compare the ratios.

use readiness_tests::API_KEY;

use crate::figures::{at_least, at_most, section};
use crate::load::{Contender, nginx, race, settled_sidecar};

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("throughput", |lab| {
        let home = lab.home().enable_api();
        let gateway = home.start_gateway();
        let sidecar = settled_sidecar(home);
        let ours =
            |name, path, bearer| Contender::new(name, sidecar.process(), sidecar.url(path), bearer);
        let health = ours("/health", "/health", None);
        let detailed = ours("/health/detailed, JWT", "/health/detailed", Some(sidecar.token()));
        let mut fast = [nginx(lab, &health), health, nginx(lab, &detailed), detailed];
        race(lab, &mut fast, 31, 1);
        // Last and apart, since it is still busy for a while after wrk has left.
        let url = home.api_url("/health/detailed");
        let mut slow =
            [Contender::new("Hermes's /health/detailed", gateway.process(), url, Some(API_KEY))];
        race(lab, &mut slow, 5, 2);

        for [nginx, route] in fast.as_chunks().0 {
            let name = &route.name;
            let rate = route.per_second.over(&nginx.per_second);
            let cpu = route.cpu_micros.over(&nginx.cpu_micros);
            let p99 = route.p99_micros.over(&nginx.p99_micros);
            println!("{name} over nginx: rate {rate}, CPU {cpu}, p99 {p99}");
            at_least(&format!("{name}, rate over nginx's"), rate.median(), 1.0);
            at_most(&format!("{name}, CPU a request over nginx's"), cpu.median(), 1.0);
        }
        let ratio = fast[3].per_second.median() / slow[0].per_second.median();
        at_least("/health/detailed, rate over Hermes's", ratio, 250.0);
    });
}
