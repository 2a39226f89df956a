//! Clients that are slow, large, many or wrong.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use readiness_tests::http::{self, Request};
use readiness_tests::{Sandbox, Sidecar, binary, wait_for};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{connect, exchange, read_until_closed, status_for};

fn start(sandbox: &Sandbox, flags: &[&str]) -> Sidecar {
    sandbox.home().start_sidecar_with(|serve| serve.args(flags))
}

/// Asks on a connection that stays open.
fn ask_livez(mut stream: &TcpStream) {
    stream.write_all(b"HEAD /livez HTTP/1.1\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
    assert!(answer.starts_with(b"HTTP/1.1 200 "));
}

#[test]
fn a_client_that_is_silent_trickles_or_does_not_read_is_closed() {
    let sandbox = Sandbox::new();
    let sidecar = start(&sandbox, &["--idle-timeout", "1s"]);
    assert_eq!(read_until_closed(&connect(&sidecar)), "");

    let mut trickler = connect(&sidecar);
    trickler.write_all(b"GET /livez HTTP/1.1\r\nX-Slow: ").unwrap();
    wait_for("the trickler to be closed", || trickler.write_all(b"a").is_err());
    assert_eq!(read_until_closed(&trickler), "");

    let mut deaf = connect(&sidecar);
    deaf.write_all("GET /status HTTP/1.1\r\n\r\n".repeat(1500).as_bytes()).unwrap();
    wait_for("the client that does not read to be closed", || deaf.write_all(b"\r\n").is_err());
}

#[test]
fn oversized_heads_and_bodies_are_refused_before_they_end() {
    let sandbox = Sandbox::new();
    let sidecar = start(&sandbox, &["--idle-timeout", "1h"]);
    let padding = |bytes| format!("GET /livez HTTP/1.0\r\nX-Pad: {}", "a".repeat(bytes));
    for (request, status) in [
        (padding(16_000) + "\r\n\r\n", " 200 "),
        (padding(17_000), " 431 "),
        (format!("GET /livez HTTP/1.1\r\n{}", "X: y\r\n".repeat(101)) + "\r\n", " 431 "),
        ("GET /livez HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n".into(), " 413 "),
        ("POST /livez HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffff\r\na".into(), " 405 "),
        ("\0\u{1}not http\r\n\r\n".into(), " 400 "),
    ] {
        let answer = exchange(&sidecar, &request);
        assert!(answer.lines().next().unwrap_or_default().contains(status), "{status}: {answer}");
    }
}

#[test]
fn at_the_cap_the_longest_idle_connection_goes_first() {
    let sandbox = Sandbox::new();
    let sidecar = start(&sandbox, &["--idle-timeout", "1h", "--max-connections", "3"]);
    let [first, second, third] = [(); 3].map(|()| connect(&sidecar));
    [&second, &third, &first].into_iter().for_each(ask_livez);
    let fourth = connect(&sidecar);
    assert_eq!(read_until_closed(&second), "");
    [&first, &third, &fourth].into_iter().for_each(ask_livez);
}

#[test]
fn five_thousand_idle_clients_starve_neither_a_new_one_nor_the_probes() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let sandbox = Sandbox::new();
    let gateway = sandbox.home().start_gateway();
    let script = "ulimit -n 256 && exec \"$0\" --idle-timeout 1h";
    let sidecar =
        sandbox.command("/bin/sh").args(&["-c", script]).arg(binary("readiness-server")).start();
    let url = sandbox.home().sidecar_url();
    let health = || http::get(&format!("{url}/health")).status;
    wait_for("the sidecar to listen", || sidecar.stderr().contains("listening on"));
    wait_for("a live gateway", || health() == 200);

    let address = url.trim_start_matches("http://");
    let idle: Vec<_> = (0..5000)
        .map(|_| TcpStream::connect(address).expect("this test needs `ulimit -Hn` above 6000"))
        .collect();
    // The first request queues behind whatever part of the burst is still to be accepted.
    let [first, next] = [(); 2].map(|()| wait_for("an answer", || health() == 200));
    println!("with {} idle clients, /health took {first:?}, and then {next:?}", idle.len());

    gateway.kill();
    wait_for("the death to be seen", || sidecar.stderr().contains("exited unexpectedly"));
    sandbox.home().start_gateway();
    wait_for("the new gateway to be seen", || health() == 200);
    assert!(!sidecar.stderr().contains("Too many open files"), "{sidecar}");
}

#[test]
fn a_flood_of_bad_tokens_neither_fills_the_log_nor_locks_out_a_good_one() {
    let sandbox = Sandbox::new();
    let sidecar = start(&sandbox, &[]);
    let (good, url) = (sidecar.token(), sidecar.url("/health/detailed"));
    let began = std::time::Instant::now();
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            for n in 0..2000 {
                let bad = if n % 2 == 0 { format!("{good}{n}") } else { format!("guess-{n:016}") };
                assert_eq!(Request::get(&url).bearer(&bad).send().status, 401);
            }
        });
        wait_for("the flood to end", || {
            assert_eq!(status_for(&sidecar, good), 200);
            flood.is_finished()
        });
    });
    let log = sidecar.stderr();
    let lines = log.matches("refused a request").count() as u64;
    assert!((1..=1 + began.elapsed().as_secs() / 60).contains(&lines), "{log}");
    assert!(!log.contains("guess-") && !log.contains(good), "{log}");
    assert!(sidecar.get("/metrics").body.contains("\nreadiness_auth_refusals_total 2000\n"));
}
