//! How Hermes is installed for a home: its program, its profile, and the user's service that runs it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use readiness_probes::{Home, files};
use serde::{Deserialize, Serialize};

use crate::config::{Manager, Service};
use crate::system::account::own_home;
use crate::system::command::{executable, find_program};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Install {
    pub program: Option<PathBuf>,
    /// The value for `-p`. Without it, a name in `active_profile` would send the command to another home.
    pub profile: Option<String>,
    pub user_service: Option<Service>,
    /// The program that the gateway recorded is not on this file system, so it ran in a container.
    pub ran_elsewhere: bool,
}

/// Whether a home has a gateway of its own.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Role {
    pub has_run: bool,
    pub is_alive: bool,
    /// The profiles that its gateway serves as well.
    pub serves: Vec<String>,
}

pub(super) fn role(home: &Home) -> Role {
    let presence = readiness_probes::presence(home);
    let serves = super::read_json(home, "gateway_state.json")["served_profiles"].take();
    Role {
        has_run: presence.detail != Some(readiness_api::Detail::NoGateway),
        is_alive: presence.exists(),
        serves: serde_json::from_value(serves).unwrap_or_default(),
    }
}

pub(super) fn inspect(home: &Home, path: Option<&str>, argv0: Option<&Path>) -> Install {
    let user = own_home();
    let profiles = home.path().parent().filter(|parent| parent.ends_with("profiles"));
    let root = profiles.and_then(Path::parent).unwrap_or(home.path());
    let argv0 = argv0.filter(|argv0| argv0.is_absolute());
    let usual = [
        user.join(".local/bin/hermes"),
        root.join("hermes-agent/venv/bin/hermes"),
        root.join("hermes-agent/.venv/bin/hermes"),
        root.join("hermes-agent/venv/Scripts/hermes"),
    ];
    let program = (path.and_then(|path| find_program("hermes", Some(OsStr::new(path)))))
        .or_else(|| {
            executable(argv0.filter(|argv0| argv0.file_stem() == Some(OsStr::new("hermes")))?)
        })
        .or_else(|| find_program("hermes", None))
        .or_else(|| usual.iter().find_map(|candidate| executable(candidate)));
    // Hermes takes any folder below ~/.hermes to belong to it, so there `default` would mean another home.
    let is_below_default =
        home.path().parent().is_some_and(|parent| parent.starts_with(user.join(".hermes")));
    let profile = match profiles {
        Some(_) => home.path().file_name().map(|name| name.to_string_lossy().into_owned()),
        None => (!is_below_default).then(|| "default".into()),
    };
    let user_service = services_in(&user.join(".config/systemd/user"), Manager::SystemdUser, home)
        .or_else(|| services_in(&user.join("Library/LaunchAgents"), Manager::Launchd, home));
    let ran_elsewhere = argv0.and_then(Path::parent).is_some_and(|folder| !folder.exists());
    Install { program, profile, user_service, ran_elsewhere }
}

/// The service in `folder` that Hermes installed for this home. Its name depends on the home in a way that
/// has changed between versions, so the files are read instead.
pub(crate) fn services_in(folder: &Path, manager: Manager, home: &Home) -> Option<Service> {
    let (prefix, suffix) = if manager == Manager::Launchd {
        ("ai.hermes.gateway", ".plist")
    } else {
        ("hermes", ".service")
    };
    let mut names: Vec<_> = std::fs::read_dir(folder)
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    names.sort();
    names.iter().filter(|name| name.starts_with(prefix)).find_map(|file| {
        let name = file.strip_suffix(suffix)?.to_owned();
        let text = files::read_text(&folder.join(file), 64 * 1024).ok()?;
        let runs_in = home_named_in(&text).unwrap_or("~/.hermes").replace("%h", "~");
        (text.contains("gateway") && Home::new(runs_in).id() == home.id())
            .then_some(Service { manager, name })
    })
}

fn home_named_in(service: &str) -> Option<&str> {
    if let Some((_, after)) = service.split_once("<key>HERMES_HOME</key>") {
        return Some(after.split_once("<string>")?.1.split_once("</string>")?.0);
    }
    let mut settings = service.lines().filter(|line| line.trim_start().starts_with("Environment"));
    let (before, after) = settings.find_map(|line| line.split_once("HERMES_HOME="))?;
    let quoted = before.ends_with('"') || after.starts_with('"');
    after.trim_start_matches('"').split(if quoted { '"' } else { ' ' }).next().map(str::trim_end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_is_found_in_each_form_of_service_file() {
        for (text, home) in [
            ("[Service]\nEnvironment=\"HERMES_HOME=/srv/my home\"\n", Some("/srv/my home")),
            ("Environment=HERMES_HOME=/srv/a PATH=/bin\r\n", Some("/srv/a")),
            ("Environment=HERMES_HOME=\"/srv/a\"", Some("/srv/a")),
            ("# Environment=HERMES_HOME=/srv/a", None),
            (
                "<key>HERMES_HOME</key>\n  <string>/Users/a/.hermes</string>",
                Some("/Users/a/.hermes"),
            ),
        ] {
            assert_eq!(home_named_in(text), home, "{text}");
        }
    }
}
