//! A stand-in for the `docker` command. A container is a PID namespace, with this machine's files and network.
//!
//! It takes only the commands that the prober and the tests give, and `real::supervisors::docker::contract` holds it
//! to what a real engine does. It needs root, if only of a user namespace.

#![expect(clippy::panic, clippy::unwrap_used, reason = "a panic is how a harness fails a test")]

mod container;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use jiff::Timestamp;
use readiness_tests::Signal;
use serde_json::{Value, json};

use self::container::{Container, events, pause};

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    match obey(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("Error response from daemon: {message}");
            ExitCode::FAILURE
        }
    }
}

fn obey(words: &[&str]) -> Result<(), String> {
    let seconds = |text: &str| Duration::from_secs(text.parse().unwrap());
    match *words {
        ["run", "--detach", ref rest @ ..] => Container::create(rest).start(),
        ["keep", name] => Container::named(name)?.keep(),
        ["start", name] => Container::named(name)?.start(),
        ["stop", "-t", limit, name] => Container::named(name)?.stop(seconds(limit)),
        ["restart", "-t", limit, name] => {
            Container::named(name)?.stop(seconds(limit));
            Container::named(name)?.start();
        }
        ["kill", name] => Container::named(name)?.end_with(Signal::KILL, Duration::MAX),
        ["rm", name] => Container::named(name)?.remove(),
        ["wait", name] => {
            let before = Container::named(name)?;
            while before.process.is_some() && Container::named(name)?.process == before.process {
                pause();
            }
            println!("{}", Container::named(name)?.exit_code);
        }
        ["ps", "--quiet"] => {
            Container::all().filter(|it| it.process.is_some()).for_each(|it| println!("{}", it.id));
        }
        ["container", "inspect", name] => println!("{}", json!([Container::named(name)?.shown()])),
        ["top", name, "-o", columns] => top(&Container::named(name)?, columns)?,
        ["exec", name, ref command @ ..] => {
            let container = Container::named(name)?;
            let pid = container.process.ok_or("it is not running")?.pid.to_string();
            let mut enter = Command::new("nsenter");
            enter.args(["--pid", "--mount", "--target", &pid, "env"]).args(&container.env);
            return Err(enter.args(command).exec().to_string());
        }
        ["events", "--since", since, "--until", _, ref rest @ .., "--format", "{{json .}}"] => {
            let since = since.parse::<Timestamp>().map_or(0, Timestamp::as_nanosecond);
            let is_late = |it: &Value| it["timeNano"].as_i64().map(i128::from) >= Some(since);
            events().filter(|it| is_late(it) && passes(it, rest)).for_each(|it| println!("{it}"));
        }
        _ => return Err(format!("the stand-in has no command {words:?}")),
    }
    Ok(())
}

fn top(container: &Container, columns: &str) -> Result<(), String> {
    let first = container.process.ok_or(format!("container {} is not running", container.id))?;
    let namespace = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let table = Command::new("ps").args(["-ewwo", columns]).output().unwrap().stdout;
    for (number, row) in String::from_utf8_lossy(&table).lines().enumerate() {
        let pid = row.split_whitespace().next().unwrap();
        if number == 0 || namespace(pid) == namespace(&first.pid.to_string()) {
            println!("{row}");
        }
    }
    Ok(())
}

/// A container is matched by the beginning of its name or its id.
fn passes(event: &Value, filters: &[&str]) -> bool {
    let values = |key: &'static str| filters.iter().filter_map(move |it| it.strip_prefix(key));
    let names = [&event["Actor"]["ID"], &event["Actor"]["Attributes"]["name"]];
    values("event=").any(|action| event["Action"] == action)
        && values("container=")
            .any(|it| names.iter().any(|name| name.as_str().unwrap().starts_with(it)))
}
