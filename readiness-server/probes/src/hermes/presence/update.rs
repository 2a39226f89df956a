//! The markers that `hermes update` keeps while it installs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::hermes::layout::root_of;
use crate::{Home, clock, files, process};

/// It lies beside the code, and has the lines `started=` and `pid=`.
const BESIDE_CODE: &str = ".update-incomplete";
/// Later versions keep this one in the home from which the update was run. Its lines are a pid and a time.
const IN_HOME: &str = ".hermes-update-in-progress";

/// A marker of the install that `argv` ran from, or of the one in the home. One of a running update comes first.
pub(super) fn marker(home: &Home, argv: &[String]) -> Option<PathBuf> {
    // The program is `ROOT/venv/bin/hermes` or `ROOT/hermes_cli/main.py`.
    let program = argv.first().map(Path::new).filter(|program| program.is_absolute());
    let roots = program.into_iter().flat_map(|program| program.ancestors().skip(2).take(2));
    let beside_code = roots.map(Path::to_owned).chain([home.join("hermes-agent")]);
    let homes = [home.path()].into_iter().chain(root_of(home.path()));
    let markers =
        beside_code.map(|it| it.join(BESIDE_CODE)).chain(homes.map(|it| it.join(IN_HOME)));
    markers.filter(|marker| marker.is_file()).min_by_key(|marker| !is_running(marker))
}

/// Whether the process that wrote the marker still runs.
pub(super) fn is_running(marker: &Path) -> bool {
    let text = files::read_text(marker, 4096).unwrap_or_default();
    let lines = || text.lines().map(str::trim);
    let field = |name: &str, line: usize| match marker.ends_with(IN_HOME) {
        true => lines().nth(line),
        false => lines().find_map(|line| line.strip_prefix(name)),
    };
    let written = field("started=", 1).and_then(|at| clock::from_epoch(at.parse().ok()?));
    let writer = field("pid=", 0).and_then(|pid| process::identify(pid.parse().ok()?));
    let started_at = writer.and_then(process::started_at);
    started_at
        .zip(written)
        .is_some_and(|(started_at, written)| started_at - Duration::from_secs(2) <= written)
}
