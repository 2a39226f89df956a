//! The cost of watching 200 and 2,000 gateways that CoreDNS lists.
//!
//! The sidecars stand beside the stand-in gateway. The run in which a tenth fail has only one round. The goal is 64 MB
//! at 2,000 gateways, and that CPU time grows no faster than their number.

use std::net::SocketAddr;
use std::time::Instant;

use readiness_tests::http::{Response, Server};
use readiness_tests::real::{NameServer, isolated, start_sidecar_of_many};
use readiness_tests::{Sandbox, binary, wait_for};
use serde_json::Value;

use crate::figures::{Rounds, at_most};
use crate::usage::{kibibytes_as_megabytes, megabytes};

const SIZES: [usize; 2] = [200, 2000];
const IN_A_SERVICE: usize = 500;
const ROUNDS: usize = 5;
/// Real sidecars, which answer for all the gateways. Each gateway has an address of its own on loopback.
const SIDECARS: usize = 4;
const FIRST_PORT: usize = 9000;
const CLOSED_PORT: usize = 8999;
const TOKEN: &str = "the-token-of-this-fleet";

#[derive(Default)]
struct Figures {
    wall: Rounds,
    cpu: Rounds,
    megabytes: Rounds,
}

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    isolated(|| {
        println!("== many_hosts");
        let hosts = Sandbox::new();
        hosts.home().start_gateway();
        for n in 0..SIDECARS {
            start_sidecar_of_many(&hosts, (FIRST_PORT + n) as u16, TOKEN);
        }
        let [small, large] = SIZES.map(measure_fleet);
        at_most("peak MB at 2,000", large.megabytes.median(), 64.0);
        at_most("CPU at 2,000 over CPU at 200", large.cpu.median() / small.cpu.median(), 11.0);
    });
}

fn measure_fleet(size: usize) -> Figures {
    let (sandbox, chat) = (Sandbox::new(), Server::start(|_| Response::new(200)));
    let targets = (0..size.div_ceil(IN_A_SERVICE)).map(|n| {
        let name = format!("gateways{n}.{}", NameServer::DOMAIN);
        format!("[[target]]\ndiscover = '{name}'\nname_server = '127.0.0.1'\ntoken = '{TOKEN}'\n")
    });
    sandbox.write_config(&format!(
        "[thresholds]\nrecheck_interval_seconds = 0\nhung_after_seconds = 0\nmissed_checks_before_action = 1\n\
         {}[[channel]]\nkind = 'webhook'\nurl = '{}'\n",
        targets.collect::<String>(),
        chat.url("/")
    ));
    let list = |failing: usize| {
        let records = (0..size).map(|n| {
            let port = if n < failing { CLOSED_PORT } else { FIRST_PORT + n % SIDECARS };
            let address =
                SocketAddr::from(([127, 1, (n / 250) as u8, (n % 250) as u8 + 1], port as u16));
            let service = format!("gateways{}", n / IN_A_SERVICE);
            NameServer::records(&service, &format!("hermes-{n}"), address)
        });
        NameServer::listing(&sandbox, &records.collect::<String>())
    };

    let (dns, mut well) = (list(0), Figures::default());
    // The first run makes the state folders, and is not counted.
    run(&sandbox, size, &mut Figures::default());
    (0..ROUNDS).for_each(|_| run(&sandbox, size, &mut well));
    let Figures { wall, cpu, megabytes: peak } = &well;
    println!("{size} gateways, all up: wall {wall:.2} s, CPU {cpu:.2} s, peak {peak:.1} MB");
    let viewer = sandbox.home().start_sidecar_with(|serve| serve.arg("--fleet-only"));
    wait_for("the summary", || viewer.get("/fleet").body.contains("\"up\""));
    let (bytes, peak) = (viewer.get("/fleet").body.len(), megabytes(viewer.process(), "VmHWM"));
    println!("  /fleet is {:.2} MB, from a sidecar of {peak:.1} MB", bytes as f64 / 1e6);
    viewer.kill();
    drop(dns);

    let (failing, mut troubled) = (size / 10, Figures::default());
    let _dns = list(failing);
    run(&sandbox, size - failing, &mut troubled);
    let pages =
        chat.requests().into_iter().map(|it| serde_json::from_str::<Value>(&it.body).unwrap());
    let told: Vec<_> = pages.map(|it| it["notices"].as_array().unwrap().len()).collect();
    assert_eq!(told.iter().sum::<usize>(), failing);
    let [wall, cpu, peak] = [troubled.wall, troubled.cpu, troubled.megabytes].map(|it| it.median());
    println!(
        "  {failing} fail at once: wall {wall:.2} s, CPU {cpu:.2} s, peak {peak:.1} MB, {} message(s)",
        told.len()
    );
    well
}

/// One run under the usual limit on descriptors, which must find `up` gateways up.
fn run(sandbox: &Sandbox, up: usize, figures: &mut Figures) {
    let script = r#"ulimit -Sn 1024 && exec /usr/bin/time --quiet --format '%U %S %M' "$0" --json"#;
    let began = Instant::now();
    let output = sandbox.command("sh").args(&["-c", script]).arg(binary("prober")).run();
    figures.wall.push(began.elapsed().as_secs_f64());
    let report = output.json();
    let is_up = |it: &&Value| it["sees"] == "up" && it["name"].as_str().unwrap().contains('.');
    assert_eq!(report["targets"].as_array().unwrap().iter().filter(is_up).count(), up);
    let used: Vec<_> = output.stderr.split_whitespace().collect();
    figures.cpu.push(used[..2].iter().map(|it| it.parse::<f64>().unwrap()).sum());
    figures.megabytes.push(kibibytes_as_megabytes(used[2]));
}
