//! HAProxy, with the sample config, in front of two gateways and their sidecars.

use std::collections::BTreeSet;

use readiness_tests::http::Request;
use readiness_tests::{API_KEY, Home, Port, Running, Sandbox, wait_for};

/// Runs HAProxy on a documented config, with each of its addresses and paths changed to the test's.
pub(super) fn start(sandbox: &Sandbox, config: &str, changes: &[(&str, String)]) -> Running {
    let config = changes.iter().fold(config.to_owned(), |config, (documented, ours)| {
        assert!(config.contains(documented), "the config no longer has {documented}");
        config.replace(documented, ours)
    });
    let file = sandbox.write("haproxy.cfg", config);
    sandbox.command("/usr/sbin/haproxy").args(&["-db", "-f"]).arg(file).start()
}

pub(super) fn wait_until_listening(server: &Running, port: &Port) {
    wait_for("the server to listen", || {
        assert!(server.is_alive(), "{server}");
        std::net::TcpStream::connect(port.address()).is_ok()
    });
}

fn server_line(home: &Home) -> String {
    let (api, sidecar) = (home.api_url(""), home.sidecar_url());
    format!("{} port {}", api.trim_start_matches("http://"), sidecar.rsplit_once(':').unwrap().1)
}

#[test]
#[ignore = "needs HAProxy: run tests/real-world"]
fn a_dead_gateway_is_taken_out_and_put_back() {
    let sandbox = Sandbox::new();
    let (one, two) = (sandbox.home(), &sandbox.add_home("two"));
    let [first, second] = [one, two].map(|home| home.enable_api().start_gateway());
    for home in [one, two] {
        home.start_sidecar().wait_for_status("/readyz", 200);
    }
    let front = Port::reserve();
    let changes = [
        ("127.0.0.1:8080", front.address().to_string()),
        ("192.0.2.1:8642 port 8641", server_line(one)),
        ("192.0.2.2:8642 port 8641", server_line(two)),
    ];
    let haproxy = start(&sandbox, include_str!("../../../../docker/haproxy.cfg"), &changes);
    wait_until_listening(&haproxy, &front);
    let answering = || {
        let ask = || Request::get(&front.url("/health/detailed")).bearer(API_KEY).send().json();
        (0..6).map(|_| ask()["pid"].as_u64().unwrap() as u32).collect::<BTreeSet<_>>()
    };
    assert_eq!(answering(), [first.process().pid, second.process().pid].into());

    first.kill();
    // A 503 is the sidecar's word. HAProxy's own view of a dead port would be a Layer4 failure.
    let down = "gateways/one is DOWN, reason: Layer7 wrong status, code: 503";
    let took = wait_for("HAProxy to take it out", || haproxy.stderr().contains(down));
    println!("out of rotation {took:?} after SIGKILL");
    assert_eq!(answering(), [second.process().pid].into());

    let third = one.start_gateway();
    wait_for("HAProxy to put it back", || haproxy.stderr().contains("gateways/one is UP"));
    assert_eq!(answering(), [third.process().pid, second.process().pid].into());
}

#[test]
#[ignore = "needs HAProxy: run tests/real-world"]
fn the_gateways_key_does_not_pass_the_manuals_proxy() {
    let (sandbox, front) = (Sandbox::new(), Port::reserve());
    let sidecar = sandbox.home().enable_api().start_sidecar();
    let status = |url: String, token| Request::get(&url).bearer(token).send().status;
    wait_for("the key to work", || status(sidecar.url("/metrics"), API_KEY) == 200);
    let manual = include_str!("../../../../docs/sidecar.md");
    let config = manual.split_once("```haproxy").unwrap().1.split_once("```").unwrap().0;
    let changes = [
        (":8443 ssl crt /etc/haproxy/status.pem ssl-min-ver TLSv1.2", front.address().to_string()),
        ("127.0.0.1:8641", sidecar.address().to_string()),
    ];
    wait_until_listening(&start(&sandbox, config, &changes), &front);
    assert_eq!([API_KEY, sidecar.token()].map(|it| status(front.url("/metrics"), it)), [401, 200]);
}
