//! The sidecar's two main routes, beside nginx and beside Hermes's own.

use readiness_tests::{API_KEY, http};

use crate::figures::{at_least, at_most, section};
use crate::load::{Contender, STATIC_TOKEN, nginx, race, settled_sidecar};

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("throughput", |lab| {
        let home = lab.home().enable_api();
        let gateway = home.start_gateway();
        let sidecar = settled_sidecar(home);
        let ours =
            |name, path, bearer| Contender::new(name, sidecar.process(), sidecar.url(path), bearer);
        let mut fast = [
            nginx(lab, &http::get(&sidecar.url("/health")).body),
            ours("/health", "/health", None),
            ours("/health/detailed, static token", "/health/detailed", Some(STATIC_TOKEN)),
            ours("/health/detailed, JWT", "/health/detailed", Some(sidecar.token())),
        ];
        race(lab, &mut fast, 45, 1);
        // Last and apart, since it is still busy for a while after wrk has left.
        let url = home.api_url("/health/detailed");
        let mut slow =
            [Contender::new("Hermes's /health/detailed", gateway.process(), url, Some(API_KEY))];
        race(lab, &mut slow, 7, 3);

        let ([nginx, ours @ ..], [hermes]) = (&fast, &slow);
        for (route, target) in ours.iter().zip([0.95, 0.9, 0.9]) {
            let name = &route.name;
            at_least(
                &format!("{name}, rate over nginx's"),
                route.per_second.over(&nginx.per_second).median(),
                target,
            );
            at_most(
                &format!("{name}, p99 over nginx's"),
                route.p99_micros.over(&nginx.p99_micros).median(),
                1.0,
            );
        }
        for route in &ours[1..] {
            let ratio = route.per_second.median() / hermes.per_second.median();
            at_least(&format!("{}, rate over Hermes's", route.name), ratio, 250.0);
        }
    });
}
