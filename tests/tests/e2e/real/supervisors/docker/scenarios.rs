//! What must hold of a container, beside the table of every supervisor.

use std::fs;
use std::time::{Duration, Instant};

use readiness_tests::http::Request;
use readiness_tests::{Signal, binary, wait_for};

use super::super::Rig;
use super::super::site::{CONFIG, Site};
use super::{Docker, NAME};
use crate::real::measured;

/// Its name begins with that of the gateway's container, which is all that Docker's filters look at.
pub(in crate::real::supervisors) const DASHBOARD: &str = "hermes-dashboard";

/// `start` runs Hermes's dashboard in that container. It is given a folder of pages, since the package has none.
/// The dashboard cannot see the gateway's process, and so deletes its lock.
pub(in crate::real::supervisors) fn dashboard(site: &Site<'_>, start: impl FnOnce(&str)) {
    let gateway = site.wait_for_gateway();
    site.check_until_well();
    site.owner.write("pages/index.html", "");
    site.owner.write("pages/assets/none", "");
    start(site.owner.home.join("pages").to_str().unwrap());
    wait_for("the dashboard to delete the lock", || {
        let _ = Request::get("http://127.0.0.1:9119/api/status").try_send(Duration::from_secs(60));
        !site.home().join("gateway.lock").exists()
    });
    for _ in 0..3 {
        // The folder is then newer than the heartbeat.
        site.owner.write(site.home().join("note"), "");
        site.check().expect_code(0);
    }
    assert_eq!(site.gateway(), Some(gateway));
}

/// `prober init` must take the gateway's container from among those that have its home. Returns the target.
pub(in crate::real::supervisors) fn init(site: &Site<'_>) -> toml::Value {
    let config = site.watcher.home.join(CONFIG);
    let earlier = fs::read_to_string(&config).unwrap();
    fs::remove_file(&config).unwrap();
    site.prober(&["init"]).expect_code(0);
    let written: toml::Table = fs::read_to_string(&config).unwrap().parse().unwrap();
    site.watcher.write(CONFIG, &earlier);
    let [target] = &written["target"].as_array().unwrap()[..] else { panic!("{written}") };
    assert_eq!(target["container"].as_str(), Some(NAME));
    assert_eq!(target["home"].as_str(), site.home().to_str());
    target.clone()
}

/// With no restart policy. The daemon must not wait for its next check, nor for Docker, and must not take the
/// dashboard's stop for the gateway's.
pub(in crate::real::supervisors) fn death(site: &Site<'_>, docker: &Docker<'_>) {
    let old = site.check_until_well();
    let day =
        ["check_interval_seconds", "supervisor_wait_seconds"].map(|it| format!("{it} = '1d'"));
    site.set_thresholds(&day.join("\n"));
    docker.run(&["stop", "-t", "1", DASHBOARD]);
    let daemon = site.watcher.command(binary("prober")).arg("daemon").start();
    wait_for("the daemon to wait on the container", || {
        let processes = site.watcher.command("ps").args(&["-eo", "args"]).run().stdout;
        processes.contains(&format!("docker wait {NAME}"))
    });
    let (launches, began) = (site.launches(), Instant::now());
    docker.crash(NAME);
    wait_for("the container's start", || {
        docker.inspect(NAME)["State"]["Status"] == "running" && !old.is_alive()
    });
    measured("from a container's death to its start", began);
    site.wait_for_gateway();
    wait_for("the news", || {
        site.notices().last().is_some_and(|it| it.to_string().contains("back online"))
    });
    assert_eq!(site.launches(), launches + 1);
    daemon.end_with(Signal::TERM).expect_code(0);
    site.set_thresholds("");
}

/// The container runs on, with no gateway in it.
pub(in crate::real::supervisors) fn stop_inside(
    site: &Site<'_>,
    docker: &Docker<'_>,
    stop: &[&str],
) {
    let old = site.check_until_well();
    site.set_thresholds("supervisor_wait_seconds = 1");
    docker.run(&[&["exec", NAME], stop].concat());
    wait_for("the gateway to stop", || !old.is_alive());
    site.assert_left_stopped();
    assert_eq!(docker.inspect(NAME)["State"]["Status"], "running");

    site.set_thresholds("");
    site.prober(&["start"]).expect_code(0);
    site.check_until_well();
}

/// As `docker compose down` does, between two runs.
pub(in crate::real::supervisors) fn removal(site: &Site<'_>, docker: &Docker<'_>) {
    docker.stop();
    docker.run(&["rm", NAME]);
    site.assert_left_stopped();
}
