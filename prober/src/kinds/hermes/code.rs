//! Hermes's installed code: the files that an upgrade changes, and how to find out whether it loads.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use readiness_probes::hermes_layout::{PID_FILE, code_folder};
use readiness_probes::{Home, files};

use crate::gateway::code::CodeFiles;

/// In a checkout, Git adds to the last of these with each pull. Among packages it is missing, so that their
/// folder stands in for it.
const TELLING: [&str; 5] = [
    "hermes_cli/__init__.py",
    "hermes_cli/main.py",
    "gateway/run.py",
    "run_agent.py",
    ".git/logs/HEAD",
];
/// `hermes --version` answers before it has loaded any of these.
const IMPORTS: &str = "import importlib.util
if importlib.util.find_spec('hermes_cli'): import hermes_cli.main, gateway.run, run_agent";

pub(super) fn files(home: &Home) -> Option<CodeFiles> {
    let argv = readiness_probes::presence(home).argv;
    let program = argv.first().map(PathBuf::from).filter(|it| it.is_absolute())?;
    let code =
        code_folder(home, &argv).into_iter().flat_map(|it| TELLING.map(|name| it.join(name)));
    Some(CodeFiles { start_mark: home.join(PID_FILE), files: code.chain([program]).collect() })
}

/// Has the Python that `program` is, or names as a script, load what a gateway needs.
pub(super) fn loading_command(program: &Path) -> Option<Vec<OsString>> {
    let mut start = Vec::new();
    files::open(program).ok()?.0.take(1024).read_to_end(&mut start).ok()?;
    let text = files::text(&start);
    let named = text.lines().next()?.strip_prefix("#!").map(|it| Path::new(it.trim()));
    let python = named.unwrap_or(program);
    let is_python = python.file_name()?.to_str()?.starts_with("python") && python.is_file();
    is_python.then(|| vec![python.into(), "-P".into(), "-c".into(), IMPORTS.into()])
}
