//! Debian's Docker and Compose. These tests have a guest of their own, with the images of `tests/guest-files/docker`.

mod compose;
mod storage;

use super::super::docker::{Docker, NAME, contract, scenarios};
use super::super::site::Site;
use super::{Guest, Scope};

const HERMES: &str = "nousresearch/hermes-agent:v0.22.2";
/// The same, with no entry point.
const PACKAGES: &str = "packages/hermes";

impl Guest {
    /// The site of a user who may use Docker, or one that root watches.
    fn docker_site(&self, scope: Scope) -> (Site<'_>, Docker<'_>) {
        self.root().command("systemctl").args(&["start", "docker"]).run().expect_code(0);
        let site = self.site(scope).in_container(NAME);
        let docker = Docker(site.watcher.clone());
        (site, docker)
    }
}

/// `docker run`, with `options` as a shell would split them.
fn run_hermes(docker: &Docker<'_>, options: &str, command: &str) {
    let line = format!("run --detach --network host {options} {HERMES} {command}");
    docker.run(&line.split_whitespace().collect::<Vec<_>>());
}

/// The options for a container that has the site's home, as that home's owner.
fn with_home(site: &Site<'_>) -> String {
    format!("-e HERMES_UID=1000 -e HERMES_GID=1000 -v {}:/opt/data", site.home().display())
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn the_engine_is_as_the_prober_assumes() {
    let guest = Guest::enter();
    contract::holds(&guest.docker_site(Scope::User).1, PACKAGES);
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn the_scenarios_hold() {
    let guest = Guest::enter();
    let (site, docker) = guest.docker_site(Scope::User);
    site.owner.write(site.overlay().join("empty"), "");
    let overlay = format!("-v {}:/overlay -e PYTHONPATH=/overlay", site.overlay().display());
    let options = format!("--name {NAME} --restart unless-stopped {} {overlay}", with_home(&site));
    run_hermes(&docker, &options, "gateway run");
    super::super::scenarios::run(&site, &docker);
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn a_gateway_that_shares_its_home_with_a_dashboard_is_found_recovered_and_left_stopped() {
    let guest = Guest::enter();
    let (site, docker) = guest.docker_site(Scope::User);
    run_hermes(&docker, &format!("--name {NAME} {}", with_home(&site)), "gateway run");
    scenarios::dashboard(&site, |pages| {
        let pages = format!("-v {pages}:/pages -e HERMES_WEB_DIST=/pages");
        let options = format!("--name {} {pages} {}", scenarios::DASHBOARD, with_home(&site));
        run_hermes(&docker, &options, "dashboard --no-open");
    });

    scenarios::init(&site);
    scenarios::death(&site, &docker);
    scenarios::stop_inside(
        &site,
        &docker,
        &["s6-setuidgid", "hermes", "hermes", "gateway", "stop"],
    );
    scenarios::removal(&site, &docker);
    assert_eq!(site.alarms(), [""; 0]);
}
