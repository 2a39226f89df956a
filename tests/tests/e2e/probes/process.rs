use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use readiness_api::{Detail, GatewayState, PlatformState, ProcessState};
use readiness_probes::{Presence, instance_of};
use readiness_tests::{Fault, Home, Process, Sandbox, Signal, wait_for};
use serde_json::json;

use super::{DEAD, Watch, edit, expect_look};

const RECORDS: [&str; 3] = ["gateway.pid", "gateway.lock", "gateway_state.json"];

fn presence(home: &Home) -> Presence {
    readiness_probes::presence(&readiness_probes::Home::new(home.path()))
}

/// Rewrites every record in place, which keeps the lock and the times.
fn rewrite_records(home: &Home, pid: u32, start_time: Option<u64>) {
    for file in RECORDS {
        let (mut record, written) =
            (home.json(file), home.join(file).metadata().unwrap().modified().unwrap());
        (record["pid"], record["start_time"]) = (json!(pid), json!(start_time));
        fs::write(home.join(file), record.to_string()).unwrap();
        File::open(home.join(file)).unwrap().set_modified(written).unwrap();
    }
}

#[test]
fn a_fresh_install_has_no_gateway_and_no_other_fault() {
    let sandbox = Sandbox::new();
    let report = expect_look(
        sandbox.home(),
        &[("process", Detail::NoGateway), ("gateway", Detail::NoGateway)],
    );
    assert!(report.has(Detail::NotInitialized) && !report.is_live());
    assert_eq!((report.active_agents, report.readiness.checks.gateway.platforms), (None, None));
}

#[test]
fn a_gateway_is_followed_from_its_start_to_its_death() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let chat = Fault::PlatformConnected("chat".into());
    home.set_faults(&[Fault::HangWhileStarting, chat.clone()]);
    let watch = Watch::start(home);
    let gateway = home.hermes(&["gateway", "run"]).start();
    let starting = watch.expect(&[("process", Detail::Starting), ("gateway", Detail::Starting)]);
    assert!(starting.is_live() && !starting.is_ready());

    home.set_faults(&[chat]);
    let first = watch.expect(&[]);
    let process = watch.expect_steadily(&[]).readiness.checks.process.clone().unwrap();
    assert!(
        first.is_ready()
            && process.check.since > starting.checked_at
            && process.check.since.is_some()
    );
    let seen = presence(home);
    assert!(seen.visible && seen.identity.unwrap().pid == gateway.process().pid);
    let instance = instance_of(&readiness_probes::Home::new(home.path()), seen.identity.unwrap());
    assert_eq!((process.instance, process.recent_starts), (Some(instance), Some(1)));

    gateway.process().freeze();
    assert!(!watch.expect(&[("process", Detail::Suspended)]).is_live());
    gateway.process().signal(Signal::CONT);
    watch.expect(&[]);

    gateway.kill();
    let dead = watch.expect(&DEAD);
    assert_eq!((dead.gateway_state, dead.pid), (GatewayState::Stopped, None));
    assert_eq!(dead.platforms["chat"].state, PlatformState::Disconnected);
    assert_eq!((presence(home).identity, presence(home).visible), (seen.identity, false));
    home.start_gateway();
    assert_ne!(presence(home).instance, seen.instance);
}

#[test]
fn each_ending_is_told_apart() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    for (signal, state, detail) in [
        (Signal::INT, ProcessState::Stopped, Detail::StoppedOnPurpose),
        (Signal::TERM, ProcessState::Dead, Detail::Died),
        (Signal::USR1, ProcessState::Dead, Detail::AwaitingRestart),
    ] {
        home.start_gateway().end_with(signal);
        assert_eq!((presence(home).state, presence(home).detail), (state, Some(detail)));
    }
    home.set_faults(&[Fault::FatalStartup]);
    home.hermes(&["gateway", "run"]).run();
    assert_eq!(presence(home).detail, Some(Detail::StartupFailed));
}

#[test]
fn a_pid_that_another_process_now_has_is_dead() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway().kill();
    let other = Process::current();
    rewrite_records(home, other.pid, Some(other.start_time + 1));
    assert_eq!(presence(home).state, ProcessState::Dead);
    rewrite_records(home, other.pid, None);
    assert_eq!(presence(home).state, ProcessState::Dead);

    // After a reboot it may have the same start time too.
    rewrite_records(home, other.pid, Some(other.start_time));
    for file in RECORDS {
        File::open(home.join(file)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!((presence(home).state, presence(home).visible), (ProcessState::Dead, false));
}

#[test]
fn a_gateway_whose_pid_means_nothing_here_is_known_by_its_lock() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let gateway = home.start_gateway();
    rewrite_records(home, 1, Some(u64::MAX));
    assert_eq!((presence(home).state, presence(home).visible), (ProcessState::Alive, false));
    let watch = Watch::start(home);
    watch.expect(&[]);

    edit(home, "state/gateway.heartbeat", |beat| beat["pid"] = json!(1));
    fs::remove_file(home.join("gateway.pid")).unwrap();
    fs::remove_file(home.join("gateway.lock")).unwrap();
    watch.expect_steadily(&[]);
    assert_ne!(presence(home).state, ProcessState::Dead, "a missing lock proves nothing");
    wait_for("a later beat to prove life", || {
        edit(home, "state/gateway.heartbeat", |beat| beat["pid"] = json!(1));
        presence(home).state == ProcessState::Alive
    });

    gateway.kill();
    watch.expect(&DEAD);
}

