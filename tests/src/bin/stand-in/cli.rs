//! The commands, and how one gateway takes over from another.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use readiness_tests::{Fault, Invocation, Process, Signal, script};
use serde_json::{Value, json};

use crate::gateway;
use crate::home::{Home, LOCK, PID, PLANNED_STOP, TAKEOVER, iso_now};

/// Runs the command line, and returns the exit code.
pub(crate) fn run() -> io::Result<u8> {
    let descriptors = descriptors()?;
    let args: Vec<String> = env::args().skip(1).collect();
    let words: Vec<&str> = args.iter().map(String::as_str).collect();
    let (profile, command) = match words.as_slice() {
        ["-p" | "--profile", name, command @ ..] => (Some(*name), command),
        command => (None, command),
    };
    let home = Home::resolve(profile)?;
    home.exit_with_the_test();
    if let ["child", session] = command {
        return gateway::be_a_child(&home, *session == "own-session");
    }

    let process = Process::current();
    let _ = fs::create_dir(home.0.join(script::FOLDER));
    let (session, cwd) = (process.session().unwrap_or_default(), env::current_dir()?);
    let invocation = Invocation {
        process,
        session,
        args: args.clone(),
        env: env::vars().collect(),
        cwd,
        descriptors,
    };
    home.record(script::INVOCATIONS, &invocation);

    // A test can install a version, and one that is no number is broken.
    let code = home.read("hermes-agent/hermes_cli/__init__.py");
    let version = code.split('"').nth(1).unwrap_or("0.19.0");
    if !version.starts_with('0') {
        eprintln!("ImportError: cannot import name 'main'");
        return Ok(1);
    }

    match command.strip_suffix(&["--quiet"]).unwrap_or(command) {
        ["gateway", "stop" | "restart"] if env::var_os("_HERMES_GATEWAY").is_some() => {
            eprintln!("Refusing to stop the gateway from inside the gateway process.");
            Ok(1)
        }
        ["gateway", "run"] | ["gateway", "run", "--quiet"] => launch(&home, command, None),
        ["gateway", "run", "--replace"] => launch(&home, command, Some(TAKEOVER)),
        ["gateway", "restart"] => launch(&home, command, Some(PLANNED_STOP)),
        ["gateway", "stop"] => {
            // Hermes claims success whether or not the gateway went.
            if let Some(gateway) = home.gateway() {
                ask_to_stop(&home, gateway, PLANNED_STOP);
            }
            if home.gateway().is_none() {
                home.remove(PID);
                home.remove(LOCK);
            }
            Ok(0)
        }
        // With no service manager, neither does anything.
        ["gateway", "start" | "status"] => Ok(0),
        ["--version"] => {
            println!("Hermes Agent v{version} (stand-in)");
            Ok(0)
        }
        _ => {
            eprintln!(
                "usage: hermes [-p PROFILE] gateway {{run [--replace],stop,restart,start,status}}"
            );
            Ok(2)
        }
    }
}

/// Becomes the gateway. With a `marker` to leave for it, stops the present one first.
fn launch(home: &Home, command: &[&str], marker: Option<&str>) -> io::Result<u8> {
    let _ = fs::rename(
        home.0.join(script::NEXT_FAULTS),
        home.0.join(script::faults_of(Process::current())),
    );
    for fault in home.faults() {
        match fault {
            Fault::SlowLaunch(millis) => thread::sleep(Duration::from_millis(millis)),
            Fault::CrashAtStart => return Err(io::Error::other("scripted crash")),
            Fault::HangBeforeTakeover if marker.is_some() => thread::sleep(Duration::MAX),
            _ => {}
        }
    }
    if let Some(marker) = marker {
        if let Some(old) = home.gateway() {
            if !ask_to_stop(home, old, marker) {
                old.kill();
            }
            home.remove(marker);
        }
        if home.has(&Fault::DieAfterTakeover) {
            return Err(io::Error::other("scripted crash after the takeover"));
        }
    }
    let program = program_path().display().to_string();
    gateway::run(home, [program.as_str()].iter().chain(command).copied().collect::<Value>())
}

/// Leaves `marker`, sends SIGTERM, and says whether the gateway went in time.
fn ask_to_stop(home: &Home, gateway: Process, marker: &str) -> bool {
    let mut note = json!({"target_pid": gateway.pid, "target_start_time": gateway.start_time, "written_at": iso_now()});
    if marker == TAKEOVER {
        note["replacer_pid"] = json!(std::process::id());
        note["replacer_hermes_home"] = json!(home.0);
    } else {
        note["stopper_pid"] = json!(std::process::id());
    }
    home.write(marker, note);
    gateway.signal(Signal::TERM);
    let deadline = Instant::now()
        + Duration::from_millis(if home.has(&Fault::Impatient) { 300 } else { 10_000 });
    while gateway.is_alive() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
    !gateway.is_alive()
}

/// A script's `argv[0]` is the path at which it was found, and Hermes is a script.
fn program_path() -> PathBuf {
    let name = PathBuf::from(env::args_os().next().unwrap_or_default());
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .map(|folder| folder.join(&name))
        .find(|found| found.is_file())
        .unwrap_or(name)
}

fn descriptors() -> io::Result<BTreeMap<u32, PathBuf>> {
    // Listed first and resolved after, which leaves out the descriptor that did the listing.
    let links: Vec<PathBuf> =
        fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()).collect();
    let describe = |link: &PathBuf| {
        Some((link.file_name()?.to_str()?.parse().ok()?, fs::read_link(link).ok()?))
    };
    Ok(links.iter().filter_map(describe).collect())
}
