//! How Hermes is installed for a home: its program, its profile, and the user's service that runs it.

use std::ffi::OsStr;
use std::path::Path;

use readiness_probes::Home;
use readiness_probes::hermes_layout::{profile_entries, root_of};

use crate::gateway::command;
use crate::gateway::home::Install;
use crate::supervisor::{Clues, Scope, Service};
use crate::sys::account::own_home;
use crate::sys::command::{Launch, executable, find_program};

pub(super) fn inspect(home: &Home, path: Option<&str>, argv0: Option<&Path>) -> Install {
    let user = own_home();
    let root_above = root_of(home.path());
    let root = root_above.unwrap_or(home.path());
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
    let profile = match root_above {
        Some(_) => home.path().file_name().map(|name| name.to_string_lossy().into_owned()),
        None => (!is_below_default).then(|| "default".into()),
    };
    let user_service = Service::find_in_files(Scope::User, &service_clues(home));
    let ran_elsewhere = argv0.and_then(Path::parent).is_some_and(|folder| !folder.exists());
    Install { program, profile, user_service, ran_elsewhere, env: Vec::new() }
}

pub(super) fn pin(launch: &mut Launch, install: &Install) {
    install.name_profile(launch, "-p", "-p");
    // Python then names a fatal signal in its output, which outlasts the prober that started it.
    launch.env.entry("PYTHONFAULTHANDLER".into()).or_insert("1".into());
}

/// How to tell the service that runs this home's gateway.
pub(super) fn service_clues(home: &Home) -> Clues<'_> {
    Clues {
        home,
        home_variable: "HERMES_HOME",
        default_home: "~/.hermes",
        runs_gateway: command::runs_gateway,
        unit: "hermes-gateway",
        unit_prefix: "hermes",
        label_prefix: "ai.hermes.gateway",
        service_folder: service_in_image(home),
    }
}

/// Hermes's image has a service for each profile of the home at /opt/data.
fn service_in_image(home: &Home) -> Option<String> {
    let below = home.path().strip_prefix("/opt/data").ok()?;
    let profile = match below.as_os_str().is_empty() {
        true => "default",
        false => below.strip_prefix("profiles").ok()?.to_str()?,
    };
    Some(format!("/run/service/gateway-{profile}"))
}

/// Each root, and the profiles below it.
pub(super) fn candidates(named: Option<&Path>) -> Vec<Home> {
    let roots = named.map_or_else(
        || vec![Home::default_path(), own_home().join(".hermes")],
        |named| vec![named.to_owned()],
    );
    let mut homes: Vec<Home> = Vec::new();
    for root in roots.into_iter().map(Home::new) {
        let mut profiles: Vec<_> = profile_entries(root.path())
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
        profiles.sort();
        homes.extend(std::iter::once(root).chain(profiles.into_iter().map(Home::new)));
    }
    homes
}
