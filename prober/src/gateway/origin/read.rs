//! Reads from a living gateway how it was started. This runs as its owner.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use readiness_probes::process::{HAS_PROCFS, Identity};
use readiness_probes::{Home, dotenv, files};
use sysinfo::UpdateKind;

use super::{CommandLine, MISSING_VARIABLE, OPTIONS_VARIABLE, Origin, variables};
use crate::gateway::Product;
use crate::store::PrivateVariables;
use crate::sys::command::find_program;
use crate::sys::process_table::{ProcessReader, argv_of};
use crate::sys::processes;
use crate::sys::redact::redact;

/// A longer one is left out, so that the state stays small.
const LONGEST_VALUE: usize = 16 << 10;
const MOST_VARIABLES: usize = 500;

/// The variables that the home's `.env` sets.
pub(in crate::gateway) fn dotenv_of(home: &Home) -> BTreeMap<String, String> {
    dotenv::parse(&files::read_text(&home.join(".env"), 1 << 20).unwrap_or_default())
}

pub(in crate::gateway) fn of<P: Product>(
    home: &Home,
    process: Identity,
) -> Option<(Origin, PrivateVariables)> {
    let (mut reader, always) = (ProcessReader::new()?, UpdateKind::Always);
    let found =
        reader.one(process.pid, |it| it.with_cmd(always).with_environ(always).with_cwd(always))?;
    let pairs = found.environ().iter().filter_map(|it| it.to_str()?.split_once('='));
    let all: BTreeMap<_, _> =
        pairs.filter(|(_, it)| it.len() <= LONGEST_VALUE).take(MOST_VARIABLES).collect();
    if all.is_empty() || !processes::exists(process) {
        return None;
    }
    let cwd = found.cwd().map(Path::to_owned);
    let mut command = P::command_line(home, &argv_of(found));
    command.program = command.program.and_then(|name| match name.components().count() {
        1 => find_program(name, all.get("PATH").map(OsStr::new)),
        _ => Some(cwd.as_deref()?.join(name)),
    });
    if command.before.iter().chain(&command.after).any(|word| redact(word) != *word) {
        command = CommandLine::default();
    }

    // What the file gives is left to the file, so that a change there takes effect.
    let in_file = dotenv_of(home);
    let own = all.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    let own = own.filter(|(name, value)| {
        !variables::is_left_out(name)
            && ![P::HELPER_VARIABLE, P::KIND.home_variable()].contains(&name.as_str())
            && in_file.get(name) != Some(value)
    });
    let (plain, values): (_, BTreeMap<_, _>) =
        own.partition(|(name, value)| variables::may_be_on_disk(name, value));
    let config = files::read_text(&P::config_path(home), 1 << 20).unwrap_or_default();
    let needed = values.iter().filter(|(name, value)| {
        !value.is_empty()
            && (variables::is_needed(name) || config.contains(&format!("${{{name}}}")))
    });
    let lacked = all.get(MISSING_VARIABLE).into_iter().flat_map(|it| it.split_whitespace());
    let origin = Origin {
        process,
        command,
        recorded: all
            .get(OPTIONS_VARIABLE)
            .and_then(|it| serde_json::from_str(it).ok())
            .or_else(|| P::recorded_options(home, process)),
        cwd,
        descriptors: found.open_files_limit().filter(|_| HAS_PROCFS).map(|it| it as u64),
        plain,
        has_private: !values.is_empty(),
        needed: needed.map(|(name, _)| name.clone()).collect(),
        lacked: lacked.filter(|it| !variables::is_left_out(it)).map(Into::into).collect(),
    };
    Some((origin, PrivateVariables { process, values }))
}
