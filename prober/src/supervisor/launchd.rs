//! A launchd agent.

use anyhow::Result;

use super::definition::{
    Address, Answer, FileFormat, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState,
};
use crate::sys::account::{own_home, own_uid};
use crate::sys::exit::Exit;
use crate::target::{Evidence, RecoveryActions};

pub(super) const LAUNCHD: Supervisor = Supervisor {
    name: "launchd",
    scope: Scope::User,
    recognise: |lineage| {
        // What is started from a terminal has the value 0.
        let label = lineage.process.variable("XPC_SERVICE_NAME").filter(|label| *label != "0")?;
        lineage.parent.runs("launchd").then(|| Address::named(label))
    },
    find_in_files: |clues| {
        clues.find_in(&own_home().join("Library/LaunchAgents"), clues.label_prefix, &PLIST)
    },
    query: |label, subject| Box::pin(query(label, subject)),
};

const PLIST: FileFormat =
    FileFormat { suffix: ".plist", variable: variable_in, command: command_in };

/// `launchctl`'s exit code for a service that its domain does not have.
const NO_SERVICE: i32 = 113;
/// Its codes for a domain that does not exist or cannot be used, as when nobody is logged in.
const NO_DOMAIN: [i32; 2] = [112, 125];

async fn query(agent: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let launchctl = |words: &[&str]| agent.command("launchctl", words, subject);
    let (label, uid) = (&agent.name, subject.account.map_or_else(own_uid, |account| account.uid));
    let mut is_logged_in = false;
    for domain in ["gui", "user"] {
        let service = format!("{domain}/{uid}/{label}");
        let printed = launchctl(&["print", &service])?.output(QUERY_LIMIT).await?;
        match printed.code {
            Some(NO_SERVICE) => is_logged_in |= domain == "gui",
            Some(code) if NO_DOMAIN.contains(&code) => {}
            _ => {
                let printed = printed.success()?;
                let pid = value(&printed, "pid = ").and_then(|pid| pid.parse().ok());
                let is_at_rest = value(&printed, "state = ") == Some("not running");
                return Ok(Answer {
                    state: if is_at_rest { UnitState::Idle } else { UnitState::Running },
                    pid,
                    // An agent that is kept alive is stopped by unloading it.
                    actions: RecoveryActions::of_supervisor(
                        launchctl(&["kickstart", "-k", &service])?,
                        launchctl(&["kickstart", &service])?,
                        launchctl(&["bootout", &service])?,
                    ),
                    evidence: Evidence::of_exit(last_exit(&printed)),
                    runs_once: false,
                });
            }
        }
    }
    let evidence = Evidence::default();
    if !is_logged_in {
        return Ok(Answer {
            state: UnitState::Absent,
            pid: None,
            actions: Default::default(),
            evidence,
            runs_once: false,
        });
    }
    // A reload that failed leaves it unloaded too, so that alone shows nothing.
    let was_told = subject.ending.was_told(&evidence);
    let user = subject.account.map_or_else(own_home, |account| account.home.clone());
    let plist = user.join(format!("Library/LaunchAgents/{label}.plist"));
    let load = launchctl(&["bootstrap", &format!("gui/{uid}"), &plist.to_string_lossy()])?;
    Ok(Answer {
        state: if was_told { UnitState::StopRequested } else { UnitState::Unloaded },
        pid: None,
        actions: RecoveryActions { start: Some(load.into()), ..RecoveryActions::default() },
        evidence,
        runs_once: false,
    })
}

fn value<'a>(printed: &'a str, name: &str) -> Option<&'a str> {
    printed.lines().find_map(|line| line.trim().strip_prefix(name))
}

/// From `last terminating signal = Killed: 9`, or `last exit code = 78: EX_CONFIG`.
fn last_exit(printed: &str) -> Option<Exit> {
    let signal = value(printed, "last terminating signal = ")
        .and_then(|it| it.rsplit(' ').next()?.parse().ok());
    let code =
        value(printed, "last exit code = ").and_then(|it| it.split(':').next()?.parse().ok());
    signal.map(Exit::Signal).or(code.map(Exit::Code))
}

fn setting(plist: &str, key: &str) -> Option<plist::Value> {
    plist::Value::from_reader_xml(plist.as_bytes()).ok()?.into_dictionary()?.remove(key)
}

fn variable_in(plist: &str, name: &str) -> Option<String> {
    setting(plist, "EnvironmentVariables")?.into_dictionary()?.remove(name)?.into_string()
}

/// An argument may be a whole script for a shell.
fn command_in(plist: &str) -> Vec<String> {
    let arguments = setting(plist, "ProgramArguments").and_then(plist::Value::into_array);
    let arguments = arguments.iter().flatten().filter_map(plist::Value::as_string);
    arguments.flat_map(str::split_whitespace).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_property_list_is_read_with_its_entities_and_without_its_comments() {
        let plist = r#"<?xml version="1.0" encoding="UTF-8"?>
            <!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
            <plist version="1.0"><dict>
            <key>ProgramArguments</key><array><string>agent</string><!-- <string>old</string> -->
            <string>run</string></array>
            <key>EnvironmentVariables</key><dict>
            <!-- <key>AGENT_HOME</key><string>/old</string> -->
            <key>AGENT_HOME</key> <string>/Users/a/R&amp;D &#233;</string></dict></dict></plist>"#;
        assert_eq!(super::variable_in(plist, "AGENT_HOME").unwrap(), "/Users/a/R&D é");
        assert_eq!(super::command_in(plist), ["agent", "run"]);
    }
}
