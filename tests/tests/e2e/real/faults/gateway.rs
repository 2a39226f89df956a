//! Faults of the process, its config, its platforms and its scheduler.

use std::fs::{self, File};
use std::net::TcpListener;
use std::thread;

use readiness_tests::real::{Lab, Mode};
use readiness_tests::{Home, Process, Signal, wait_for};
use rustix::fs::{CWD, FallocateFlags, fallocate, mkfifoat, statvfs};

use super::Trial;
use crate::real::stopwatch::fault_begins;

pub(super) fn faults_of_the_config(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    trial.home.start_gateway();
    for (fault, content) in [
        ("config with a syntax error", "model: ["),
        ("config that is a list", "- model"),
        ("no model", "model: {provider: custom}"),
    ] {
        trial.expect_well();
        let original = trial.home.read("config.yaml");
        trial.home.write("config.yaml", content);
        trial.confirm(fault);
        trial.home.write("config.yaml", original);
    }
    trial.expect_well();
}

pub(super) fn a_refused_account_and_a_damaged_state_file(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let webhook = lab.enable_webhook(&trial.home);
    trial.home.start_gateway();
    trial.expect_well();
    let original = trial.home.read("gateway_state.json");
    fault_begins();
    // Hermes writes it anew whenever it has something to record, as at the end of its start.
    trial.sidecar.wait_for_report("the damage to last", |report| {
        trial.home.write("gateway_state.json", "{\"pid");
        report["readiness"]["checks"]["gateway"]["status"] != "ok"
    });
    trial.confirm("state file damaged");
    trial.home.write("gateway_state.json", original);

    for (fault, status) in [("model key rejected", 401), ("model account out of credit", 402)] {
        trial.expect_well();
        lab.model.set(Mode::Reject(status));
        webhook.start_turn();
        trial.confirm(fault);
        lab.model.set(Mode::Answer);
        webhook.start_turn();
    }
    trial.expect_well();
}

pub(super) fn faults_of_the_process(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let (home, gateway) = (&trial.home, trial.home.start_unsupervised_gateway());
    trial.expect_well();
    home.write(".drain_request.json", "{}");
    trial.confirm("draining on request");
    trial.expect_page(lab, &["is draining on request"]);
    fs::remove_file(home.join(".drain_request.json")).unwrap();
    trial.expect_well();

    gateway.freeze();
    trial.confirm("stopped by SIGSTOP");
    gateway.signal(Signal::CONT);
    trial.expect_well();

    gateway.kill();
    trial.confirm("killed");
    home.start_gateway();
    trial.expect_well();
}

pub(super) fn platforms_that_cannot_listen(lab: &Lab) {
    let trial = Trial::new(lab, "volume").without_api();
    let home = &trial.home;
    let (config, env) = (home.read("config.yaml"), home.read(".env"));
    let _squatter = TcpListener::bind(lab.enable_webhook(home).address()).unwrap();
    let gateway = home.start_gateway();
    trial.confirm("no platform can connect");
    gateway.kill();
    let gateway = home.enable_api().start_gateway();
    trial.confirm("one platform cannot connect");
    gateway.kill();

    home.write("config.yaml", config);
    let api_squatter = TcpListener::bind(home.api_url("").trim_start_matches("http://")).unwrap();
    home.hermes(&["gateway", "run"]).run().expect_code(78);
    trial.confirm("API port taken at start");
    drop(api_squatter);

    home.write(".env", env);
    home.start_gateway();
    trial.expect_well();
    let leftover = home.state()["platforms"]["webhook"]["state"].take();
    assert!(leftover == "retrying" || leftover == "disconnected", "{leftover}");
}

/// Each of these takes minutes of waiting, so they run side by side.
pub(super) fn faults_that_show_only_with_time(lab: &Lab) {
    let cases = [blocked_scheduler, failing_scheduler, frozen_gateways, full_disk_is_no_hang];
    thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(move || case(lab)))));
}

