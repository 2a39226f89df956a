//! How OpenClaw is installed for a home: its program, its profile, and the user's service that runs it.

use std::ffi::OsStr;
use std::path::Path;

use readiness_probes::openclaw::{Config, DEFAULT_PORT, profile_of};
use readiness_probes::{GatewayKind, Home};

use crate::gateway::code::CodeFiles;
use crate::gateway::home::Install;
use crate::gateway::{CommandLine, command};
use crate::supervisor::{Clues, Scope, Service};
use crate::sys::account::own_home;
use crate::sys::command::{executable, find_program};

const KIND: GatewayKind = GatewayKind::OpenClaw;
/// A gateway writes this script when it starts. It runs the same Node.js and the same OpenClaw.
const OWN_SCRIPT: &str = "tmp/agent-cli/openclaw";

/// The default home, and each profile beside it.
pub(super) fn candidates(named: Option<&Path>) -> Vec<Home> {
    if let Some(named) = named {
        return vec![KIND.home(named)];
    }
    let entries = std::fs::read_dir(own_home()).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|entry| entry.path()).collect();
    found.retain(|path| profile_of(path).is_some());
    found.sort();
    [KIND.default_home()].into_iter().chain(found.into_iter().map(|it| KIND.home(it))).collect()
}

/// The gateway's own script comes first, since `openclaw` on a `PATH` runs whatever `node` is there too.
pub(super) fn inspect(home: &Home, path: Option<&str>) -> Install {
    let script = readiness_probes::files::read_text(&home.join(OWN_SCRIPT), 16 * 1024).ok();
    let is_here = script.as_deref().map(runs_what_is_here);
    let user = own_home();
    let usual = [".npm-global/bin", ".local/bin", ".openclaw/bin"]
        .map(|it| user.join(it).join(KIND.name()));
    let program = (executable(&home.join(OWN_SCRIPT)).filter(|_| is_here == Some(true)))
        .or_else(|| find_program(KIND.name(), Some(OsStr::new(path?))))
        .or_else(|| find_program(KIND.name(), None))
        .or_else(|| usual.iter().find_map(|candidate| executable(candidate)));
    let config = Config::read(home);
    Install {
        program,
        env: config.variables(home),
        profile: profile_of(home.path()).filter(|name| *name != "default").map(Into::into),
        user_service: Service::find_in_files(Scope::User, &service_clues(home)),
        // A home that knows itself by this path was not in a container, so a missing program was moved or upgraded.
        ran_elsewhere: is_here == Some(false) && !config.is_known_by_its_path(),
    }
}

/// OpenClaw overwrites its command line, but the effects of these flags show from its start.
pub(super) fn command_line(home: &Home) -> CommandLine {
    let config = Config::read(home);
    let port = readiness_probes::presence(home).port;
    let port = port.filter(|it| *it != config.port().unwrap_or(DEFAULT_PORT));
    let mut after: Vec<_> =
        port.into_iter().flat_map(|it| ["--port".into(), it.to_string()]).collect();
    after.extend(
        (config.text("/gateway/mode") != Some("local")).then(|| "--allow-unconfigured".into()),
    );
    CommandLine { after, ..CommandLine::default() }
}

/// Whether every path of the script's command exists. One with a space in it is taken on trust.
fn runs_what_is_here(script: &str) -> bool {
    paths_in(script).all(Path::exists)
}

fn paths_in(script: &str) -> impl Iterator<Item = &Path> {
    let command = script.lines().find_map(|line| line.strip_prefix("exec ")).unwrap_or_default();
    command.split(' ').filter(|word| word.starts_with('/')).map(Path::new)
}

pub(super) fn code_files(home: &Home) -> Option<CodeFiles> {
    let start_mark = home.join(OWN_SCRIPT);
    let script = readiness_probes::files::read_text(&start_mark, 16 * 1024).ok()?;
    // A package manager may keep a file's time, but makes its folder anew.
    let package = paths_in(&script).last()?.canonicalize().ok();
    let folder = package.as_deref().and_then(Path::parent);
    Some(CodeFiles { files: paths_in(&script).chain(folder).map(Into::into).collect(), start_mark })
}

/// How to tell the service that runs this home's gateway.
pub(super) fn service_clues(home: &Home) -> Clues<'_> {
    Clues {
        home,
        home_variable: KIND.home_variable(),
        default_home: "~/.openclaw",
        runs_gateway: command::runs_gateway,
        unit: "openclaw-gateway",
        unit_prefix: "openclaw",
        label_prefix: "ai.openclaw.gateway",
        service_folder: None,
    }
}
