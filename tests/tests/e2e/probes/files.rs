use std::fs::{self, File};
use std::path::Path;

use readiness_api::Detail;
use readiness_tests::{Fault, Sandbox, wait_for};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::{Watch, expect_look, faults, look_with, options};

#[test]
fn each_state_of_the_config_has_its_detail_and_keeps_the_gateway_ready() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let watch = Watch::start(home);
    let unknown = ("model", Detail::ModelUnknown);
    let deep = format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (text, expected) in [
        ("model: [", &[("config", Detail::ConfigInvalid), unknown][..]),
        ("- model", &[("config", Detail::ConfigNotMapping), unknown]),
        (&deep, &[("config", Detail::ConfigPastLimits)]),
        ("", &[("model", Detail::NoModel)]),
        ("model: m", &[]),
    ] {
        home.write("config.yaml", text);
        assert!(watch.expect(expected).is_ready());
    }
    fs::remove_file(home.join("config.yaml")).unwrap();
    assert!(watch.expect(&[("model", Detail::NoModel)]).has(Detail::UsingDefaults));
}

#[test]
fn a_check_keeps_its_since_until_its_verdict_changes() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    let watch = Watch::start(home);
    let well = watch.expect(&[]);
    home.write("config.yaml", "");
    let first = watch.expect(&[("model", Detail::NoModel)]);
    let later = watch.until("a later report", |report| report.checked_at > first.checked_at);
    assert!(first.readiness.checks.model.since > well.checked_at);
    assert_eq!(later.readiness.checks.model, first.readiness.checks.model);
}

#[test]
fn whatever_stands_in_a_files_place_degrades_at_most_its_own_check() {
    type Make = fn(&Path);
    let hazards: [(&str, Make); 6] = [
        ("a pipe", |path| mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).unwrap()),
        ("a folder", |path| fs::create_dir(path).unwrap()),
        ("a gigabyte", |path| File::create(path).unwrap().set_len(1 << 30).unwrap()),
        ("nothing", |path| fs::write(path, "").unwrap()),
        ("junk", |path| fs::write(path, b"{\"pid\": [\xff\0 1e999").unwrap()),
        ("a link to itself", |path| std::os::unix::fs::symlink(path, path).unwrap()),
    ];
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    home.log("WARNING gateway.run: hello");
    wait_for("the first tick", || home.join("cron/ticker_last_success").exists());
    home.set_faults(&[Fault::NoHeartbeat, Fault::NoTicker]);
    for (file, own_checks) in [
        ("config.yaml", &["config", "model"][..]),
        ("logs/errors.log", &["error_log"]),
        ("state.db", &["state_db"]),
        ("gateway_state.json", &["gateway"]),
        (".env", &[]),
        ("gateway.pid", &[]),
        ("gateway.lock", &[]),
        ("gateway-starts.log", &[]),
        ("state/gateway.heartbeat", &[]),
        ("cron/ticker_heartbeat", &[]),
    ] {
        let (path, aside) = (home.join(file), home.join("aside"));
        fs::rename(&path, &aside).unwrap();
        for (hazard, make) in hazards {
            make(&path);
            readiness_tests::wait_for_ok(&format!("{hazard} as {file}"), || {
                let report = look_with(home, &options());
                let found = faults(&report);
                let is_contained = found.iter().all(|(name, detail)| {
                    own_checks.contains(name) && *detail != Detail::ProbeStuck
                });
                let must_show = matches!(hazard, "a pipe" | "a gigabyte") && !own_checks.is_empty();
                let is_noticed = !must_show || found.len() == 1;
                if is_contained && is_noticed && report.is_live() {
                    Ok(())
                } else {
                    Err(format!("{found:?}"))
                }
            });
            fs::remove_file(&path).or_else(|_| fs::remove_dir(&path)).unwrap();
        }
        fs::rename(&aside, &path).unwrap();
    }
    expect_look(home, &[]);
}

#[test]
fn a_cause_is_logged_once_however_long_it_lasts() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.write("config.yaml", "model: m\na: b: c\n");
    let sidecar = home.start_sidecar();
    let mut reports = std::collections::BTreeSet::new();
    sidecar.wait_for_report("three reports of the fault", |report| {
        if report["readiness"]["checks"]["config"]["detail"] == "invalid config" {
            reports.insert(report["checked_at"].to_string());
        }
        reports.len() >= 3
    });
    assert_eq!(sidecar.stderr().matches("config.yaml, line 2").count(), 1, "{}", sidecar.stderr());
}
