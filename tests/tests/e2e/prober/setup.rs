//! `prober init` and `prober doctor`.

use readiness_tests::{Sandbox, wait_for};

use super::{Adopted, Printed, configure, kill_gateway, run, watched};

fn config(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.path(".config/readiness/prober.toml")).unwrap()
}

#[test]
fn init_finds_the_homes_that_have_a_gateway_of_their_own_and_never_overwrites() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["init"], 3).says("nothing to watch");
    let [work, served, _] = ["work", "served", "unused"]
        .map(|name| sandbox.add_home(&format!(".hermes/profiles/{name}")));
    [sandbox.home(), &work, &served].iter().for_each(|home| home.start_gateway().kill());
    let mut state = sandbox.home().state();
    state["served_profiles"] = serde_json::json!(["default", "served"]);
    sandbox.home().write("gateway_state.json", state.to_string());
    sandbox.home().append("config.yaml", "gateway: {multiplex_profiles: true}\n");

    run(&sandbox, &["init"], 0)
        .says("served: another gateway serves it")
        .says("unused: no gateway has run there")
        .says("@reboot")
        .says("No page could reach anyone");
    let written = config(&sandbox);
    let values =
        |key: &str| written.lines().filter_map(|line| line.strip_prefix(key)).collect::<Vec<_>>();
    assert_eq!(values("name = "), ["\"hermes\"", "\"work\""]);
    assert_eq!(values("home = ")[1], format!("{:?}", work.path()));
    assert!(
        values("url = ")[0] != values("url = ")[1]
            && values("env = ")[0].contains(sandbox.bin().to_str().unwrap())
    );

    sandbox.write_config("# mine\n");
    run(&sandbox, &["init"], 0).says("is left as it is");
    assert_eq!(config(&sandbox), "# mine\n");
}

#[test]
fn the_line_that_init_installs_starts_the_sidecar_and_recovers_the_gateway() {
    let sandbox = Sandbox::new();
    sandbox.home().start_unsupervised_gateway();
    sandbox.write("crontab", "0 3 * * * my-own-job\n");
    sandbox.install_script(
        "crontab",
        "if [ \"$1\" = -l ]; then cat ~/crontab; else cat >~/crontab; fi",
    );
    for _ in 0..2 {
        run(&sandbox, &["init", "--install"], 0)
            .says("it answers, and takes the token")
            .says("0 failed")
            .says("readiness-server link --listen");
    }
    let crontab = std::fs::read_to_string(sandbox.path("crontab")).unwrap();
    let [mine, reboot, minutely] = crontab.lines().collect::<Vec<_>>()[..] else {
        panic!("{crontab}")
    };
    assert!(mine.ends_with("my-own-job") && reboot.starts_with("@reboot"));

    let as_cron = || {
        sandbox
            .command("/bin/sh")
            .args(&["-c", minutely.trim_start_matches(['*', ' '])])
            .under_cron()
            .run()
    };
    as_cron().is_silent();
    let _sidecar = Adopted::sidecar(&sandbox);
    wait_for("the sidecar", || sandbox.server(&["healthcheck"]).run().code == 0);
    run(&sandbox, &["doctor"], 0)
        .says("it answers, and takes the token")
        .says("gateway run --replace")
        .says("0 failed");
    kill_gateway(sandbox.home());
    as_cron().expect_code(0).says("back online");
}

#[test]
fn a_crontab_that_cannot_be_read_is_not_written() {
    let sandbox = watched("", "");
    sandbox.install_script(
        "crontab",
        "[ \"$1\" = -l ] && { echo 'Permission denied' >&2; exit 1; }; touch ~/written",
    );
    run(&sandbox, &["init", "--install"], 3).says("cannot read your crontab");
    assert!(!sandbox.path("written").exists());
}

#[test]
fn init_prints_units_for_both_programs() {
    let sandbox = Sandbox::new();
    sandbox.home().start_gateway();
    run(&sandbox, &["init", "--systemd"], 0)
        .says("readiness-server-hermes.service")
        .says("prober.service")
        .says("KillMode=process");
    assert!(!config(&sandbox).contains("\nsidecar_command"), "systemd starts it");
}

#[test]
fn doctor_fails_what_works_only_in_the_shell_and_says_how_to_mend_it() {
    let sandbox = watched("", "");
    let sidecar = sandbox.home().start_sidecar();
    sandbox.install_script("only-in-my-path", "true");
    let target = format!(
        "home = '~/.hermes'\nurl = '{}'\ntoken = {{ env = 'MY_TOKEN' }}\nrestart_command = ['only-in-my-path']",
        sidecar.url("")
    );
    configure(&sandbox, "", &format!("[[target]]\n{target}"));
    let doctor = |arguments| sandbox.prober(arguments).env("MY_TOKEN", sidecar.token()).run();
    doctor(&["doctor", "--here"]).expect_code(0);
    doctor(&["doctor"])
        .expect_code(1)
        .says("FAIL  hermes restart: `only-in-my-path` was not found")
        .says("the variable MY_TOKEN is not set")
        .says("no page could reach anyone");
}

#[test]
fn doctor_names_a_gateway_that_nothing_watches() {
    let sandbox = watched("", "");
    sandbox.add_home(".hermes/profiles/work").start_gateway();
    run(&sandbox, &["doctor"], 0).says("no target watches the gateway of").says("profiles/work");
}

#[test]
fn init_names_a_home_that_is_not_there() {
    let sandbox = Sandbox::new();
    run(&sandbox, &["init", "--home", "/no/such/home"], 3).says("/no/such/home is not a folder");
}

#[test]
fn init_schedules_the_link_that_it_was_started_by_and_never_a_path_in_a_cache() {
    let sandbox = watched("", "");
    let [link, cached] = [
        sandbox.bin().join("prober"),
        sandbox.write(".cache/uv/file", "").with_file_name("prober"),
    ];
    for path in [&link, &cached] {
        std::os::unix::fs::symlink(readiness_tests::binary("prober"), path).unwrap();
    }
    sandbox.command("prober").arg("init").run().says(&format!("* * * * * {} ", link.display()));
    sandbox.command(cached).arg("init").run().expect_code(3).says("is in a cache");
}
