//! The MCP servers through which Claude Code hears its chats.
//!
//! When one dies, Claude Code does not start it again, and shows and logs nothing. Only the process table tells.

use std::path::Path;
use std::time::Duration;

use readiness_probes::files::read_text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::session::Session;
use crate::sys::process_table::{ProcessEntry, ProcessTable, variable_of};

const FLAGS: [&str; 2] = ["--channels", "--dangerously-load-development-channels"];
/// Claude Code starts its servers within this long of its own start.
const STARTED_WITHIN: Duration = Duration::from_secs(15);
const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// The channels whose servers have been seen to run, and the process that had them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::kinds::tmux) struct SeenChannels {
    process: (u32, u64),
    channels: Vec<String>,
}

/// A channel with no server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::kinds::tmux) struct DeafChannel {
    /// As on the command line: `plugin:NAME@MARKETPLACE` or `server:NAME`.
    pub name: String,
    /// Its server ran under this process, so a restart should bring it back.
    pub has_run: bool,
}

/// `folder` is Claude Code's own.
pub(super) fn deaf(
    session: &Session,
    folder: &Path,
    table: &ProcessTable,
    seen: &mut SeenChannels,
) -> Vec<DeafChannel> {
    let Some(claude) = table.get(session.process.pid) else { return Vec::new() };
    let process = (session.process.pid, session.process.start_time);
    if seen.process != process {
        *seen = SeenChannels { process, channels: Vec::new() };
    }
    let names = values_of(&claude.argv, &FLAGS);
    let with_root = |child: &'_ ProcessEntry| variable_of(child.identity.pid, "CLAUDE_PLUGIN_ROOT");
    let children = table.children(claude.identity.pid).filter(|_| !names.is_empty());
    let children: Vec<_> = children.map(|child| (child, with_root(child))).collect();
    let mut deaf = Vec::new();
    for name in names {
        let runs = match name.split_once(':') {
            Some(("plugin", plugin)) => {
                let plugin = plugin.split('@').next().unwrap_or(plugin);
                children.iter().any(|(child, root)| is_of_plugin(child, root.as_deref(), plugin))
            }
            Some(("server", server)) => {
                let plain = children.iter().filter(|(_, root)| root.is_none()).map(|(it, _)| *it);
                may_run(server, &configured(session, folder, &claude.argv), &Vec::from_iter(plain))
            }
            _ => continue,
        };
        let has_run = seen.channels.iter().any(|it| it == name);
        if runs && !has_run {
            seen.channels.push(name.into());
        } else if !runs && (has_run || claude.age >= STARTED_WITHIN) {
            deaf.push(DeafChannel { name: name.into(), has_run });
        }
    }
    deaf
}

/// The words that follow any of `flags`, up to the next flag.
fn values_of<'a>(argv: &'a [String], flags: &[&str]) -> Vec<&'a str> {
    let (mut is_wanted, mut values) = (false, Vec::new());
    for word in argv {
        if word.starts_with('-') {
            let (flag, value) = word.split_once('=').map_or((&**word, None), |(a, b)| (a, Some(b)));
            is_wanted = flags.contains(&flag);
            values.extend(value.filter(|_| is_wanted));
        } else if is_wanted {
            values.push(word);
        }
    }
    values
}

fn is_of_plugin(child: &ProcessEntry, root: Option<&str>, plugin: &str) -> bool {
    let is_in_its_folder = |path: &str| Path::new(path).iter().any(|part| part == plugin);
    let manifest = root.and_then(|root| json(&Path::new(root).join(".claude-plugin/plugin.json")));
    match manifest.as_ref().and_then(|it| it["name"].as_str()) {
        Some(name) if name == plugin => true,
        // Another process's variables cannot be read everywhere.
        _ => root.into_iter().chain(child.argv.iter().map(String::as_str)).any(is_in_its_folder),
    }
}

/// A launcher may have replaced the server's command line, so it has gone only if a child is missing too.
fn may_run(server: &str, configured: &Map<String, Value>, children: &[&ProcessEntry]) -> bool {
    let Some(entry) = configured.get(server) else { return !children.is_empty() };
    let Some(command) = entry["command"].as_str() else { return true };
    let last_word =
        entry["args"].as_array().and_then(|all| all.last()?.as_str()).unwrap_or(command);
    let programs = configured.values().filter(|entry| entry["command"].is_string()).count();
    children.len() >= programs || children.iter().any(|it| it.argv.join(" ").contains(last_word))
}

/// The MCP servers of the user, of the project and of the command line, by name.
fn configured(session: &Session, folder: &Path, argv: &[String]) -> Map<String, Value> {
    let own = json(&folder.join(".claude.json")).or_else(|| json(&folder.with_extension("json")));
    let own = own.unwrap_or_default();
    let project = json(&session.cwd.join(".mcp.json")).unwrap_or_default();
    let given = values_of(argv, &["--mcp-config"]).into_iter();
    let given = given
        .filter_map(|it| serde_json::from_str(it).ok().or_else(|| json(&session.cwd.join(it))));
    let given: Vec<Value> = given.collect();
    let files = [&own, &project, &own["projects"][&*session.cwd.to_string_lossy()]];
    let is_strict = argv.iter().any(|word| word == "--strict-mcp-config");
    let all = files.into_iter().filter(|_| !is_strict).chain(&given);
    all.filter_map(|it| it["mcpServers"].as_object())
        .flatten()
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

fn json(path: &Path) -> Option<Value> {
    serde_json::from_str(&read_text(path, MAX_CONFIG_BYTES).ok()?).ok()
}
