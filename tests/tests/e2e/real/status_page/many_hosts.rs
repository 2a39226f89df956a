//! 200 sidecars, each in a network namespace of its own, which the daemon finds through CoreDNS.

use std::net::SocketAddr;
use std::time::Instant;

use readiness_tests::http::{Response, Server};
use readiness_tests::real::{NameServer, isolated};
use readiness_tests::{Sandbox, Sidecar, binary, wait_for, wait_for_ok};
use serde_json::{Value, json};

use super::night::look_at;
use super::{does_not_say, open, says, show};
use crate::prober::usage::spend;
use crate::real::measured;

const TOKEN: &str = "the-token-of-this-fleet";
const HOSTS: u8 = 200;
/// These probe a gateway's home. The others read a status file, which costs the test's machine less.
const WITH_HOME: u8 = 3;
/// The hosts from this one on are on a node that fails.
const FIRST_ON_NODE: u8 = 150;

fn ip(sandbox: &Sandbox, script: &str) {
    let shell = sandbox.command("sh").args(&["-ec", script]);
    shell.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").run().expect_code(0);
}

/// Returns their records.
fn start_hosts(sandbox: &Sandbox) -> String {
    let status = |disk| json!({"version": 1, "state": "running", "valid_for_seconds": 3600, "checks": {"state_db": "ok", "disk": disk}});
    let well = sandbox.write("well.json", status("ok").to_string());
    let full = sandbox.write("full.json", status("full").to_string());
    ip(
        sandbox,
        "ip link add pods type bridge; ip addr add 198.51.100.254/24 dev pods; ip link set pods addrgenmode none up",
    );
    let start = |n: u8| {
        let address = SocketAddr::from(([198, 51, 100, n + 1], 8641));
        ip(sandbox, &format!(
            "ip netns add h{n}; ip link add v{n} type veth peer eth0 netns h{n}
            ip link set v{n} addrgenmode none master pods up
            printf 'addr add {}/24 dev eth0\\nlink set eth0 addrgenmode none up\\n' | ip -n h{n} -batch -",
            address.ip()
        ));
        let inside = sandbox.command("nsenter").arg(format!("--net=/run/netns/h{n}"));
        let serve = inside.arg(binary("readiness-server")).env("READINESS_TOKEN", TOKEN).args(&[
            "--listen=0.0.0.0:8641",
            "--disk-percent=100",
            &format!("--state-dir=hosts/{n}"),
        ]);
        let serve = match n {
            ..WITH_HOME => serve,
            _ => serve.arg("--status-file").arg(if n == 7 { &full } else { &well }),
        };
        let sidecar = serve.start();
        wait_for("a sidecar to listen", || sidecar.stderr().contains("listening on"));
        NameServer::records("gateways", &format!("hermes-{n}"), address)
    };
    (0..HOSTS).map(start).collect()
}

fn wait_for_count(viewer: &Sidecar, state: &str, count: usize) -> Vec<Value> {
    wait_for_ok(&format!("{count} gateways to be {state}"), || {
        let targets: Vec<Value> =
            serde_json::from_value(viewer.get("/fleet").json()["targets"].take()).unwrap();
        let found =
            targets.iter().filter(|it| it["state"] == state && it["kind"] == "hermes").count();
        if found == count { Ok(targets) } else { Err(found) }
    })
}

#[test]
#[ignore = "needs CoreDNS and Chromium: run tests/real-world"]
fn two_hundred_hosts_are_found_and_shown_and_the_loss_of_a_node_is_not_fifty_pages() {
    isolated(|| {
        let (sandbox, began) = (Sandbox::new(), Instant::now());
        NameServer::use_as_a_pod_would(&sandbox);
        sandbox.home().start_gateway();
        spend(&sandbox, "a", 1.25);
        let _dns = NameServer::listing(&sandbox, &start_hosts(&sandbox));
        measured("to start the hosts", began);
        let chat = Server::start(|_| Response::new(200));
        sandbox.write_config(&format!(
            "host = 'kubernetes'\n[thresholds]\nrecheck_interval_seconds = 0\ncheck_interval_seconds = 5\n\
             hung_after_seconds = 5\n[[target]]\ndiscover = 'gateways'\nexpect = 'hermes-{{0..199}}'\n\
             token = '{TOKEN}'\n[[channel]]\nkind = 'webhook'\nurl = '{}'\n",
            chat.url("/")
        ));

        let viewer = sandbox.home().start_sidecar_with(|serve| serve.arg("--fleet-only"));
        let browser = open(&sandbox, &viewer.url("/status"), &viewer);
        says(&browser, &["Cannot tell", "has not checked any target yet"]);
        viewer.wait_for_status("/health", 503);
        let daemon = sandbox.prober(&["daemon"]).start();
        let targets = wait_for_count(&viewer, "up", 199);
        viewer.wait_for_status("/health", 200);
        assert_eq!((&targets[10]["name"], targets.len()), (&json!("gateways.hermes-10"), 201));
        assert!(targets[..200].iter().all(|it| it["checks"]["state_db"]["status"] == "ok"));
        assert_eq!(targets[7]["checks"]["disk"]["detail"], "full");
        let (fleet, metrics) = (viewer.get("/fleet").body, viewer.get("/metrics").body);
        assert!(!fleet.contains("198.51.100") && !fleet.contains("cluster.local"));
        assert!(
            metrics.contains("readiness_prober_running 1") && !metrics.contains("gateway_live")
        );

        says(&browser, &["1 of 200 needs attention", "The 3 gateways with figures", "3.75 USD"]);
        does_not_say(&browser, &["fleet-only", "no gateway found"]);
        show(&browser, "gateways.hermes-1");
        says(&browser, &["Database", "1.25 USD in 24 h"]);
        look_at(&browser, "many-hosts-one");
        browser.evaluate("void (location.hash = '')");
        let before = chat.wait_for_requests(1).len();

        let set_node = |state| {
            ip(
                &sandbox,
                &format!(
                    "for n in $(seq {FIRST_ON_NODE} 199); do echo link set v$n {state}; done | ip -batch -"
                ),
            )
        };
        let wait_for_pages = |from: usize, kind: &str| {
            wait_for_ok(&format!("each host of the node to be {kind}"), || {
                let pages: Vec<Value> = chat.requests()[from..]
                    .iter()
                    .map(|it| serde_json::from_str(&it.body).unwrap())
                    .collect();
                let told = pages.iter().flat_map(|it| it["notices"].as_array().unwrap());
                let told = told.filter(|it| it["kind"] == kind).map(|it| it["target"].clone());
                let told: Vec<_> = told.collect();
                let has = |n: u8| told.contains(&json!(format!("gateways.hermes-{n}")));
                if (FIRST_ON_NODE..HOSTS).all(has) { Ok(pages) } else { Err(told.len()) }
            })
        };
        let failed = Instant::now();
        set_node("nomaster");
        let pages = wait_for_pages(before, "opened");
        measured(&format!("to page 50 hosts, in {} message(s)", pages.len()), failed);
        println!("paged: {}", pages[0]["text"]);
        assert!(pages.len() <= 10, "{pages:?}");
        says(&browser, &["51 of 200 need attention"]);
        look_at(&browser, "many-hosts");
        set_node("master pods");
        wait_for_pages(before, "resolved");
        wait_for_count(&viewer, "up", 199);

        daemon.process().freeze();
        viewer.wait_for_status("/health", 503);
        says(&browser, &["The prober has stopped running."]);
    });
}
