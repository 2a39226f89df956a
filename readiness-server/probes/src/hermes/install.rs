//! What the installed code of a gateway shows of its version, which older ones do not record in the home.

use std::path::{Path, PathBuf};

use crate::{Home, files, version};

/// Whether the code that `argv` ran has this file. It has none where the code cannot be seen, as from
/// another container.
pub(crate) fn has_file(home: &Home, argv: &[String], file: &str) -> bool {
    code_folder(home, argv).is_some_and(|it| it.join(file).is_file())
}

pub(crate) fn version(home: &Home, argv: &[String]) -> Option<String> {
    let source =
        files::read_text(&code_folder(home, argv)?.join("hermes_cli/__init__.py"), 1 << 20).ok()?;
    let value = source.lines().find_map(|line| line.strip_prefix("__version__ = \""))?;
    version::numbers_of(value).map(Into::into)
}

/// The folder that has the code which `argv` ran.
pub fn code_folder(home: &Home, argv: &[String]) -> Option<PathBuf> {
    code_folders(home, argv).find(|it| it.join("hermes_cli").is_dir())
}

/// The program is `CODE/hermes_cli/main.py`, `CODE/venv/bin/hermes`, or `VENV/bin/hermes` with the code
/// among the packages of `VENV`.
fn code_folders(home: &Home, argv: &[String]) -> impl Iterator<Item = PathBuf> {
    let program = argv.first().map(Path::new).filter(|program| program.is_absolute());
    let program = program.and_then(|program| program.canonicalize().ok());
    let above = program.iter().flat_map(|it| it.ancestors().skip(2).take(2)).map(Path::to_owned);
    let above: Vec<_> = above.collect();
    let libraries = above.first().map(|venv| venv.join("lib"));
    let versions = libraries.iter().flat_map(std::fs::read_dir).flatten().flatten().take(16);
    let pythons: Vec<_> = versions.map(|entry| entry.path()).chain(libraries.clone()).collect();
    let packages = pythons.into_iter().map(|python| python.join("site-packages"));
    packages.chain(above).chain([home.join("hermes-agent")])
}
