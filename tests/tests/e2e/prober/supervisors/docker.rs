//! The states are those of the Engine API's `ContainerState`.

use readiness_tests::{API_KEY, Port, wait_for};
use serde_json::json;

use super::End::{GaveUp, Interrupted, Killed, Terminated};
use super::{Printed, StandIn, calls, check, configure, end, reboot, run};
use crate::snapshots::folder;

const RESTART: &str = "restart -t 60 work";
const START: &str = "start work";
const NO_MOUNT: &str = "error while creating mount source path '/mnt/data': file exists";

fn state(policy: &str, status: &str, code: i32, error: &str) -> String {
    let state = json!({
        "Status": status, "Running": matches!(status, "running" | "paused" | "restarting"),
        "Paused": status == "paused", "Restarting": status == "restarting", "OOMKilled": false,
        "Dead": false, "Pid": 0, "ExitCode": code, "Error": error,
        "StartedAt": "2026-01-31T03:12:00.123456789Z", "FinishedAt": "0001-01-01T00:00:00Z",
    });
    json!([{"Id": "c0ffee", "State": state, "HostConfig": {"RestartPolicy": {"Name": policy}}}])
        .to_string()
}

fn docker() -> StandIn {
    StandIn {
        program: "docker",
        settings: "container = 'work'",
        queries: "'container inspect work') exec cat ~/answer;; \
                  'top '*' -o pid,etimes,args') cat ~/top 2>/dev/null; exit 0;; \
                  'events --since 2026-01-31T03:12:00.123456789Z --until '*'Z --filter container=c0ffee '*) \
                  cat ~/events 2>/dev/null; exit 0;;"
            .into(),
        running: state("unless-stopped", "running", 0, ""),
        stopped: state("unless-stopped", "exited", 1, ""),
        starts: format!("'{RESTART}' | '{START}'"),
        stops: "'stop -t 60 work'".into(),
        others: "'unpause work'",
    }
}

#[test]
fn a_container_is_left_stopped_only_on_proof() {
    let docker = docker();
    docker.replay(Terminated, &state("always", "exited", 1, ""), &[]);
    docker.replay(Killed, &state("unless-stopped", "exited", 143, ""), &[]);
    docker.replay(Interrupted, &state("no", "exited", 0, ""), &[]);

    docker.replay(Killed, &state("always", "restarting", 137, ""), &[RESTART]);
    docker.replay(Killed, &state("no", "exited", 137, ""), &[START]);
    docker.replay(GaveUp, &state("on-failure", "exited", 0, ""), &[START]);
    docker.replay(Terminated, &state("no", "exited", 143, ""), &[START]);
    docker.replay(Terminated, &state("always", "exited", 128, NO_MOUNT), &[START]);
    docker.replay(Interrupted, &state("unless-stopped", "exited", 255, NO_MOUNT), &[START]);
}

#[test]
fn a_stop_event_is_proof_that_outlasts_the_event_and_a_reboot() {
    let sandbox = docker().start("");
    end(&sandbox, Killed, &state("no", "exited", 137, ""));
    let events =
        sandbox.write("events", json!({"Type": "container", "Action": "stop"}).to_string());
    check(&sandbox, 0).says("stopped on purpose");
    std::fs::remove_file(events).unwrap();
    check(&sandbox, 0).is_silent();
    reboot(&sandbox);
    check(&sandbox, 0).is_silent();
    assert_eq!(calls(&sandbox), [""; 0]);
}

#[test]
fn a_start_inside_the_container_is_waited_for() {
    let sandbox = docker().start("");
    end(&sandbox, Killed, &docker().running);
    let old = "PID ELAPSED COMMAND\n7 9000 /bin/sh rc.init main-wrapper.sh gateway run\n";
    sandbox.write("top", format!("{old}90 0 python hermes gateway run --replace\n"));
    for _ in 0..4 {
        check(&sandbox, 1);
    }
    assert_eq!(calls(&sandbox), [""; 0]);
    sandbox.write("top", old);
    check(&sandbox, 0).says("back online");
    assert_eq!(calls(&sandbox), [RESTART]);
}

#[test]
fn a_stop_inside_the_container_is_not_believed_while_the_process_that_recorded_it_is_there() {
    let sandbox = docker().start("");
    end(&sandbox, Interrupted, &docker().running);
    sandbox.write("top", "90 0 python hermes gateway run --replace\n");
    check(&sandbox, 1);
    sandbox.write("top", "");
    check(&sandbox, 0).says("stopped on purpose");
    assert_eq!(calls(&sandbox), [""; 0]);
}

#[test]
fn an_exit_is_certain_although_the_sidecar_has_gone_too() {
    let (sandbox, closed) = (docker().start(""), Port::reserve());
    let target =
        format!("[[target]]\ncontainer = 'work'\nurl = '{}'\ntoken = '{API_KEY}'", closed.url(""));
    configure(&sandbox, "supervisor_wait_seconds = '1d'\nhung_after_seconds = '1d'", &target);
    check(&sandbox, 1);
    end(&sandbox, Killed, &state("no", "exited", 137, ""));
    let _run = sandbox.prober(&[]).start();
    wait_for("the container's start", || calls(&sandbox) == [START]);
}

#[test]
fn a_secret_that_only_docker_knows_is_hidden() {
    let sandbox = docker().start("error_burst_threshold = 1\ndegraded_after_seconds = 0");
    let config = json!({"Env": ["SEARCH_API_KEY=quince-and-medlar"]});
    sandbox
        .write("answer", json!([{"State": {"Status": "running"}, "Config": config}]).to_string());
    let line = "2026-01-31 03:12:00,000 ERROR gateway.run: no answer for quince-and-medlar\n";
    sandbox.home().append("logs/errors.log", &line.repeat(2));
    check(&sandbox, 1).says("no answer for [redacted]");
}

#[test]
fn a_snapshot_holds_the_variables_that_only_docker_knows() {
    let sandbox = docker().start("");
    let config = json!({"Env": ["SEARCH_API_KEY=quince-and-medlar", "MODE=a b"]});
    sandbox
        .write("answer", json!([{"State": {"Status": "running"}, "Config": config}]).to_string());
    let unpacked = || {
        run(&sandbox, &["backup"], 0);
        let file = folder(&sandbox).join("container.env");
        std::fs::remove_file(&file).unwrap();
        run(&sandbox, &["restore", file.to_str().unwrap()], 0);
        std::fs::read_to_string(file).unwrap()
    };
    let expected = "MODE=a b\nSEARCH_API_KEY=quince-and-medlar\n";
    assert_eq!(unpacked(), expected);
    sandbox.write("answer", "Docker is down");
    assert_eq!(unpacked(), expected);
}

#[test]
fn the_prober_stops_and_starts_a_container_through_docker() {
    docker().stop_and_start(["stop -t 60 work", START]);
}
