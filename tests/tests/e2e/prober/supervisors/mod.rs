//! Gateways that a supervisor owns. Each supervisor here is a strict stand-in, which replays states.
//!
//! launchd is tested only here. The others also run for real, in `real::supervisors`.

mod docker;
mod launchd;
mod systemd;

use readiness_tests::{Sandbox, Signal, wait_for};

use super::{Printed, check, configure, edit_state, kill_gateway, run, stop_itself};

/// A supervisor's command. Each pattern is the shell's, and is matched against all the arguments.
struct StandIn {
    program: &'static str,
    /// The target's settings.
    settings: &'static str,
    /// The arms of a `case` that answer questions. They may read `~/answer`.
    queries: String,
    /// `~/answer` while it runs the gateway, and once it was told to stop it.
    running: String,
    stopped: String,
    starts: String,
    stops: String,
    /// The calls that it takes and that change nothing here.
    others: &'static str,
}

/// How the gateway comes to an end.
#[derive(Clone, Copy, Debug)]
enum End {
    Killed,
    Terminated,
    /// It records a stop, as later versions do whenever their supervisor stops them.
    Interrupted,
    GaveUp,
}

impl StandIn {
    /// A sandbox in which it runs a gateway that the prober has seen.
    fn start(&self, thresholds: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        configure(&sandbox, thresholds, &format!("[[target]]\n{}", self.settings));
        let Self { queries, starts, stops, others, .. } = self;
        let hermes = sandbox.bin().join("hermes");
        let script = format!(
            r#"case "$*" in {queries} esac
echo "$*" >>~/calls
case "$*" in
  {starts}) cp ~/running ~/answer
    SUPERVISED=1 HERMES_HOME=~/.hermes {hermes:?} gateway run --replace >/dev/null 2>&1 & ;;
  {stops}) cp ~/stopped ~/answer
    kill "$(sed 's/.*"pid": *\([0-9]*\).*/\1/' ~/.hermes/gateway.pid)" ;;
  {others}) ;;
  *) echo "unknown command: $*" >&2; exit 64 ;;
esac"#
        );
        sandbox.install_script(self.program, &script);
        for (file, state) in
            [("running", &self.running), ("answer", &self.running), ("stopped", &self.stopped)]
        {
            sandbox.write(file, state);
        }
        sandbox.home().start_gateway();
        check(&sandbox, 0).is_silent();
        sandbox
    }

    /// Ends the gateway while the supervisor shows `state`. The prober must then make these calls, and with
    /// none it must take the stop for deliberate.
    #[track_caller]
    fn replay(&self, ending: End, state: &str, expected: &[&str]) {
        println!("{ending:?}, with {state}");
        let sandbox = self.start("");
        end(&sandbox, ending, state);
        check(&sandbox, 0).says(if expected.is_empty() {
            "stopped on purpose"
        } else {
            "back online"
        });
        assert_eq!(calls(&sandbox), expected);
        let later = &sandbox.home().invocations()[1..];
        assert!(later.iter().all(|started| started.env.contains_key("SUPERVISED")));
    }

    /// `prober stop` and `prober start` must make these calls.
    #[track_caller]
    fn stop_and_start(&self, expected: [&str; 2]) {
        let sandbox = self.start("");
        run(&sandbox, &["stop"], 0).says("stopped on purpose");
        check(&sandbox, 0).is_silent();
        assert_eq!(sandbox.home().gateway(), None);
        run(&sandbox, &["start"], 0);
        assert!(sandbox.home().gateway().is_some());
        assert_eq!(calls(&sandbox), expected);
    }
}

fn end(sandbox: &Sandbox, ending: End, state: &str) {
    let (home, gateway) = (sandbox.home(), sandbox.home().gateway().unwrap());
    match ending {
        End::Killed => kill_gateway(home),
        End::Terminated => gateway.signal(Signal::TERM),
        End::Interrupted => gateway.signal(Signal::INT),
        End::GaveUp => stop_itself(home),
    }
    wait_for("the gateway to exit", || !gateway.is_alive());
    sandbox.write("answer", state);
}

fn calls(sandbox: &Sandbox) -> Vec<String> {
    let calls = std::fs::read_to_string(sandbox.path("calls")).unwrap_or_default();
    calls.lines().map(Into::into).collect()
}

/// Makes all that the prober has stored date from an earlier boot.
fn reboot(sandbox: &Sandbox) {
    edit_state(sandbox, |state| {
        state["state"]["last_step"]["boot"] = "earlier".into();
        state["notes"]["placement"]["boot"] = "earlier".into();
    });
}
