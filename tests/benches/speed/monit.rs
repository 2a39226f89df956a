//! monit, set up to keep a gateway running.

use readiness_tests::{Home, Running, Sandbox};

/// Starts a monit that checks the home's running gateway now, and then every `cycle_seconds`.
pub(crate) fn watch(sandbox: &Sandbox, home: &Home, cycle_seconds: u64) -> Running {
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
           start program = \"/bin/sh {folder}/start\"\n"
    );
    home.write("monit/monitrc", config);
    sandbox.command("monit").args(&["-I", "-c"]).arg(home.join("monit/monitrc")).start()
}
