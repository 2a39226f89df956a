//! The prober as `prober init` installs it: under real cron, and in units of its own.

use std::fs;

use readiness_tests::{Process, binary, http, wait_for, wait_for_some};

use super::super::site::{CONFIG, Site};
use super::systemd::{HERMES, Unit};
use super::{Guest, Scope};

/// One run is enough to confirm a hang, since cron makes only one a minute.
const AT_ONCE: &str = "missed_checks_before_action = 1\nhung_after_seconds = 0";
const SIDECAR: &str = "http://127.0.0.1:8641/readyz";

#[test]
#[ignore = "needs systemd: run tests/guest"]
fn cron_restarts_a_hung_gateway_through_the_users_manager() {
    let guest = Guest::enter();
    let site = guest.site(Scope::User);
    let unit = Unit::install_with_hermes(&site, Scope::User);
    let old = site.wait_for_gateway();
    site.set_thresholds(AT_ONCE);
    site.prober(&["init", "--cron", "--install"]).expect_code(0);
    wait_for_first_run(&site);

    old.freeze();
    let new = wait_for_recovery(&site, old);
    site.lookout.assert_only_those_of(&unit);

    let crontab = || site.watcher.command("crontab").arg("-l").run().stdout;
    assert!(crontab().contains("prober"));
    site.prober(&["init", "--uninstall"]).expect_code(0);
    assert!(!crontab().contains("prober"), "{}", crontab());
    assert_eq!(site.gateway(), Some(new));
}

#[test]
#[ignore = "needs systemd: run tests/guest"]
fn roots_daemon_restarts_a_hung_gateway_through_the_systems_manager() {
    let guest = Guest::enter();
    let site = guest.site(Scope::System);
    let unit = Unit::install_with_hermes(&site, Scope::System);
    let old = site.wait_for_gateway();
    site.set_thresholds(&format!("{AT_ONCE}\ncheck_interval_seconds = 10"));
    site.prober(&["init", "--systemd", "--install"]).expect_code(0);
    wait_for_first_run(&site);

    old.freeze();
    let new = wait_for_recovery(&site, old);
    site.lookout.assert_only_those_of(&unit);

    site.prober(&["init", "--uninstall"]).expect_code(0);
    assert_is_gone(&Unit::named("prober", &site, Scope::System));
    assert_eq!(site.gateway(), Some(new));
}

/// Hermes takes `INVOCATION_ID` to mean that systemd will start it again, and exits when asked to restart.
#[test]
#[ignore = "needs systemd: run tests/guest"]
fn a_gateway_that_a_users_daemon_starts_is_no_part_of_its_unit() {
    let guest = Guest::enter();
    let site = guest.site(Scope::User);
    site.owner.command(HERMES).args(&["gateway", "run"]).start();
    let old = site.wait_for_gateway();
    let [prober, sidecar] =
        ["prober", "readiness-server-hermes"].map(|name| Unit::named(name, &site, Scope::User));
    let init = |args| prober.in_session(binary("prober")).arg("init").args(args).run();

    // This time the target is the one that `init` writes, with its sidecar. The user lingers, so no flag is needed.
    let config = site.watcher.home.join(CONFIG);
    fs::remove_file(&config).unwrap();
    init(&[]).expect_code(0);
    site.watcher.write(&config, &(fs::read_to_string(&config).unwrap() + &site.settings("")));
    init(&["--install"]).expect_code(0);
    for unit in [&prober, &sidecar] {
        assert_eq!(unit.property("ActiveState"), "active");
        assert_eq!(unit.property("UnitFileState"), "enabled");
    }
    wait_for("the sidecar to be ready", || http::get(SIDECAR).status == 200);
    wait_for_first_run(&site);

    old.kill();
    let new = wait_for_recovery(&site, old);
    let of_gateway = |file| fs::read_to_string(format!("/proc/{}/{file}", new.pid)).unwrap();
    let environment = of_gateway("environ");
    for name in ["INVOCATION_ID=", "NOTIFY_SOCKET=", "WATCHDOG_USEC="] {
        assert!(!environment.contains(name), "{environment}");
    }
    assert!(of_gateway("cgroup").trim_end().ends_with(".scope"), "{}", of_gateway("cgroup"));

    prober.systemctl(&["restart"]);
    init(&["--uninstall"]).expect_code(0);
    [prober, sidecar].iter().for_each(assert_is_gone);
    assert_eq!((site.gateway(), site.launches()), (Some(new), 2));
}

#[track_caller]
fn assert_is_gone(unit: &Unit<'_>) {
    assert_eq!([unit.property("LoadState"), unit.property("MainPID")], ["not-found", "0"]);
}

/// The first run that finds the gateway well saves its config.
fn wait_for_first_run(site: &Site<'_>) {
    wait_for("the first scheduled run", || {
        let folders = std::fs::read_dir(site.home().join("../.local/share/readiness/snapshots"));
        folders.into_iter().flatten().flatten().any(|it| it.path().join("last-good").exists())
    });
}

fn wait_for_recovery(site: &Site<'_>, old: Process) -> Process {
    wait_for("the old gateway to end", || !old.is_alive());
    let new = wait_for_some("a new gateway", || site.gateway());
    wait_for("the prober to say that it restarted the gateway", || {
        site.notices().iter().any(|notice| notice.to_string().contains("was restarted"))
    });
    assert_eq!(site.launches(), 2);
    new
}
