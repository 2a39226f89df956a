//! Times one run of the prober over 1,000 HTTP targets, of which a tenth hang. Exits 1 if a run takes
//! longer than one timeout plus 2 s, or 64 MB. Set `READINESS_TEST_BINARIES` to a release build.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::time::{Duration, Instant};

    use readiness_tests::http::{Response, Server};
    use readiness_tests::{Sandbox, binary};

    const TARGETS: usize = 1000;
    /// Several, so that no server's queue of connections is what is measured.
    const SERVERS: usize = 20;
    const TIMEOUT: Duration = Duration::from_secs(5);

    let serve = |_| {
        Server::start(|it| if it.path == "/hang" { Response::hang() } else { Response::new(200) })
    };
    let servers: Vec<_> = (0..SERVERS).map(serve).collect();
    let targets = (0..TARGETS).map(|n| {
        let url = servers[n % SERVERS].url(if n % 10 == 9 { "/hang" } else { "/" });
        let timeout = TIMEOUT.as_secs();
        format!("[[target]]\nname = 't{n}'\nkind = 'http'\nurl = '{url}'\ntimeout = {timeout}\n")
    });
    let (sandbox, prober) = (Sandbox::new(), binary("prober"));
    sandbox.write_config(&targets.collect::<String>());

    let mut within_limits = true;
    for run in ["first run", "second run", "third run"] {
        let (began, mut peak_mb) = (Instant::now(), 0.0);
        let as_cron = sandbox.command("sh").args(&["-c", r#"ulimit -Sn 1024 && exec "$0" --json"#]);
        let running = as_cron.arg(&prober).start();
        while running.is_alive() {
            peak_mb = peak_resident_mb(running.process().pid).unwrap_or(peak_mb);
            std::thread::sleep(Duration::from_millis(2));
        }
        let (took, report) = (began.elapsed(), running.wait().json());
        let all = report["targets"].as_array().ok_or("no targets were reported")?;
        let count = |sees: &str| all.iter().filter(|target| target["sees"] == sees).count();
        let (up, hanging) = (count("up"), count("not answering (no answer in time)"));
        let seconds = took.as_secs_f64();
        println!("{run}: {up} up and {hanging} hanging, in {seconds:.2} s and {peak_mb:.1} MB");
        within_limits &= (up, hanging) == (TARGETS / 10 * 9, TARGETS / 10)
            && took <= TIMEOUT + Duration::from_secs(2)
            && (1.0..64.0).contains(&peak_mb);
    }
    if within_limits { Ok(()) } else { Err("a run was wrong, too slow or too large".into()) }
}

#[cfg(target_os = "linux")]
fn peak_resident_mb(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? * 1024.0 / 1e6)
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("this benchmark runs on Linux only")
}
