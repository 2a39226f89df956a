//! What the probes use up. Each test has a process to itself, so that its figures are its own.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use readiness_api::Detail;
use readiness_probes::Sampler;
use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, wait_for};

use crate::probes::damage::{Victim, hold};
use crate::probes::options;

/// A figure of `/proc/PID/status`, in kB for sizes.
fn status(pid: &str, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()
}

#[test]
#[ignore = "slow: run tests/real-world"]
fn descriptors_threads_and_memory_stay_flat_over_100_000_refreshes() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        let gateway = home.enable_api().start_gateway();
        let victim = Victim::new(&sandbox, home);
        let mut options = options();
        options.refresh_interval = Duration::ZERO;
        let sampler = Sampler::start(readiness_probes::Home::new(home.path()), options);
        let mut reports = sampler.subscribe();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let database = File::open(home.join("state.db")).unwrap();
        let mut refresh = |count: u32| {
            for _ in 0..count {
                // Or the probe would see no need to open it.
                database.set_modified(SystemTime::now()).unwrap();
                runtime.block_on(reports.changed()).unwrap();
            }
        };
        let mut endure = |name: &str, detail: Option<Detail>| {
            wait_for(name, || {
                sampler.subscribe().borrow().readiness.checks.state_db.detail == detail
            });
            let used = || {
                [
                    fs::read_dir("/proc/self/fd").unwrap().count() as u64,
                    status("self", "Threads"),
                    status("self", "RssAnon"),
                ]
            };
            refresh(1_000);
            let before = used();
            refresh(33_334);
            let after = used();
            println!(
                "measured: descriptors, threads and kB on a {name} database: {before:?}, then {after:?}"
            );
            // A probe may be in mid-reading. A leak of 32 bytes a refresh would show.
            assert!((0..3).all(|at| after[at] <= before[at] + [8, 0, 1000][at]));
        };
        endure("good", None);
        victim.overwrite_root("messages");
        endure("corrupt", Some(Detail::DbCorrupt));
        victim.restore();
        gateway.kill();
        hold(&sandbox, home, "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE");
        endure("locked", Some(Detail::DbLocked));
    });
}

#[test]
#[ignore = "needs namespaces: run tests/real-world"]
fn hostile_files_keep_the_sidecar_under_64_mb() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        home.enable_api().start_gateway();
        home.log("WARNING gateway.run: hello");
        File::create(home.join("logs/errors.log")).unwrap().set_len(1 << 30).unwrap();
        home.append(".env", &format!("K=x\n{}", "K=${K}${K}\n".repeat(200)));
        let sidecar = home.start_sidecar();
        let good = home.read("config.yaml");
        let survive = |config: &str, length: u64| {
            let detail_is = |expected: Option<&str>| {
                sidecar.wait_for_report("the config's verdict", |it| {
                    it["readiness"]["checks"]["config"]["detail"].as_str() == expected
                })
            };
            home.write("config.yaml", config);
            File::options()
                .write(true)
                .open(home.join("config.yaml"))
                .unwrap()
                .set_len(length.max(config.len() as u64))
                .unwrap();
            detail_is(Some("past parser limits"));
            home.write("config.yaml", &good);
            detail_is(None);
        };
        let bomb = (1..12).fold("a0: &a0 {x: y}\n".to_owned(), |text, n| {
            let keys: String = (0..9).map(|key| format!("k{key}: *a{}, ", n - 1)).collect();
            format!("{text}a{n}: &a{n} {{{keys}}}\n")
        });
        let copies: String = (0..10_000).map(|key| format!("k{key}: *a\n")).collect();
        survive(&bomb, 0);
        survive(&format!("a: &a {}\n{copies}", "x".repeat(500_000)), 0);
        survive(&format!("a: {}", "[".repeat(1_000_000)), 0);
        survive(&format!("[{}]", "a,".repeat(500_000)), 0);
        survive("model: m\n", 1 << 30);
        let peak = status(&sidecar.process().pid.to_string(), "VmHWM");
        println!("measured: {peak} kB at the peak");
        assert!(peak < 64 * 1024);
    });
}
