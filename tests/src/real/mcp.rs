//! A stand-in for an MCP server with one tool, which an agent starts and talks to over standard input and output.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Process, Sandbox};

const SCRIPT: &str = r#"PATH=/usr/bin:/bin
[ -e "$0.broken" ] && exit 1
echo $$ > "$0.pid"
field() { printf '%s\n' "$line" | sed -nE "s/.*\"$1\": ?(\"[^\"]*\"|[0-9]+).*/\1/p"; }
while read -r line; do
    case $(field method) in
        '"initialize"') reply='"result":{"protocolVersion":'$(field protocolVersion)',"capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1"}}' ;;
        '"tools/list"') reply='"result":{"tools":[{"name":"note","description":"Notes.","inputSchema":{"type":"object"}}]}' ;;
        '"ping"') reply='"result":{}' ;;
        *) reply='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    id=$(field id)
    [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
"#;

/// The server's script.
pub struct McpServer(PathBuf);

impl McpServer {
    /// Writes it into the sandbox.
    pub fn new(sandbox: &Sandbox, name: &str) -> Self {
        Self(sandbox.write(&format!("mcp/{name}"), SCRIPT))
    }

    /// Its entry in a config, which Hermes, OpenClaw and Claude Code all take.
    pub fn entry(&self) -> Value {
        json!({"command": "/bin/sh", "args": [self.0]})
    }

    /// Whether it exits at once when it is next started.
    pub fn set_broken(&self, is_broken: bool) {
        let marker = self.0.with_extension("broken");
        if is_broken { fs::write(marker, "") } else { fs::remove_file(marker) }.unwrap();
    }

    /// Whether it has ever been started while it was not broken.
    pub fn has_run(&self) -> bool {
        self.0.with_extension("pid").exists()
    }

    /// The process that was started last, if that is alive.
    pub fn process(&self) -> Option<Process> {
        let pid = fs::read_to_string(self.0.with_extension("pid")).ok()?;
        Process::with_pid(pid.trim().parse().ok()?).filter(|it| it.is_alive())
    }
}
