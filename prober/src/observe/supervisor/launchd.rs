//! A launchd agent.

use anyhow::Result;

use super::{QUERY_LIMIT, Standing, Subject};
use crate::act::Levers;
use crate::system::account::own_uid;
use crate::system::command::Launch;

/// `launchctl`'s exit codes for no such service, and for no such domain, as when nobody is logged in.
const NOT_LOADED: [Option<i32>; 3] = [Some(113), Some(112), Some(125)];

pub(super) async fn ask(label: &str, subject: &Subject<'_>) -> Result<(Standing, Levers)> {
    let launchctl = |words: &[&str]| {
        Launch::of("launchctl", words)
            .map(|launch| Launch { account: subject.account.cloned(), ..launch })
    };
    let uid = subject.account.map_or_else(own_uid, |account| account.uid);
    for domain in ["gui", "user"] {
        let service = format!("{domain}/{uid}/{label}");
        let printed = launchctl(&["print", &service])?.output(QUERY_LIMIT).await?;
        if !NOT_LOADED.contains(&printed.code) {
            printed.success()?;
            let (restart, start) =
                (launchctl(&["kickstart", "-k", &service])?, launchctl(&["kickstart", &service])?);
            return Ok((
                Standing::Running,
                Levers { restart: Some(restart), start: Some(start), ..Levers::default() },
            ));
        }
    }
    // An agent that is kept alive is stopped by unloading it.
    let user = subject
        .account
        .map_or_else(crate::system::account::own_home, |account| account.home.clone());
    let plist = user.join(format!("Library/LaunchAgents/{label}.plist"));
    let start = launchctl(&["bootstrap", &format!("gui/{uid}"), &plist.to_string_lossy()])?;
    Ok((Standing::ToldToStop, Levers { start: Some(start), ..Levers::default() }))
}
