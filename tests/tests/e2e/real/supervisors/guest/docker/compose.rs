//! The Compose files and the image of `docker/`, set up as the manual says.

use std::fs;

use readiness_tests::http::Request;
use readiness_tests::{API_KEY, Cmd, wait_for, wait_for_ok};
use serde_json::{Value, json};

use super::super::super::docker::{Docker, NAME, scenarios};
use super::super::super::site::{CONFIG, Site};
use super::super::{Guest, Scope};
use super::storage;
use crate::prober::Printed;

const TOKEN: &str = "a-static-token-for-these-tests";

/// The programs under test are linked dynamically, so a second layer adds their libraries.
const BUILD_IMAGE: &str = r#"
mkdir -p release/bin release/share/doc/readiness libraries
cp /opt/suite/prober /opt/suite/readiness-server release/bin
touch release/share/doc/readiness/LICENSE
docker build -f /opt/suite/docker/Dockerfile -t readiness --build-context build=release \
  --build-context release=release --build-context certificates=/etc/ssl/certs /opt/suite/docker
cp --parents $(ldd release/bin/readiness-server | grep -o '/[^ ]*') libraries
printf 'FROM readiness\nCOPY . /\n' | docker build -t readiness -f - libraries
mkdir -p .local/state/readiness/container"#;

fn prepare(site: &Site<'_>) {
    site.owner.command("sh").args(&["-ec", BUILD_IMAGE]).run().expect_code(0);
    site.owner.write(".config/readiness/token", TOKEN);
}

fn compose(site: &Site<'_>, file: &str) -> Cmd {
    let command = site.owner.command("env").args(&["HERMES_UID=1000", "HERMES_GID=1000"]);
    command.args(&["docker", "compose", "-f", &format!("/opt/suite/docker/{file}")])
}

#[track_caller]
fn wait_for_report(port: u16, is_expected: impl Fn(&Value) -> bool) {
    wait_for_ok("the sidecar's report", || {
        let request = Request::get(&format!("http://127.0.0.1:{port}/health/detailed"));
        let answer = request.bearer(TOKEN).try_send(std::time::Duration::from_secs(30));
        let report = answer.map_err(|it| it.to_string())?.json();
        if is_expected(&report) { Ok(()) } else { Err(report.to_string()) }
    });
}

fn wait_until_healthy(docker: &Docker<'_>, sidecar: &str) {
    wait_for("its health check", || {
        docker.inspect(sidecar)["State"]["Health"]["Status"] == "healthy"
    });
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn hermes_with_an_env_file_is_watched_through_its_sidecar_and_restored() {
    let guest = Guest::enter();
    let (mut site, docker) = guest.docker_site(Scope::User);
    prepare(&site);
    let in_home = site.home().join(".env");
    let settings = fs::read_to_string(&in_home).unwrap();
    fs::remove_file(in_home).unwrap();
    site.owner.write(
        "hermes.env",
        &format!("{settings}API_SERVER_KEY={API_KEY}\nAPI_SERVER_PORT=8700\n"),
    );
    site.owner.write("env.yaml", "services: {hermes: {env_file: /home/agent/hermes.env}}");
    let compose = || compose(&site, "compose.yaml").args(&["-f", "env.yaml"]);
    let down = compose().arg("down");
    compose().args(&["up", "-d"]).run().expect_code(0);
    site.wait_for_gateway();
    wait_for_report(8641, |it| {
        it["status"] == "ok" && it["platforms"]["api_server"]["state"] == "connected"
    });
    wait_until_healthy(&docker, "hermes-readiness-1");
    docker
        .run(&["exec", "hermes-readiness-1", "readiness-server", "link"])
        .says("http://127.0.0.1:8641/");

    let (found, sample) =
        (scenarios::init(&site), include_str!("../../../../../../../docker/prober.toml"));
    let sample: toml::Table = sample.replace('~', "/home/agent").parse().unwrap();
    assert_eq!(found, sample["target"][0]);
    site.target += &format!("url = {}\ntoken = {}\n", found["url"], found["token"]);
    site.set_thresholds("");
    site.check_until_well();
    site.prober(&["doctor"]).expect_code(0).says("it answers, and takes the token");
    let status = site.prober(&["status", "--target", "hermes"]).stdout;
    assert!(
        status.lines().any(|it| it.contains("seen by") && it.ends_with("the sidecar")),
        "{status}"
    );

    docker.crash(NAME);
    wait_for_report(8641, |it| it["readiness"]["checks"]["process"]["state"] == "dead");
    site.check_until_well();
    assert_eq!(site.alarms(), [""; 0]);
    storage::snapshot_and_restore(&site);

    down.run().expect_code(0);
    let run = site.prober(&["--json"]).json();
    assert!(run["targets"][0]["sees"].as_str().unwrap().contains("stopped on purpose"), "{run:#}");
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn openclaw_is_watched_through_its_sidecar_and_recovered() {
    let guest = Guest::enter();
    let (site, docker) = guest.docker_site(Scope::User);
    prepare(&site);
    fs::remove_dir_all(site.home()).unwrap();
    let model = json!({"id": "test-model", "name": "test"});
    let provider = json!({"baseUrl": "http://127.0.0.1:9/v1", "apiKey": "test", "api": "openai-completions", "models": [model]});
    let config = json!({
        "gateway": {"mode": "local", "auth": {"mode": "token", "token": TOKEN}, "controlUi": {"enabled": false}},
        "update": {"checkOnStart": false},
        "discovery": {"mdns": {"mode": "off"}},
        "models": {"providers": {"lab": provider}},
        "agents": {"defaults": {"model": {"primary": "lab/test-model"}, "heartbeat": {"every": "0m"}}},
        "plugins": {"enabled": false},
    });
    site.owner.write(".openclaw/openclaw.json", &config.to_string());
    compose(&site, "compose.openclaw.yaml").args(&["up", "-d"]).run().expect_code(0);
    let wait_until_up = || {
        wait_for_report(8651, |it| it["readiness"]["checks"]["process"]["state"] == "starting");
        wait_for_report(8651, |it| it["status"] == "ok");
    };
    wait_until_up();
    wait_until_healthy(&docker, "openclaw-readiness-1");

    fs::remove_file(site.watcher.home.join(CONFIG)).unwrap();
    site.prober(&["init"]).expect_code(0).says("with its sidecar on 127.0.0.1:8651");
    let config = fs::read_to_string(site.watcher.home.join(CONFIG)).unwrap();
    let for_emulation = "\n[thresholds]\nrestart_grace_period_seconds = 900\n";
    site.watcher.write(CONFIG, &(config + for_emulation));
    site.prober(&[]).expect_code(0).is_silent();

    // Docker leaves down a container that was killed through it.
    docker.run(&["kill", "openclaw"]);
    let run = site.watcher.command(readiness_tests::binary("prober")).start();
    wait_for("the container's start", || {
        docker.inspect("openclaw")["State"]["Status"] == "running"
    });
    wait_until_up();
    run.wait().expect_code(0).says("back online");
}