#[test]
fn a_lost_state_file_leaves_the_gateway_alive_and_ready() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    home.write("gateway_state.json", "{\"pid\": 1");
    assert!(expect_look(home, &[("gateway", Detail::StateUnknown)]).is_ready());
}

#[test]
fn an_update_counts_only_while_its_process_runs() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway().kill();
    let updater = sandbox.command("sleep").arg("600").start();
    let marker = format!(
        "started={}.5\npid={}\n",
        jiff::Timestamp::now().as_second(),
        updater.process().pid
    );
    home.write("hermes-agent/.update-incomplete", marker);
    assert_eq!(presence(home).detail, Some(Detail::UpdateInProgress));
    updater.kill();
    assert_eq!(presence(home).detail, Some(Detail::Died));
    assert!(presence(home).update_marker.is_some());
}

#[test]
fn the_marker_of_later_versions_counts_for_every_profile_of_the_home() {
    let sandbox = Sandbox::new();
    let profile = sandbox.add_home(".hermes/profiles/work");
    let homes = [sandbox.home(), &profile];
    homes.iter().for_each(|home| home.start_gateway().kill());
    let updater = sandbox.command("sleep").arg("600").start();
    let (pid, now) = (updater.process().pid, jiff::Timestamp::now().as_second());
    sandbox.home().write("hermes-agent/.update-incomplete", "started=1\npid=0\n");
    sandbox.home().write(".hermes-update-in-progress", format!("\u{feff}{pid}\r\n{now}\r\n"));
    assert_eq!(homes.map(|home| presence(home).detail), [Some(Detail::UpdateInProgress); 2]);
    updater.kill();
    assert_eq!(homes.map(|home| presence(home).detail), [Some(Detail::Died); 2]);
}

#[test]
fn a_stop_that_an_older_version_records_after_a_bare_sigterm_is_a_death() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let pid = home.start_gateway().process().pid;
    crate::prober::stop_gateway(home);
    for (ending, detail) in [("clean", Detail::StoppedOnPurpose), ("nonzero", Detail::Died)] {
        let entry = |tag: &str| json!({"ts": jiff::Timestamp::now(), "tag": tag, "pid": pid});
        let (start, exit) = (entry("gateway.start"), entry(&format!("gateway.exit_{ending}")));
        home.write("logs/gateway-exit-diag.log", format!("{start}\n{exit}\n"));
        assert_eq!(presence(home).detail, Some(detail));
    }
}

#[test]
fn a_drain_that_was_asked_for_is_told_from_a_shutdown() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.set_faults(&[Fault::HangWhileDraining]);
    let gateway = home.start_gateway();
    let watch = Watch::start(home);
    home.write(".drain_request.json", "{}");
    let report = watch.until("a drain", |report| report.has(Detail::DrainRequested));
    assert!(report.status.is_ok() && report.is_live() && !report.is_ready());
    fs::remove_file(home.join(".drain_request.json")).unwrap();
    watch.until("work to resume", |report| report.is_ready());
    gateway.process().signal(Signal::INT);
    assert!(!watch.until("a shutdown", |report| report.has(Detail::ShuttingDown)).is_ready());
}

#[test]
fn platforms_of_the_present_process_count_and_leftovers_do_not() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let (down, up) =
        (Fault::PlatformRetrying("old".into()), Fault::PlatformConnected("new".into()));
    home.set_faults(std::slice::from_ref(&down));
    let gateway = home.start_gateway();
    let watch = Watch::start(home);
    assert!(!watch.expect(&[("platforms", Detail::NoPlatformConnected)]).is_ready());
    home.set_faults(&[down, up.clone()]);
    assert!(watch.expect(&[("platforms", Detail::PlatformDown)]).is_ready());

    gateway.kill();
    home.set_faults(&[Fault::SlowLaunch(50), up]);
    home.start_gateway();
    assert_eq!(home.state()["platforms"]["old"]["state"], "retrying");
    assert_eq!(watch.expect(&[]).platforms.keys().collect::<Vec<_>>(), ["new"]);
}

#[test]
fn older_and_newer_files_raise_no_alarm() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let Process { pid, start_time } = home.start_gateway().process();
    edit(home, "gateway_state.json", |state| {
        state["updated_at"] = json!(86_400.5);
        state["added_later"] = json!({"a": [1]});
        state["session_store"] = json!({"status": "ok"});
        state["platforms"] = json!({
            "work:chat": {"status": "OK", "writer_pid": pid, "writer_start_time": start_time},
            "left": {"state": "fatal", "writer_pid": pid, "writer_start_time": 1},
            "off": {"state": "disabled"},
        });
    });
    let checks = expect_look(home, &[]).readiness.checks;
    assert_eq!((checks.gateway.platforms, checks.session_store.is_some()), (Some(1), true));
    edit(home, "gateway_state.json", |state| state["session_store"]["status"] = json!("retrying"));
    expect_look(home, &[("session_store", Detail::SessionStoreDown)]);

    home.write("gateway.pid", pid.to_string());
    home.write("gateway_state.json", r#"{"gateway_state": "running", "platforms": {}}"#);
    for file in
        ["gateway.lock", "gateway-starts.log", "state/gateway.heartbeat", "cron/ticker_heartbeat"]
    {
        wait_for("the file to be deleted", || fs::remove_file(home.join(file)).is_ok());
    }
    assert!(Watch::start(home).expect_for(Duration::from_millis(200), &[]).is_ready());
}
