//! A program or a shell loop that runs a target may start it again, and is then a supervisor that we cannot ask.

use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use super::definition::QUERY_LIMIT;
use super::lineage::LAUNCHERS;
use crate::sys::owner::blocking;
use crate::sys::process_table::{ProcessEntry, ProcessTable};
use crate::sys::processes;
use crate::sys::shell::SHELLS;

/// These hold sessions, run jobs or adopt orphans. They start nothing again, and hide an exit from those above them.
const BYSTANDERS: &[&str] = &[
    "cron", "crond", "explorer", "init", "launchd", "login", "prober", "screen", "sleep", "sshd",
    "svchost", "systemd", "tail", "tmux",
];
const MAX_ANCESTORS: usize = 6;

/// The processes above a target that would learn of its exit, the nearest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Ancestors(Vec<Ancestor>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Ancestor {
    process: Identity,
    is_shell: bool,
}

impl Ancestors {
    /// `program` is the target's own, which may have launched it and is no supervisor.
    pub(super) async fn of(process: Identity, program: &str) -> Self {
        let table = blocking(QUERY_LIMIT, ProcessTable::take).await.ok().and_then(Result::ok);
        table.map(|table| Self::in_table(&table, process, program)).unwrap_or_default()
    }

    fn in_table(table: &ProcessTable, process: Identity, program: &str) -> Self {
        let is_among = |names: &[&str], it: &ProcessEntry| {
            names.contains(&&*it.name) || names.contains(&&*stem(&it.name))
        };
        let learns_of_exit = |it: &&ProcessEntry| {
            let pid = it.identity.pid;
            pid != 1 && pid != std::process::id() && !is_among(BYSTANDERS, it)
        };
        let above = table.lineage(process.pid).skip(1).take_while(learns_of_exit);
        let above = above.filter(|it| !is_among(LAUNCHERS, it) && !is_among(&[program], it));
        let ancestor =
            |it: &ProcessEntry| Ancestor { process: it.identity, is_shell: is_among(SHELLS, it) };
        Self(above.take(MAX_ANCESTORS).map(ancestor).collect())
    }

    /// Whether one of them may start `target` again. The nearest that outlives the target decides. A shell does so
    /// only if it has gone on to another command, such as the `sleep` of a loop, which shows once the target is gone.
    pub(super) async fn may_restart(&self, target: Identity) -> bool {
        match self.0.iter().find(|it| processes::exists(it.process)) {
            Some(shell) if shell.is_shell && !processes::exists(target) => {
                has_gone_on(shell.process, target).await
            }
            survivor => survivor.is_some(),
        }
    }
}

/// `tmux: server`, `sshd-session`, `CRON` and `cmd.exe` are known by their first word.
fn stem(name: &str) -> String {
    name.split([':', '-', '.']).next().unwrap_or_default().to_ascii_lowercase()
}

async fn has_gone_on(shell: Identity, dead: Identity) -> bool {
    let Ok(Ok(table)) = blocking(QUERY_LIMIT, ProcessTable::take).await else { return true };
    let mut children = table.children(shell.pid).map(|child| child.identity);
    children.any(|it| it != dead && !it.is_older_than(dead) && !processes::is_own_ancestor(it.pid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_that_could_start_it_again_are_kept() {
        for (family, expected) in [
            ("hermes < circusd < systemd", "circusd"),
            ("hermes < uv < sh < supervise < svscan", "sh supervise svscan"),
            ("hermes < bash < tmux: server < launcher", "bash"),
            ("hermes < sh < CRON < cron", "sh"),
            ("hermes < tcsh < sshd-session", "tcsh"),
            ("hermes < hermes < prober < bash", ""),
            ("python.exe < hermes.exe < cmd.exe < nssm.exe", "cmd.exe nssm.exe"),
        ] {
            let entry = |(pid, name): (u32, &str)| ProcessEntry {
                identity: Identity { pid, start_time: 1 },
                parent: Some(pid + 1),
                name: name.into(),
                argv: Vec::new(),
                age: Default::default(),
                is_ours: true,
            };
            let table = ProcessTable((1 << 30..).zip(family.split(" < ")).map(entry).collect());
            let Ancestors(found) = Ancestors::in_table(&table, table.0[0].identity, "hermes");
            let names = found.iter().map(|it| &*table.get(it.process.pid).unwrap().name);
            let names: Vec<_> = names.collect();
            assert_eq!(names.join(" "), expected, "{family}");
            let is_shell = |name: &str| name.ends_with("sh") || name == "cmd.exe";
            assert!(found.iter().zip(names).all(|(it, name)| it.is_shell == is_shell(name)));
        }
    }
}
