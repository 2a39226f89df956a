//! A systemd unit, the system's or a user's.

use std::path::Path;

use anyhow::{Result, ensure};

use super::definition::{
    Address, Answer, Clues, FileFormat, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState,
};
use super::lineage::Lineage;
use crate::sys::account::{Account, own_home, own_uid, user_name};
use crate::sys::command::Launch;
use crate::sys::exit::Exit;
use crate::target::{Evidence, RecoveryActions};

pub(super) const SYSTEM: Supervisor = Supervisor {
    name: "systemd",
    scope: Scope::System,
    recognise: |lineage| recognise(lineage, false),
    find_in_files: |clues| find_unit(Path::new("/etc/systemd/system"), clues),
    query: |unit, subject| Box::pin(query(unit, false, subject)),
};

pub(super) const USER: Supervisor = Supervisor {
    name: "systemd-user",
    scope: Scope::User,
    recognise: |lineage| recognise(lineage, true),
    find_in_files: |clues| find_unit(&own_home().join(".config/systemd/user"), clues),
    query: |unit, subject| Box::pin(query(unit, true, subject)),
};

const SYSTEM_FLAG: &str = "--no-ask-password";
const USER_FLAG: &str = "--user";
const PROPERTIES: &str = "--property=LoadState,ActiveState,Result,Job,MainPID,ExecMainPID,\
    ExecMainCode,ExecMainStatus,ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,\
    ActiveExitTimestampMonotonic";
const UNIT_FILE: FileFormat = FileFormat {
    suffix: ".service",
    variable: |unit, name| variable_in(unit, name).map(Into::into),
    command: |unit| command_in(unit).into_iter().map(Into::into).collect(),
};

/// Whether this is a command to the system's manager, which usually refuses other users than root.
pub(crate) fn needs_root(command: &Launch) -> bool {
    command.argv.iter().any(|word| word == SYSTEM_FLAG)
}

/// Whether this is a command to a user's manager, which exits at their last logout unless they linger.
pub(crate) fn needs_linger(command: &Launch) -> bool {
    matches!(&command.argv[..], [program, flag, ..] if Path::new(program).ends_with("systemctl") && flag == USER_FLAG)
}

/// If the user does not linger, the command that mends that.
pub(crate) fn linger_is_off(account: Option<&Account>) -> Option<String> {
    let name = user_name(account.map_or_else(own_uid, |account| account.uid))?;
    let lingers = Path::new("/var/lib/systemd/linger").join(&name).exists();
    (!lingers).then(|| format!("loginctl enable-linger {name}"))
}

fn recognise(lineage: &Lineage, per_user: bool) -> Option<Address> {
    // An orphan has systemd for its parent too, and stays in the cgroup of whatever started it.
    let started = lineage.process.variable("SYSTEMD_EXEC_PID").and_then(|pid| pid.parse().ok());
    let is_started_by_it = lineage.parent.runs("systemd")
        && lineage.process.variable("INVOCATION_ID").is_some()
        && started.is_none_or(|pid| lineage.pids.contains(&pid));
    let (unit, is_users) = unit_of(&lineage.cgroups)?;
    (is_started_by_it && is_users == per_user).then(|| Address::named(unit))
}

/// The service that `/proc/PID/cgroup` names, and whether it is a user's.
fn unit_of(cgroups: &str) -> Option<(&str, bool)> {
    let after = |mark| cgroups.lines().find_map(|line| Some(line.split_once(mark)?.1));
    let path = after(":name=systemd:").or_else(|| after("0::"))?;
    let unit = path.rsplit('/').find_map(|part| part.strip_suffix(".service"))?;
    (!unit.starts_with("user@")).then(|| (unit, path.contains("/user@")))
}

fn find_unit(folder: &Path, clues: &Clues<'_>) -> Option<String> {
    clues.find_in(folder, clues.unit_prefix, &UNIT_FILE)
}

