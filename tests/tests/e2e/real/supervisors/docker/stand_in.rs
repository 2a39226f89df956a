//! The stand-in for Docker, with s6 as the container's process 1, as in Hermes's image.

use std::fs;
use std::os::unix::fs::symlink;

use readiness_tests::real::{Lab, with_hermes, with_openclaw};
use readiness_tests::{binary, http, wait_for, wait_for_ok};

use super::super::site::{CONFIG, Site};
use super::super::{s6, scenarios as table};
use super::scenarios::{self, DASHBOARD};
use super::{Docker, NAME, contract};
use crate::prober::Printed;

fn site_and_engine(lab: &Lab) -> (Site<'_>, Docker<'_>) {
    let mut site = Site::in_lab(lab).in_container(NAME);
    let tools = lab.path("tools");
    fs::create_dir(&tools).unwrap();
    symlink(binary("stand-in-docker"), tools.join("docker")).unwrap();
    site.watcher.tools = Some(tools);
    let docker = Docker(site.watcher.clone());
    (site, docker)
}

fn run(lab: &Lab, docker: &Docker<'_>, name: &str, policy: &str, command: &[&str]) {
    let home = lab.home().path().display();
    let options = [
        format!("--name {name} --restart {policy} --volume {home}:{home} --env HERMES_HOME={home}"),
        format!(
            "--env HOME={} --env PATH={}:/usr/bin",
            lab.path("").display(),
            lab.bin().display()
        ),
        format!("--env PYTHONPATH={} image", lab.path("overlay").display()),
    ];
    let options = options.join(" ");
    docker.run(
        &[&["run", "--detach"], &options.split(' ').collect::<Vec<_>>()[..], command].concat(),
    );
}

#[test]
#[ignore = "needs Hermes and s6: run tests/real-world"]
fn the_scenarios_hold() {
    with_hermes(|lab| {
        let (site, docker) = site_and_engine(lab);
        s6::write_service(&site);
        run(lab, &docker, NAME, "unless-stopped", &["s6-svscan", "services"]);
        table::run(&site, &docker);
    });
}

#[test]
#[ignore = "needs Hermes and s6: run tests/real-world"]
fn a_container_is_found_recovered_and_left_stopped() {
    with_hermes(|lab| {
        let (site, docker) = site_and_engine(lab);
        contract::holds(&docker, "image");
        s6::write_service(&site);
        run(lab, &docker, NAME, "no", &["s6-svscan", "services"]);
        scenarios::dashboard(&site, |pages| {
            let command = format!("HERMES_WEB_DIST={pages} hermes dashboard --no-open; exit");
            run(lab, &docker, DASHBOARD, "no", &["sh", "-c", &command]);
        });

        scenarios::init(&site);
        scenarios::death(&site, &docker);
        scenarios::stop_inside(&site, &docker, &["hermes", "gateway", "stop"]);
        scenarios::removal(&site, &docker);
    });
}

/// As compose.openclaw.yaml has it: both containers know the home by another path than the prober does.
#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn openclaw_and_its_sidecar_are_found_and_it_is_recovered() {
    with_openclaw(|lab, claw| {
        let (site, docker) = site_and_engine(lab);
        let (user, token) = (lab.path("node"), lab.write("token", "a-static-token-for-this-test"));
        let inside = user.join(".openclaw");
        fs::create_dir_all(&inside).unwrap();
        let [user, token, inside, home, bin, server] =
            [user, token, inside, claw.home.clone(), lab.bin(), binary("readiness-server")]
                .map(|it| it.display().to_string());
        let run = |options: &str, command: &str| {
            let line = format!(
                "run --detach {options} --volume {home}:{inside} --env HOME={user} \
                 --env PATH={bin}:/usr/bin image sh -c"
            );
            let script = format!("mount --bind {home} {inside} && {command}; exit");
            docker.run(&line.split(' ').chain([script.as_str()]).collect::<Vec<_>>());
        };
        run("--name openclaw", "openclaw gateway run");
        let options = format!(
            "--name sidecar --volume {token}:{token} --env READINESS_TOKEN_FILE={token} \
             --env READINESS_LISTEN=127.0.0.1:8651 --env HERMES_HOME=/opt/data"
        );
        run(&options, &format!("{server} --gateway openclaw --home {inside}"));
        wait_for("the gateway to serve", || claw.says("/healthz") == "200");

        fs::remove_file(site.watcher.home.join(CONFIG)).unwrap();
        site.prober(&["init"])
            .says("container openclaw as openclaw, with its sidecar on 127.0.0.1:8651")
            .says("docker exec sidecar readiness-server link");
        let wait_until_well = || {
            wait_for_ok("the sidecar's word that all is well", || {
                let status = site.prober(&["status"]);
                let is_sidecars = status.stdout.lines().any(|it| it.ends_with(" the sidecar"));
                if status.code == 0 && is_sidecars { Ok(()) } else { Err(status.stdout) }
            });
        };
        wait_until_well();
        site.prober(&[]).expect_code(0);

        let sidecar_is_ready = || http::get("http://127.0.0.1:8651/readyz").status == 200;
        docker.crash("openclaw");
        wait_for("the sidecar to see the crash", || !sidecar_is_ready());
        let run = site.watcher.command(binary("prober")).start();
        wait_for("the sidecar to be ready again", sidecar_is_ready);
        assert_ne!(claw.says("/healthz"), "refused", "the sidecar was ready before the gateway");
        run.wait().says("back online");
        wait_until_well();
    });
}
