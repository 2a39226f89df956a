//! supervisord, with a config that `supervisorctl` would not find by itself.

use readiness_tests::real::{Blocked, Blocker, Lab, with_hermes};
use readiness_tests::{Output, wait_for};

use super::site::Site;
use super::{Rig, Sighting, scenarios};

const CONFIG: &str = "services/agents.conf";

#[test]
#[ignore = "needs Hermes and supervisord: run tests/real-world"]
fn the_scenarios_hold() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        scenarios::run(&site, &Supervisord::install(lab, &site, "hermes gateway run"));
    });
}

#[test]
#[ignore = "needs Hermes and supervisord: run tests/real-world"]
fn it_is_found_behind_any_launcher_and_its_stop_covers_no_later_gateway() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        let launcher =
            "python3 -c \"import os; os.system('timeout --foreground 1d hermes gateway run')\"";
        let rig = Supervisord::install(lab, &site, &format!("{launcher}\nstopasgroup=true"));
        site.set_thresholds("supervisor_wait_seconds = 1");
        let old = site.wait_for_gateway();
        site.check_until_well();
        rig.stop();
        wait_for("the gateway to stop", || !old.is_alive());
        site.assert_left_stopped();

        lab.home().start_gateway().kill();
        site.check_until_well();
    });
}

#[test]
#[ignore = "needs Hermes and supervisord: run tests/real-world"]
fn a_gateway_whose_wrapper_passes_no_signal_on_is_stopped_in_order() {
    with_hermes(|lab| {
        let site = Site::in_lab(lab);
        Supervisord::install(lab, &site, "sh -c 'hermes gateway run; exit'");
        site.wait_for_gateway();
        site.check_until_well();
        site.prober(&["stop"]).expect_code(0);
        site.assert_left_stopped();
        let log = std::fs::read_to_string(site.home().join("logs/gateway.log")).unwrap();
        assert!(log.contains("Gateway stopped"), "{log}");
    });
}

#[test]
#[ignore = "needs Hermes and supervisord: run tests/real-world"]
fn a_proved_hang_is_not_given_the_supervisors_time_to_stop() {
    with_hermes(|lab| {
        let (site, blocker) = (Site::in_lab(lab), Blocker::install(lab.home()));
        lab.home().append("config.yaml", "gateway: {loop_watchdog: false}\n");
        let rig = Supervisord::install(lab, &site, "hermes gateway run\nstopwaitsecs=3600");
        site.wait_for_gateway();
        let old = site.check_until_well();
        blocker.block(Blocked::Asleep);
        assert_ne!(site.check_until_well(), old);
        assert!(!crate::prober::journal(lab).contains("still there"));
        site.lookout.assert_only_those_of(&rig);
    });
}

struct Supervisord<'a> {
    lab: &'a Lab,
    daemon: u32,
}

impl<'a> Supervisord<'a> {
    fn install(lab: &'a Lab, site: &Site<'_>, command: &str) -> Self {
        let config = format!(
            "[supervisord]\nlogfile=%(here)s/log\npidfile=%(here)s/pid\nchildlogdir=%(here)s\n\
             [unix_http_server]\nfile=%(here)s/socket\n\
             [supervisorctl]\nserverurl=unix://%(here)s/socket\n\
             [rpcinterface:supervisor]\n\
             supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n\
             [program:agent]\ncommand={command}\nenvironment=PYTHONPATH={:?}\n\
             autorestart=unexpected\nexitcodes=0,78\nstartretries=1\n",
            site.overlay()
        );
        site.owner.write(CONFIG, &config);
        let daemon = lab.command("supervisord").args(&["--nodaemon", "-c", CONFIG]).start();
        Self { lab, daemon: daemon.process().pid }
    }

    fn control(&self, verb: &str) -> Output {
        self.lab.command("supervisorctl").args(&["-c", CONFIG, verb, "agent"]).run()
    }
}

impl Rig for Supervisord<'_> {
    fn stop(&self) {
        self.control("stop").expect_code(0);
    }

    fn start(&self) {
        self.control("start").expect_code(0);
    }

    fn try_to_start(&self) {
        self.control("start");
    }

    fn runs(&self, gateway: &Sighting) -> bool {
        gateway.parent == self.daemon
    }

    fn has_given_up(&self) -> Option<bool> {
        Some(self.control("status").stdout.contains("FATAL"))
    }
}
