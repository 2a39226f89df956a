//! The systemd units: the prober as a daemon, and a sidecar for each home.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Paths, run_tool};
use crate::config::Config;
use crate::gateway::default_sidecar_address;
use crate::supervisor::linger_is_off;
use crate::sys::account::{own_home, own_uid, user_name};
use crate::sys::command::find_program;

const HEADING: &str = "# Written by `prober init`.";
const PROBER_UNIT: &str = "prober.service";

#[derive(Clone)]
struct Unit {
    name: String,
    text: String,
}

impl Unit {
    /// The rest of its first line that starts with `key`.
    fn value(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(key))
    }
}

/// Root's units are the system's, and anyone else's their own.
fn is_per_user() -> bool {
    own_uid() != 0
}

fn folder() -> PathBuf {
    if is_per_user() {
        own_home().join(".config/systemd/user")
    } else {
        "/etc/systemd/system".into()
    }
}

/// Whether this config has units already, or else could have them, in a systemd that outlasts a logout.
pub(super) async fn is_preferred(paths: &Paths) -> bool {
    if installed(paths).is_ok_and(|units| !units.is_empty()) {
        return true;
    }
    // A unit could not start beside a sidecar that is running already.
    let has_sidecar = || default_sidecar_address().is_ok_and(|it| TcpListener::bind(it).is_err());
    !stops_at_logout()
        && folder().join(PROBER_UNIT).symlink_metadata().is_err()
        && Path::new("/run/systemd/system").is_dir()
        && systemctl(&["show-environment"], &[]).await.is_ok()
        && !has_sidecar()
}

fn stops_at_logout() -> bool {
    is_per_user() && (user_name(own_uid()).is_none() || linger_is_off(None).is_some())
}

fn units(paths: &Paths, config: &Config) -> Vec<Unit> {
    let sidecars = config.targets.iter().filter_map(|target| {
        let argv = target.kind.sidecar_argv(&paths.state_dir)?;
        Some(unit(
            paths,
            format!("readiness-server-{}", target.name),
            &format!("Readiness sidecar for {}", target.name),
            &argv,
            "",
        ))
    });
    let mut units: Vec<_> = sidecars.collect();
    let after: Vec<_> =
        units.iter().map(|unit| unit.name.as_str()).chain(["network.target"]).collect();
    let description = format!("Watchdog for AI agents\nAfter={}", after.join(" "));
    let spare_gateways = "# What the prober has started must outlive it.\nKillMode=process\n";
    units.push(unit(
        paths,
        "prober".into(),
        &description,
        &paths.prober_argv("daemon"),
        spare_gateways,
    ));
    units
}

fn unit(paths: &Paths, name: String, description: &str, argv: &[String], more: &str) -> Unit {
    let command = argv.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    // A system unit has no HOME unless it names its user.
    let (user, wanted_by) =
        if is_per_user() { ("", "default.target") } else { ("User=root\n", "multi-user.target") };
    let name = format!("{name}.service");
    let text = format!(
        "{HEADING}\n{}\n[Unit]\nDescription={description}\nStartLimitIntervalSec=0\n\n\
         [Service]\nType=notify\nExecStart={command}\n{user}Restart=always\nRestartSec=5\nWatchdogSec=120\n{more}\n\
         [Install]\nWantedBy={wanted_by}\n",
        owner_line(&name, paths)
    );
    Unit { name, text }
}

/// It has the unit's name, so that a copy which the operator makes is theirs.
fn owner_line(name: &str, paths: &Paths) -> String {
    format!("# This is {name}, for the config {}", quoted(&paths.config.display().to_string()))
}

fn quoted(word: &str) -> String {
    let escaped = word
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\'', "\\'")
        .replace('%', "%%")
        .replace('$', "$$");
    if escaped == word && !word.contains(char::is_whitespace) {
        escaped
    } else {
        format!("\"{escaped}\"")
    }
}

/// Undoes [`quoted`].
fn first_word(command: &str) -> Option<String> {
    let word = shlex::Shlex::new(command).next()?;
    Some(word.replace("\\'", "'").replace("%%", "%").replace("$$", "$"))
}