fn variable_in<'a>(unit: &'a str, name: &str) -> Option<&'a str> {
    let mut settings = unit.lines().filter(|line| line.trim_start().starts_with("Environment"));
    let (before, after) = settings.find_map(|line| line.split_once(&format!("{name}=")))?;
    let quoted = before.ends_with('"') || after.starts_with('"');
    after.trim_start_matches('"').split(if quoted { '"' } else { ' ' }).next().map(str::trim_end)
}

fn command_in(unit: &str) -> Vec<&str> {
    let is_command =
        |line: &&str| line.split_once('=').is_some_and(|it| it.0.trim() == "ExecStart");
    let mut goes_on = true;
    let lines = unit.lines().skip_while(|line| !is_command(line));
    lines
        .take_while(|line| std::mem::replace(&mut goes_on, line.trim_end().ends_with('\\')))
        .flat_map(|line| line.split([' ', '\t', '"', '\'', '\\']))
        .filter(|word| !word.is_empty())
        .collect()
}

async fn query(unit: &Address, per_user: bool, subject: &Supervised<'_>) -> Result<Answer> {
    let systemctl = |words: &[&str]| -> Result<Launch> {
        let scope = if per_user { USER_FLAG } else { SYSTEM_FLAG };
        let mut launch =
            unit.command("systemctl", &[&[scope], words, &[&unit.name]].concat(), subject)?;
        if per_user {
            // The user's manager is found through this variable, which cron does not set.
            let inherited =
                std::env::var_os("XDG_RUNTIME_DIR").filter(|_| subject.account.is_none());
            let uid = subject.account.map_or_else(own_uid, |account| account.uid);
            let usual = format!("/run/user/{uid}");
            launch.env.insert("XDG_RUNTIME_DIR".into(), inherited.unwrap_or(usual.into()));
        }
        Ok(launch)
    };
    let shown = systemctl(&["show", PROPERTIES])?.output(QUERY_LIMIT).await?.success();
    let shown =
        shown.map_err(|error| match linger_is_off(subject.account).filter(|_| per_user) {
            Some(mend) => {
                error.context(format!("a logout ends the user's systemd, until `{mend}`"))
            }
            None => error,
        })?;
    let shown = Shown(&shown);
    let state = shown.state()?;
    let actions = RecoveryActions {
        // Until then, a unit that has hit its start limit refuses every start.
        before_start: (shown.text("ActiveState") == "failed")
            .then(|| systemctl(&["reset-failed"]))
            .transpose()?,
        ..RecoveryActions::of_supervisor(
            systemctl(&["restart"])?,
            systemctl(&["start"])?,
            systemctl(&["stop"])?,
        )
    };
    let pid = shown.number("MainPID").filter(|pid| *pid > 0);
    let evidence = shown.evidence(subject.process.map(|it| it.pid));
    Ok(Answer { state, pid, actions, evidence, runs_once: false })
}

/// The output of `systemctl show`.
struct Shown<'a>(&'a str);

