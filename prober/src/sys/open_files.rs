//! Which processes have a file open. Only root sees other users' processes, and Windows shows none.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use readiness_probes::process::HAS_PROCFS;

/// The other processes that have one of these files open, by its real path.
pub(crate) fn holders_of(files: &[PathBuf]) -> Vec<u32> {
    let mut pids = if HAS_PROCFS { by_procfs(files) } else { by_lsof(files) };
    pids.retain(|it| *it != std::process::id());
    pids
}

fn by_procfs(files: &[PathBuf]) -> Vec<u32> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let holder = |process: std::fs::DirEntry| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let mut open = entries(&process.path().join("fd")).flat_map(|it| it.path().read_link());
        open.any(|it| files.contains(&it)).then_some(pid)
    };
    entries(Path::new("/proc")).filter_map(holder).collect()
}

/// macOS comes with lsof. It lists every open file, since it could not look up one that has been deleted.
fn by_lsof(files: &[PathBuf]) -> Vec<u32> {
    let mut lsof = Command::new("lsof");
    lsof.args(["-nPw", "-Fpn", "-d", "^cwd,^rtd,^txt,^mem"]).stdin(Stdio::null());
    // In another locale it would write the letters of a name as escapes.
    let listed = lsof.env("PATH", "/usr/sbin:/usr/bin").env("LC_ALL", LOCALE).output();
    let (listed, mut pid) = (listed.map(|it| it.stdout).unwrap_or_default(), None);
    let holder = |line: &str| match line.split_at_checked(1)? {
        ("p", number) => {
            pid = number.parse().ok();
            None
        }
        ("n", name) => pid.filter(|_| files.iter().any(|it| it == Path::new(name))),
        _ => None,
    };
    String::from_utf8_lossy(&listed).lines().filter_map(holder).collect()
}

const LOCALE: &str = if cfg!(target_os = "linux") { "C.UTF-8" } else { "en_US.UTF-8" };
