//! How each MCP server has fared. Hermes logs a failure once, and then tries the server quietly.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::notes::Notes;
use crate::log_line::LogLine;
use crate::probe::abilities::clipped;
use crate::sleep::between;

const MAX_SERVERS: usize = 256;
/// A `hermes` command has started its servers within this long of loading its plugins.
const COMMAND_STARTS_WITHIN: Duration = Duration::from_secs(30);
/// An attempt to connect has failed within this long, or else has worked.
const FAILS_WITHIN: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(super) struct McpNotes {
    servers: BTreeMap<String, Server>,
    /// When a process last began, and the servers that it has reported on.
    ///
    /// The command line starts servers of its own, and writes to the same logs. With its other `PATH` it often
    /// succeeds where the gateway has failed.
    last_process: Option<(Timestamp, BTreeSet<String>)>,
    has_mention: bool,
    has_whole_start: bool,
}

#[derive(Default)]
pub(super) struct Server {
    failure: Option<String>,
    /// When it was tried again, with no word since. Older versions do not log that this has worked.
    retried: Option<Timestamp>,
}

impl Notes for McpNotes {
    const KEYWORDS: &'static [&'static str] = &["MCP", "Plugin discovery", "Gateway running"];

    fn take(&mut self, at: Timestamp, line: &LogLine<'_>) {
        let message = line.message;
        if message.starts_with("Plugin discovery complete") {
            self.last_process = Some((at, BTreeSet::new()));
        } else if message.starts_with("Gateway running") {
            self.has_whole_start |= self.last_process.take().is_some();
        } else if line.logger.contains("tools.mcp") {
            self.has_mention = true;
            if let Some((before, rest)) = message.split_once('\'')
                && let Some((name, after)) = rest.split_once('\'')
            {
                self.take_about(name, at, before, after);
            }
        }
    }
}

impl McpNotes {
    /// Takes a line that has these words `before` and `after` the name of a server.
    fn take_about(&mut self, name: &str, at: Timestamp, before: &str, after: &str) {
        let cause = || {
            let words = after.split_once("parked): ").or_else(|| after.split_once(": "));
            Some(clipped(words.map_or(after, |(_, cause)| cause)))
        };
        let (is_start, failure) = match before {
            "Failed to connect to MCP server " | "Lazy MCP connect failed for " => (true, cause()),
            "MCP server " if after.contains("): registered ") => (true, None),
            "MCP server " if after.starts_with(": revived") => (false, None),
            // A start that fails is logged again, in the words above.
            "MCP server "
                if after.contains(", parking") && !after.starts_with(" failed initial") =>
            {
                (false, cause())
            }
            _ => {
                if let Some(server) = self.servers.get_mut(name)
                    && server.failure(at).is_some()
                {
                    server.retried = after.starts_with(": attempting revival").then_some(at);
                }
                return;
            }
        };
        let is_a_commands = is_start
            && self.last_process.as_mut().is_some_and(|(began, reported)| {
                between(*began, at) <= COMMAND_STARTS_WITHIN && reported.insert(clipped(name))
            });
        // The first word on a server is the gateway's.
        let is_known = self.servers.contains_key(name);
        let is_believed = if is_known { !is_a_commands } else { self.servers.len() < MAX_SERVERS };
        if is_believed {
            self.servers.insert(clipped(name), Server { failure, retried: None });
        }
    }

    pub(super) fn server(&self, name: &str) -> Option<&Server> {
        self.servers.get(name)
    }

    pub(super) fn has_start_without_servers(&self) -> bool {
        self.has_whole_start && !self.has_mention
    }
}

impl Server {
    pub(super) fn failure(&self, now: Timestamp) -> Option<&str> {
        self.failure
            .as_deref()
            .filter(|_| self.retried.is_none_or(|at| between(at, now) < FAILS_WITHIN))
    }
}
