//! A systemd unit, the system's or a user's.

use anyhow::{Result, ensure};

use super::{QUERY_LIMIT, Standing, Subject};
use crate::act::Levers;
use crate::system::account::own_uid;
use crate::system::command::Launch;

pub(super) async fn ask(
    unit: &str,
    per_user: bool,
    subject: &Subject<'_>,
) -> Result<(Standing, Levers)> {
    let systemctl = |words: &[&str]| -> Result<Launch> {
        let scope = if per_user { "--user" } else { "--no-ask-password" };
        let mut launch = Launch::of("systemctl", &[&[scope], words, &[unit]].concat())?;
        if per_user {
            launch.account = subject.account.cloned();
            // The user's manager is found through this variable, which cron does not set.
            let inherited =
                std::env::var_os("XDG_RUNTIME_DIR").filter(|_| subject.account.is_none());
            let usual = format!(
                "/run/user/{}",
                subject.account.map_or_else(own_uid, |account| account.uid)
            );
            launch.env.insert("XDG_RUNTIME_DIR".into(), inherited.unwrap_or(usual.into()));
        }
        Ok(launch)
    };
    let query =
        systemctl(&["show", "--property=LoadState,ActiveState,Result,Restart,ExecMainPID,Job"])?;
    let standing = standing(
        &query.output(QUERY_LIMIT).await?.success()?,
        subject.pid,
        subject.exited_cleanly,
    )?;
    Ok((
        standing,
        Levers {
            restart: Some(systemctl(&["restart"])?),
            start: Some(systemctl(&["start"])?),
            ..Levers::default()
        },
    ))
}

fn standing(shown: &str, pid: Option<u32>, exited_cleanly: bool) -> Result<Standing> {
    let property = |name: &str| {
        shown.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))
    };
    ensure!(property("LoadState") != Some("not-found"), "there is no such unit");
    let state = property("ActiveState").unwrap_or_default();
    if !matches!(state, "inactive" | "failed") || property("Job").is_some_and(|job| !job.is_empty())
    {
        return Ok(Standing::Running);
    }
    // Hermes exits 1 on a bare SIGTERM, so a unit that was stopped may well be `failed`. One that restarts
    // always is at rest only if it was told to be.
    let rests_by_order = state == "inactive" || property("Restart") == Some("always");
    let ran_this_process =
        property("ExecMainPID").zip(pid).is_none_or(|(main, pid)| main.parse() == Ok(pid));
    let told = property("Result") != Some("start-limit-hit")
        && (exited_cleanly || (rests_by_order && ran_this_process));
    Ok(if told { Standing::ToldToStop } else { Standing::Idle })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_is_told_from_a_crash() {
        use Standing::{Idle, Running, ToldToStop};
        for (shown, exited_cleanly, expected) in [
            ("ActiveState=activating", false, Running),
            ("ActiveState=inactive\nJob=71", true, Running),
            ("ActiveState=inactive\nExecMainPID=7\nJob=", false, ToldToStop),
            ("ActiveState=inactive\nExecMainPID=0", true, ToldToStop),
            ("ActiveState=inactive\nExecMainPID=0", false, Idle),
            (
                "ActiveState=failed\nRestart=always\nResult=timeout\nExecMainPID=7",
                false,
                ToldToStop,
            ),
            ("ActiveState=failed\nRestart=no\nResult=signal\nExecMainPID=7", false, Idle),
            (
                "ActiveState=failed\nRestart=always\nResult=start-limit-hit\nExecMainPID=7",
                false,
                Idle,
            ),
        ] {
            assert_eq!(standing(shown, Some(7), exited_cleanly).unwrap(), expected, "{shown}");
        }
        assert!(standing("LoadState=not-found\nActiveState=inactive", None, false).is_err());
    }
}
