//! The crontab lines.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Paths;
use crate::sys::command::{Launch, find_program, finish};

const TAG: &str = "# prober init";
const DAEMON: &str = "daemon --unless-running";
const CRONTAB_LIMIT: Duration = Duration::from_secs(20);

/// What cron starts every minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    Check,
    Daemon,
}

/// The prober starts whatever is down, the sidecars too, so it alone is scheduled.
fn lines(paths: &Paths, job: Job) -> String {
    let mut command: Vec<_> =
        paths.prober_argv("--quiet").iter().map(|word| quoted(word)).collect();
    if job == Job::Daemon {
        // Cron would keep the output until the daemon exits.
        command.push(format!("{DAEMON} >/dev/null"));
    }
    ["@reboot  ", "* * * * *"].map(|when| format!("{when} {} {TAG}\n", command.join(" "))).concat()
}

/// One word for the shell, by way of cron, to which a bare `%` is a line break.
fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''").replace('%', r"'\%'"))
}

pub(super) fn instructions(paths: &Paths, job: Job) -> String {
    let flag = match job {
        Job::Daemon => " --cron-daemon",
        Job::Check => " --cron",
    };
    format!(
        "Add these lines with `crontab -e`, or run `prober init{flag} --install`:\n\n{}",
        lines(paths, job).trim_end()
    )
}

pub(super) async fn install(paths: &Paths, job: Job) -> Result<String> {
    find_program("crontab", None).context(
        "`crontab` was not found. Install cron, or run `loginctl enable-linger` so that systemd can run the prober",
    )?;
    let (kept, _) = without_ours(&read().await?, paths);
    write(&(kept + &lines(paths, job))).await?;
    if job == Job::Daemon {
        return Ok(
            "Cron now starts the daemon within a minute, and again whenever it is not running."
                .into(),
        );
    }
    paths.post().vacate().await.context("cannot end the daemon that cron had started")?;
    Ok("Your crontab now runs the prober every minute, and after a reboot.".into())
}

/// What the crontab runs for this config.
pub(super) async fn installed(paths: &Paths) -> Option<Job> {
    let (_, ours) = without_ours(&read().await.ok()?, paths);
    Some(if ours.first()?.contains(DAEMON) { Job::Daemon } else { Job::Check })
}

/// The prober that the crontab runs for this config.
pub(super) async fn program(paths: &Paths) -> Option<String> {
    let (_, ours) = without_ours(&read().await.ok()?, paths);
    shlex::Shlex::new(ours.last()?).take_while(|word| word != "--config").last()
}

pub(super) async fn uninstall(paths: &Paths) -> Result<Vec<String>> {
    if find_program("crontab", None).is_none() {
        return Ok(Vec::new());
    }
    let (kept, ours) = without_ours(&read().await?, paths);
    if !ours.is_empty() {
        write(&kept).await?;
    }
    let daemon = paths.post().vacate().await.context("cannot end the daemon that cron started")?;
    let daemon = daemon.map(|pid| format!("the daemon that cron started (process {pid})"));
    Ok(ours.iter().map(|line| format!("the crontab line {line}")).chain(daemon).collect())
}

/// The rest of the crontab, and the lines for this config. One that is commented out is the operator's.
fn without_ours(crontab: &str, paths: &Paths) -> (String, Vec<String>) {
    let config = format!(" --config {} ", quoted(&paths.config.display().to_string()));
    let (ours, kept): (Vec<_>, Vec<_>) = crontab.split_terminator('\n').partition(|line| {
        line.ends_with(TAG) && line.contains(&config) && !line.trim_start().starts_with('#')
    });
    let kept = kept.iter().map(|line| format!("{line}\n")).collect();
    (kept, ours.into_iter().map(String::from).collect())
}

async fn read() -> Result<String> {
    let listed = Launch::of("crontab", &["-l"])?.output(CRONTAB_LIMIT).await?;
    // Any other failure might hide a crontab, which would then be lost.
    let has_none = listed.code != Some(0)
        && ["no crontab", "No such file"].iter().any(|words| listed.stderr.contains(words));
    if has_none { Ok(String::new()) } else { listed.success().context("cannot read your crontab") }
}

async fn write(crontab: &str) -> Result<()> {
    ensure!(
        !crontab.contains(char::REPLACEMENT_CHARACTER),
        "your crontab is not UTF-8, and writing it back would damage it. Use `crontab -e`"
    );
    let command = Launch::of("crontab", &["-"])?.command()?;
    let written = finish(command, Some(crontab.as_bytes()), CRONTAB_LIMIT).await?;
    written.success().map(drop).context("cannot write your crontab")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_word() {
        assert_eq!(super::quoted("/usr/bin/prober"), "/usr/bin/prober");
        assert_eq!(super::quoted("/a b/it's 5%$x"), r"'/a b/it'\''s 5'\%'$x'");
    }
}
