//! What `prober init` offers of the tmux sessions that are running.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use toml::Value;

use super::client::{Pane, TmuxClient};
use super::{Tmux, claude};
use crate::settings::{Commands, name_from};
use crate::sys::account::own_uid;
use crate::sys::command::find_program;
use crate::sys::console::{one_line, print};
use crate::sys::process_table::{ProcessTable, variable_of};
use crate::sys::processes;
use crate::sys::shell::is_interactive;
use crate::target::Discovery;

/// A `[[target]]` for each session. One that runs anything but Claude Code is commented out: it may be a
/// person's own, which must not be restarted whenever they leave it at a shell.
pub(super) async fn add_sessions(found: &mut Discovery<'_>) -> Result<()> {
    if found.only_home.is_some() {
        return Ok(());
    }
    let variable = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    let env: BTreeMap<_, _> = ["PATH", "TMUX_TMPDIR"].into_iter().filter_map(variable).collect();
    let folder = PathBuf::from(env.get("TMUX_TMPDIR").map_or("/tmp", String::as_str));
    let sockets = std::fs::read_dir(folder.join(format!("tmux-{}", own_uid())));
    let mut sockets: Vec<_> = (sockets.into_iter().flatten().flatten())
        .filter_map(|socket| socket.file_name().into_string().ok())
        .collect();
    sockets.sort();
    let commands = Commands { env, ..Commands::default() };
    for socket in sockets {
        let Ok(client) = TmuxClient::new(&commands, Some(&socket)) else { break };
        let (Ok(panes), Ok(table)) = (client.first_panes().await, ProcessTable::take()) else {
            continue;
        };
        for pane in panes.iter().filter(|pane| Tmux::keeps_name(&pane.session)) {
            let is_claude = claude::runs_in(pane.pid, &table);
            if !is_claude && processes::is_own_ancestor(pane.pid) {
                continue;
            }
            let mut name = name_from(&pane.session);
            while found.is_taken(&name) {
                name += "-tmux";
            }
            let mut settings = vec![
                ("name", Value::from(&*name)),
                ("kind", "tmux".into()),
                ("session", pane.session.as_str().into()),
            ];
            settings.extend((socket != "default").then(|| ("socket", socket.as_str().into())));
            settings.extend(start_command(pane, &table).map(|argv| ("start_command", argv.into())));
            settings.extend(client.folder(pane).await.ok().map(|cwd| ("cwd", cwd.into())));
            let mut env = commands.env.clone();
            let folder = table
                .tree(pane.pid)
                .find_map(|it| variable_of(it.identity.pid, claude::FOLDER_VARIABLE));
            env.extend(folder.map(|folder| (claude::FOLDER_VARIABLE.into(), folder)));
            settings.push(("env", env.into()));
            found.tables += &toml_table(&pane.session, &settings, is_claude);
            found.taken_names.push(name);
        }
    }
    Ok(())
}

fn toml_table(session: &str, settings: &[(&str, Value)], is_agent: bool) -> String {
    let session = one_line(session, 60);
    let (mark, heading) = if is_agent {
        print(format_args!("Watching the tmux session {session}: check its `start_command`"));
        ("", "See that `start_command` has all of the agent's arguments.")
    } else {
        print(format_args!("Found the tmux session {session}: to watch it, uncomment its lines"));
        ("# ", "If this tmux session is an agent's, uncomment these lines.")
    };
    let lines: String =
        settings.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
    let lines = ["[[target]]"].into_iter().chain(lines.lines());
    format!("\n# {heading}\n{}", lines.map(|line| format!("{mark}{line}\n")).collect::<String>())
}

/// The pane's own command, or else the last one that was typed at its shell.
fn start_command(pane: &Pane, table: &ProcessTable) -> Option<Vec<String>> {
    let root = table.get(pane.pid).filter(|_| !pane.is_dead)?;
    let process = if is_interactive(root) { table.children(pane.pid).last()? } else { root };
    let (program, arguments) = process.argv.split_first()?;
    let program = find_program(program, None)?.into_os_string().into_string().ok()?;
    Some([&[program], arguments].concat())
}