pub(super) fn instructions(paths: &Paths, config: &Config) -> String {
    let shown = |unit: &Unit| format!("\n\n# ==> {}\n{}", unit.name, unit.text.trim_end());
    format!(
        "Save these units in {}, or run `prober init --systemd --install`:{}{}",
        folder().display(),
        units(paths, config).iter().map(shown).collect::<String>(),
        linger_advice()
    )
}

fn linger_advice() -> &'static str {
    match stops_at_logout() {
        true => "\n\nFor them to run while you are logged out: loginctl enable-linger",
        false => "",
    }
}

/// Writes, enables and starts the units. One that the operator wrote is never replaced.
pub(super) async fn install(paths: &Paths, config: &Config) -> Result<String> {
    find_program("systemctl", None).context("`systemctl` was not found")?;
    let units = units(paths, config);
    let names: Vec<_> = units.iter().map(|unit| unit.name.as_str()).collect();
    for path in names.iter().map(|name| folder().join(name)).filter(|path| path.exists()) {
        let is_ours = std::fs::read_to_string(&path).is_ok_and(|text| text.starts_with(HEADING));
        anyhow::ensure!(
            is_ours,
            "{} was not written by `prober init`, so it is left as it is",
            path.display()
        );
    }
    for Unit { name, text } in &units {
        let path = folder().join(name);
        let written = std::fs::create_dir_all(folder()).and_then(|()| std::fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    systemctl(&["daemon-reload"], &[]).await?;
    systemctl(&["enable", "--now"], &names).await?;
    let (count, advice) = (units.len(), linger_advice());
    Ok(format!("{count} units are in {}, enabled and started.{advice}", folder().display()))
}

pub(super) async fn uninstall(paths: &Paths) -> Result<Vec<String>> {
    let units = installed(paths).with_context(|| format!("cannot read {}", folder().display()))?;
    if units.is_empty() {
        return Ok(Vec::new());
    }
    let names: Vec<_> = units.iter().map(|unit| unit.name.as_str()).collect();
    systemctl(&["disable", "--now"], &names).await?;
    let mut removed = Vec::new();
    for path in names.iter().map(|name| folder().join(name)) {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        removed.push(format!("the unit {}", path.display()));
    }
    systemctl(&["daemon-reload"], &[]).await?;
    Ok(removed)
}

/// The program that each unit of this config runs.
pub(super) fn programs(paths: &Paths) -> Vec<String> {
    let program = |unit: &Unit| first_word(unit.value("ExecStart=")?);
    installed(paths).iter().flatten().filter_map(program).collect()
}

/// The units that were written for this config, whatever targets it has now.
fn installed(paths: &Paths) -> std::io::Result<Vec<Unit>> {
    let entries = match std::fs::read_dir(folder()) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    // A link is an alias, or leads to the operator's own copy.
    let files = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_file()));
    let written: Vec<_> = files
        .filter_map(|entry| {
            let (name, text) = (entry.file_name(), std::fs::read_to_string(entry.path()));
            Some(Unit { name: name.into_string().ok()?, text: text.ok()? })
        })
        .filter(|unit| unit.text.starts_with(HEADING))
        .collect();

    let config = quoted(&paths.config.display().to_string());
    // Version 0.1 named the config only in the prober's command, and the sidecars in its `After`.
    let prober = written.iter().find(|unit| {
        unit.name == PROBER_UNIT && unit.text.contains(&format!(" --config {config} "))
    });
    let is_for_config = |unit: &&Unit| match unit.value("# This is ") {
        Some(_) => unit.text.lines().any(|line| line == owner_line(&unit.name, paths)),
        None => prober.is_some_and(|prober| {
            let mut sidecars = prober.value("After=").unwrap_or_default().split(' ');
            unit.name == PROBER_UNIT || sidecars.any(|name| name == unit.name)
        }),
    };
    let mut units: Vec<_> = written.iter().filter(is_for_config).cloned().collect();
    units.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(units)
}

async fn systemctl(verb: &[&str], units: &[&str]) -> Result<()> {
    let scope = if is_per_user() { "--user" } else { "--system" };
    run_tool("systemctl", &[&[scope], verb, units].concat()).await.map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_program_is_read_back_from_its_unit() {
        for path in ["/usr/bin/prober", r#"/a b/it's "5%" $x/prober"#] {
            let command = format!("{} daemon", super::quoted(path));
            assert_eq!(super::first_word(&command).as_deref(), Some(path));
        }
    }
}
