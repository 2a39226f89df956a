//! What later versions of Hermes leave in a home, written there beside the stand-in.

use std::fs::File;

use readiness_tests::{Fault, Sandbox, wait_for};
use serde_json::{Value, json};

use super::death::record;
use super::incidents::incidents;
use super::{Printed, check, configure, kill_gateway, run, status, stop_gateway, watched};
use crate::probes::edit;

const STATE: &str = "gateway_state.json";

#[test]
fn an_idle_exit_is_no_incident_no_page_and_no_start() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    stop_gateway(home);
    edit(home, STATE, |state| state["exit_reason"] = "auto-started gateway idle for 600s".into());
    for _ in 0..3 {
        check(&sandbox, 0).is_silent();
    }
    assert_eq!(status(&sandbox)["sees"], "idle, and has exited");
    assert_eq!((home.starts(), incidents(&sandbox).len()), (1, 0));
}

#[test]
fn maintenance_that_holds_the_lock_is_no_gateway_and_is_never_signalled() {
    for marks in [json!({"purpose": "reconcile"}), json!({"argv": ["hermes", "import"]})] {
        let sandbox = watched("restart_grace_period_seconds = 0.5", "");
        let home = sandbox.home();
        kill_gateway(home);
        let holder = sandbox.command("sleep").arg("600").start();
        let mut record = serde_json::to_value(holder.process()).unwrap();
        record.as_object_mut().unwrap().extend(marks.as_object().unwrap().clone());
        home.write("gateway.lock", record.to_string());
        let lock = File::open(home.join("gateway.lock")).unwrap();
        lock.lock().unwrap();
        let report = sandbox.server(&["check", "--json"]).run().json();
        assert_eq!(report["readiness"]["checks"]["process"]["state"], "dead");
        check(&sandbox, 2).says("is dead");
        assert!(holder.is_alive());

        lock.unlock().unwrap();
        configure(&sandbox, "", "");
        check(&sandbox, 0).says("back online");
        assert!(holder.is_alive());
    }
}

#[test]
fn the_phase_that_a_new_process_has_inherited_is_not_its_own() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    stop_gateway(home);
    let new = sandbox.command("sleep").arg("600").start();
    record(home, new.process(), json!({"tag": "gateway.start"}));
    let process = || {
        let mut report = sandbox.server(&["check", "--json"]).run().json();
        report["readiness"]["checks"]["process"]["state"].take()
    };
    for phase in ["running", "stopped"] {
        edit(home, STATE, |state| {
            (state["pid"], state["start_time"]) =
                (new.process().pid.into(), new.process().start_time.into());
            (state["code_version"], state["gateway_state"]) = ("0.22.2".into(), phase.into());
        });
        assert_eq!(process(), "starting");
    }
    new.kill();
    std::fs::remove_file(home.join("gateway.lock")).unwrap();
    assert_eq!(process(), "dead");
}

#[test]
fn a_note_on_the_last_process_is_not_the_exit_of_the_one_that_wrote_it() {
    let sandbox = watched("", "");
    let (home, gateway) = (sandbox.home(), sandbox.home().gateway().unwrap());
    record(home, gateway, json!({"tag": "gateway.start"}));
    record(home, gateway, json!({"tag": "gateway.previous_unclean_exit", "prior_pid": 1}));
    gateway.kill();
    check(&sandbox, 0).says("it recorded no exit, so it was probably killed outright");
}

#[test]
fn the_recorded_version_decides_on_duplicate_keys_and_doctor_names_one_that_is_not_tested() {
    let sandbox = watched("", "");
    let home = sandbox.home();
    home.write("config.yaml", "model: a\nmodel: b\n");
    for (version, detail, said) in [
        ("0.20.6", Value::Null, "version: Hermes 0.20.6\n"),
        ("9.1.0.post1", "invalid config".into(), "Hermes 9.1.0 is newer than"),
    ] {
        edit(home, STATE, |state| state["code_version"] = version.into());
        let report = sandbox.server(&["check", "--json"]).run().json();
        assert_eq!(report["readiness"]["checks"]["config"]["detail"], detail);
        sandbox.prober(&["doctor", "--here"]).run().says(said);
    }
}

#[test]
fn a_profile_that_the_gateway_has_set_aside_is_paged_with_its_reason() {
    let sandbox = watched("hung_after_seconds = 0", "");
    let (home, work) = (sandbox.home(), sandbox.add_home(".hermes/profiles/work"));
    home.append("config.yaml", "gateway: {multiplex_profiles: true}\n");
    edit(home, STATE, |state| state["parked_profiles"] = json!({"work": "session store unusable"}));
    check(&sandbox, 1).says("profile not served: work (session store unusable)");
    work.write("gateway.parked", "");
    check(&sandbox, 0).says("no longer");
    assert_eq!(home.starts(), 1);
}

#[test]
fn a_start_that_writes_its_database_is_left_to_finish() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    configure(&sandbox, "restart_grace_period_seconds = 2", "");
    home.set_next_faults(&[Fault::HangWhileStarting]);
    home.hermes(&["gateway", "run"]).start();
    let slow = home.wait_for_gateway("starting");
    let database = File::open(home.join("state.db")).unwrap();
    wait_for("the page", || {
        database.set_modified(std::time::SystemTime::now()).unwrap();
        let said = sandbox.prober(&[]).run().stdout;
        assert!(slow.is_alive(), "{said}");
        said.contains("is starting: its start is slow, but is making progress")
    });
    home.set_present_faults(&[]);
    home.wait_for_gateway("running");
    run(&sandbox, &[], 0).says("back online");
    assert_eq!(home.starts(), 1);
}
