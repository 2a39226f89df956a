//! wrk on one core, against a server on another.

use std::time::Duration;

use readiness_tests::http::Request;
use readiness_tests::{Home, Port, Process, Sandbox, Sidecar, wait_for};

use crate::figures::Rounds;
use crate::usage::{cpu_seconds, wait_until_quiet};

const SERVER_CORE: &str = "0";
const WRK_CORE: &str = "1";
pub(crate) const STATIC_TOKEN: &str = "bench-token-0123456789abcdef0123";

/// One URL to load, and its figures so far.
pub(crate) struct Contender {
    pub(crate) name: String,
    server: Process,
    url: String,
    bearer: Option<String>,
    pub(crate) per_second: Rounds,
    pub(crate) p99_micros: Rounds,
    pub(crate) cpu_micros: Rounds,
}

impl Contender {
    pub(crate) fn new(name: &str, server: Process, url: String, bearer: Option<&str>) -> Self {
        Self {
            name: name.into(),
            server,
            url,
            bearer: bearer.map(Into::into),
            per_second: Rounds::default(),
            p99_micros: Rounds::default(),
            cpu_micros: Rounds::default(),
        }
    }

    fn run(&mut self, sandbox: &Sandbox, seconds: u32) {
        let mut wrk = sandbox.command("taskset").args(&["-c", WRK_CORE, "wrk", "-t1", "-c32"]);
        wrk = wrk.args(&["--latency", "--timeout", "10s", &format!("-d{seconds}s"), &self.url]);
        if let Some(bearer) = &self.bearer {
            wrk = wrk.args(&["-H", &format!("Authorization: Bearer {bearer}")]);
        }
        let cpu_before = cpu_seconds(self.server);
        let wrk = wrk.start();
        // Polling for its end would take time from the two cores.
        std::thread::sleep(Duration::from_secs(seconds.into()));
        let said = wrk.wait().expect_code(0).stdout;
        let cpu = cpu_seconds(self.server) - cpu_before;

        assert!(!said.contains("Non-2xx") && !said.contains("errors"), "{}: {said}", self.name);
        let word = |in_line: &str, number: usize| {
            let line = said.lines().find(|line| line.contains(in_line));
            line.and_then(|line| line.split_whitespace().nth(number)).expect("wrk's usual output")
        };
        self.per_second.push(word("Requests/sec:", 1).parse().unwrap());
        self.p99_micros.push(micros(word(" 99%", 1)));
        self.cpu_micros.push(cpu * 1e6 / word("requests in", 0).parse::<f64>().unwrap());
    }
}

fn micros(latency: &str) -> f64 {
    let in_unit = |(unit, scale): (&str, f64)| {
        latency.strip_suffix(unit).map(|number| number.parse::<f64>().unwrap() * scale)
    };
    [("us", 1.0), ("ms", 1e3), ("s", 1e6)].into_iter().find_map(in_unit).expect("a latency")
}

/// Loads each in turn, round after round, and prints their figures. Another goes first in each round.
pub(crate) fn race(sandbox: &Sandbox, contenders: &mut [Contender], rounds: usize, seconds: u32) {
    for Contender { server, .. } in &*contenders {
        let pin = ["--all-tasks", "--cpu-list", "--pid", SERVER_CORE, &server.pid.to_string()];
        sandbox.command("taskset").args(&pin).run().expect_code(0);
    }
    let count = contenders.len();
    for round in 0..rounds {
        (0..count).for_each(|turn| contenders[(round + turn) % count].run(sandbox, seconds));
    }
    let heading = format!("{rounds} rounds of {seconds} s");
    println!("{heading:<36}{:<28}{:<28}CPU µs a request", "requests a second", "p99 µs");
    for Contender { name, per_second, p99_micros, cpu_micros, .. } in contenders {
        println!("{name:<36}{per_second:<28.0}{p99_micros:<28.0}{cpu_micros:.1}");
    }
}

/// A sidecar that takes [`STATIC_TOKEN`], once it has finished its first check of the whole database.
pub(crate) fn settled_sidecar(home: &Home) -> Sidecar {
    let sidecar = home.start_sidecar_with(|command| command.env("READINESS_TOKEN", STATIC_TOKEN));
    sidecar.wait_for_status("/health", 200);
    wait_until_quiet(sidecar.process());
    sidecar
}

/// nginx at its fastest: one process, no log, and connections that are never closed. It answers the request
/// that `like` makes with the body and the headers that `like` gets, and checks no token.
pub(crate) fn nginx(sandbox: &Sandbox, like: &Contender) -> Contender {
    let mut request = Request::get(&like.url);
    if let Some(bearer) = &like.bearer {
        request = request.bearer(bearer);
    }
    let (port, reply) = (Port::reserve(), request.send());
    let (folder, path) =
        (format!("nginx-{}", port.address().port()), like.url.splitn(4, '/').last().unwrap());
    let [kind, cache, sniff] = ["content-type", "cache-control", "x-content-type-options"]
        .map(|it| reply.header(it).unwrap());
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
           access_log off; server_tokens off; keepalive_requests 1000000000; default_type '{kind}';
           add_header cache-control {cache}; add_header x-content-type-options {sniff};
           client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
           server {{ listen {}; location = /{path} {{ return 200 '{}'; }} }}
         }}",
        port.address(),
        reply.body
    );
    sandbox.write(&format!("{folder}/nginx.conf"), config);
    let nginx =
        sandbox.command("/usr/sbin/nginx").args(&["-e", "stderr", "-c", "nginx.conf", "-p"]);
    let (nginx, url) = (nginx.arg(sandbox.path(&folder)).start(), port.url(&format!("/{path}")));
    wait_for("nginx to serve", || {
        assert!(nginx.is_alive(), "nginx exited: {nginx}");
        Request::get(&url).try_send(Duration::from_secs(5)).is_ok_and(|it| it.body == reply.body)
    });
    let name = format!("nginx, /{path} ({} B)", reply.body.len());
    Contender::new(&name, nginx.process(), url, like.bearer.as_deref())
}
