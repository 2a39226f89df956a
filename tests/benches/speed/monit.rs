//! monit, set up to keep a gateway running.

use readiness_tests::real::Lab;
use readiness_tests::{Home, Process, Running, Sandbox};

/// Starts a monit that checks the home's running gateway now, and then every `cycle_seconds`.
pub(crate) fn watch(sandbox: &Sandbox, home: &Home, cycle_seconds: u64) -> Running {
    start(sandbox, home, cycle_seconds, "")
}

/// One with monit's usual cycle, which also replaces a gateway whose API has failed twice.
pub(crate) fn watch_api(sandbox: &Sandbox, home: &Home) -> Running {
    let (pid_file, url) = (home.join("monit/gateway.pid"), home.api_url("/health"));
    home.write("monit/stop", format!("kill -KILL $(cat {pid_file:?})\n"));
    let stop = home.join("monit/stop");
    let rules = format!(
        "stop program = \"/bin/sh {}\"\nif failed url {url} with timeout 10 seconds for 2 cycles then restart",
        stop.display()
    );
    start(sandbox, home, 30, &rules)
}

fn start(sandbox: &Sandbox, home: &Home, cycle_seconds: u64, rules: &str) -> Running {
    // Hermes's own pid file is JSON, which monit can't read.
    home.write("monit/gateway.pid", home.gateway().expect("a running gateway").pid.to_string());
    let (folder, hermes) = (home.join("monit"), sandbox.bin().join("hermes"));
    let start = format!(
        "HOME={:?} HERMES_HOME={:?} PATH={:?}:/usr/bin:/bin {hermes:?} gateway run >/dev/null 2>&1 &\necho $! >{folder:?}/gateway.pid\n",
        sandbox.path(""),
        home.path(),
        sandbox.bin(),
    );
    home.write("monit/start", start);
    let folder = folder.display();
    let config = format!(
        "set daemon {cycle_seconds}
         set pidfile {folder}/pid
         set idfile {folder}/id
         set statefile {folder}/state
         check process hermes with pidfile {folder}/gateway.pid
           start program = \"/bin/sh {folder}/start\"
           {rules}\n"
    );
    home.write("monit/monitrc", config);
    sandbox.command("monit").args(&["-I", "-c"]).arg(home.join("monit/monitrc")).start()
}

/// Starts a gateway whose parent is process 1, which reaps it. monit does not restart a zombie.
pub(crate) fn start_orphan(lab: &Lab, home: &Home) -> Process {
    let start = lab.command("setsid").args(&["-f", "hermes", "gateway", "run"]);
    start.env("HERMES_HOME", home.path()).run().expect_code(0);
    home.wait_for_gateway("running")
}