impl Shown<'_> {
    fn text(&self, name: &str) -> &str {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }

    fn state(&self) -> Result<UnitState> {
        ensure!(self.text("LoadState") != "not-found", "there is no such unit");
        Ok(match (self.text("ActiveState"), self.text("Result")) {
            _ if !self.text("Job").is_empty() => UnitState::Running,
            // Hermes exits 1 on SIGTERM, so a unit that was stopped may well be `failed`.
            ("inactive" | "failed", "success" | "exit-code" | "signal" | "timeout")
                if self.was_ended_by_systemd() =>
            {
                UnitState::StopRequested
            }
            ("failed", _) => UnitState::Failed,
            ("inactive", "" | "success" | "exec-condition") => UnitState::Idle,
            // A failure leaves a unit `failed`, unless it is stopped while it waits to be restarted.
            ("inactive", _) => UnitState::StopRequested,
            _ => UnitState::Running,
        })
    }

    /// A unit that is told to stop ceases to be active before its process exits. When the process exits by
    /// itself, the order is the other way round.
    fn was_ended_by_systemd(&self) -> bool {
        let [started, deactivated, exited] = ["ExecMainStart", "ActiveExit", "ExecMainExit"]
            .map(|event| self.number::<u64>(&format!("{event}TimestampMonotonic")).unwrap_or(0));
        0 < started && started <= deactivated && deactivated < exited
    }

    /// systemd remembers only its latest main process.
    fn evidence(&self, pid: Option<u32>) -> Evidence {
        if pid.is_some() && self.number("ExecMainPID") != pid {
            return Evidence::default();
        }
        // These are the codes of waitid(2): exited, killed, and killed with a core dump.
        let exit =
            self.number("ExecMainStatus").and_then(|status| match self.number("ExecMainCode")? {
                1 => Some(Exit::Code(status)),
                2 | 3 => Some(Exit::Signal(status)),
                _ => None,
            });
        Evidence { out_of_memory: self.text("Result") == "oom-kill", ..Evidence::of_exit(exit) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_found_in_each_form_of_unit() {
        for (text, home) in [
            ("[Service]\nEnvironment=\"AGENT_HOME=/srv/my home\"\n", Some("/srv/my home")),
            ("Environment=AGENT_HOME=/srv/a PATH=/bin\r\n", Some("/srv/a")),
            ("Environment=AGENT_HOME=\"/srv/a\"", Some("/srv/a")),
            ("# Environment=AGENT_HOME=/srv/a", None),
        ] {
            assert_eq!(variable_in(text, "AGENT_HOME"), home, "{text}");
        }
    }

    #[test]
    fn the_command_alone_is_read_across_its_lines() {
        let unit = "After=x\r\nExecStartPre=y\r\nExecStart=sh -c 'a \\\r\n  b'\r\nExecStop=z\r\n";
        assert_eq!(command_in(unit), ["ExecStart=sh", "-c", "a", "b"]);
    }

    #[test]
    fn a_cgroup_names_its_service() {
        for (cgroups, unit) in [
            ("0::/system.slice/a.b.service\n", Some(("a.b", false))),
            ("0::/user.slice/user-7.slice/user@7.service/app.slice/a.service\n", Some(("a", true))),
            ("2:pids:/\n1:name=systemd:/system.slice/a.service\n0::/\n", Some(("a", false))),
            ("0::/user.slice/user-7.slice/user@7.service/app.slice/run-1.scope\n", None),
            ("0::/user.slice/user-7.slice/session-3.scope\n", None),
        ] {
            assert_eq!(unit_of(cgroups), unit, "{cgroups}");
        }
    }

    #[test]
    fn a_stop_is_told_from_a_failure() {
        use UnitState::{Failed, Idle, Running, StopRequested};
        let (told, by_itself, never) = ([10, 20, 30], [10, 31, 30], [0, 0, 0]);
        for (state, result, [started, deactivated, exited], expected) in [
            ("activating", "exit-code", by_itself, Running),
            ("inactive\nJob=71", "success", told, Running),
            ("inactive", "success", told, StopRequested),
            ("failed", "exit-code", told, StopRequested),
            ("failed", "timeout", told, StopRequested),
            ("inactive", "exit-code", by_itself, StopRequested),
            ("inactive", "success", by_itself, Idle),
            ("inactive", "success", never, Idle),
            ("failed", "exit-code", by_itself, Failed),
            ("failed", "exit-code", [25, 20, 30], Failed),
            ("failed", "start-limit-hit", told, Failed),
            ("failed", "oom-kill", told, Failed),
            ("failed", "watchdog", told, Failed),
        ] {
            let shown = format!(
                "ActiveState={state}\nResult={result}\nExecMainStartTimestampMonotonic={started}\n\
                 ActiveExitTimestampMonotonic={deactivated}\nExecMainExitTimestampMonotonic={exited}"
            );
            assert_eq!(Shown(&shown).state().unwrap(), expected, "{shown}");
        }
        assert!(Shown("LoadState=not-found\nActiveState=inactive").state().is_err());
    }
}