/// Makes the scheduler's next read of its jobs wait for ever.
fn blocked_scheduler(lab: &Lab) {
    let trial = Trial::new(lab, "blocked");
    let (home, jobs) = (&trial.home, trial.home.join("cron/jobs.json"));
    home.start_gateway();
    wait_for("a first tick", || home.join("cron/ticker_last_success").exists());
    mkfifoat(CWD, &jobs, rustix::fs::Mode::RWXU).unwrap();
    // Returns when the scheduler opens it too.
    let pipe = File::options().write(true).open(&jobs).unwrap();
    trial.confirm("scheduler blocked");
    fs::remove_file(&jobs).unwrap();
    std::io::Write::write_all(&mut &pipe, b"{\"jobs\": []}").unwrap();
    drop(pipe);
    trial.expect_well();
}

fn failing_scheduler(lab: &Lab) {
    let trial = Trial::new(lab, "failing");
    let home = &trial.home;
    home.start_gateway();
    wait_for("a first tick", || home.join("cron/ticker_last_success").exists());
    home.write("cron/jobs.json", "junk");
    fault_begins();
    wait_for("a failed tick", || home.read("logs/errors.log").contains("Cron tick error"));
    trial.confirm("scheduler fails at every tick");
    fs::remove_file(home.join("cron/jobs.json")).unwrap();
    trial.expect_well();
}

/// From another PID namespace, a stopped process looks as one with a blocked event loop does.
fn frozen_gateways(lab: &Lab) {
    for (fault, has_api) in
        [("frozen in another container, with no API", false), ("frozen in another container", true)]
    {
        let trial = Trial::new(lab, &format!("frozen-{has_api}")).without_api();
        if has_api {
            trial.home.enable_api();
        }
        let keeper = lab.start_contained_gateway(&trial.home);
        wait_for("a first beat", || trial.home.join("state/gateway.heartbeat").exists());
        trial.sidecar.wait_for_report("the API", |report| report["version"].is_string() == has_api);
        trial.expect_well();
        let gateway = contained_process(&trial.home);
        gateway.freeze();
        trial.confirm(fault);
        gateway.signal(Signal::CONT);
        trial.expect_well();
        keeper.kill();
    }
}

/// The gateway, by the pid that it has out here: the process that has the home's lock open.
fn contained_process(home: &Home) -> Process {
    let has_lock = |pid: &u32| {
        let mut open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.any(|file| {
            file.path().read_link().is_ok_and(|target| target == home.join("gateway.lock"))
        })
    };
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut holders = pids.filter(has_lock).filter_map(Process::with_pid);
    holders.find(|process| home.state()["start_time"] == process.start_time).unwrap()
}

fn full_disk_is_no_hang(lab: &Lab) {
    let trial = Trial::new(lab, "full");
    let (home, volume) = (&trial.home, lab.path("full"));
    home.start_gateway();
    let beat = home.join("state/gateway.heartbeat");
    wait_for("a first beat", || beat.exists());
    lab.command("mount").args(&["-o", "remount,size=40m"]).arg(&volume).run().expect_code(0);
    let filler = File::create(volume.join("filler")).unwrap();
    wait_for("the heartbeat to be long overdue", || {
        // The gateway may free a little.
        let stats = statvfs(&volume).unwrap();
        let end = filler.metadata().unwrap().len();
        let _ = fallocate(&filler, FallocateFlags::empty(), end, stats.f_bavail * stats.f_frsize);
        beat.metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs() > 100
    });
    let checks = &trial.sidecar.report()["readiness"]["checks"];
    assert!(
        checks["disk"]["detail"] == "full" && checks["process"]["state"] == "alive",
        "{checks}"
    );
    filler.set_len(0).unwrap();
    trial.expect_well();
    assert!(!trial.sidecar.stderr().contains("heartbeat stale"), "{}", trial.sidecar.stderr());
}
