//! The end of `prober init`: it shows that what it has set up works.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::{Verdict, format_duration};
use readiness_probes::token;

use super::channel_choice::Chosen;
use super::{ADD_A_SWITCH, NO_SWITCH, Paths, ask, doctor};
use crate::app::notify_test;
use crate::control::{Activity, keeping_summary};
use crate::engine::{Context, LockWait, dry_run, for_each_target, run_target};
use crate::gateway::base_url;
use crate::sys::console::print;
use crate::target::Risk;

/// A daemon that was just installed is making its own first run.
const FIRST_RUN_WAIT: LockWait = LockWait::UpTo(Duration::from_secs(30));

/// What `prober init` has done.
pub(crate) struct Done {
    pub(super) is_installed: bool,
    pub(super) channel: Option<Chosen>,
}

impl Done {
    /// `selection` has the flags that choose the targets.
    pub(crate) async fn prove(
        self,
        context: &Arc<Context>,
        paths: &Paths,
        selection: Vec<OsString>,
    ) -> Result<Verdict> {
        context.config.keep_paging_secrets();
        let mut verdict = Verdict::Well;
        if self.is_installed {
            print("\nMaking a first check, and then running `prober doctor`:");
            first_run(context).await;
            verdict = doctor::as_cron_would(paths, true, selection).await?;
        } else {
            name_risks(context).await;
        }
        if context.config.channels.is_empty() {
            let path = paths.config.display();
            print(format_args!("\nNo page could reach anyone: add a [[channel]] to {path}."));
        } else if self.is_installed || self.channel.is_some() {
            verdict = verdict.max(test_page(context, self.channel).await?);
        }
        match self.is_installed {
            true => print_link(context)?,
            false => print("\nThen run `prober doctor`."),
        }
        Ok(verdict)
    }
}

/// It starts the sidecars. The first snapshot may take long, and is left to the schedule.
async fn first_run(context: &Arc<Context>) {
    let each = for_each_target(context, |context, target| async move {
        run_target(&context, &target, FIRST_RUN_WAIT).await
    });
    let activity = Activity::Check(Timestamp::now());
    keeping_summary(context, activity, context.pager.delivering(each)).await;
}

async fn name_risks(context: &Context) {
    if context.config.ping.is_none() {
        print(format_args!("\nThere is no dead man's switch, so {NO_SWITCH}. {ADD_A_SWITCH}"));
    }
    for target in context.config.targets.iter().filter(|it| it.home().is_some()) {
        for Risk { found, mend } in dry_run(context, target).await.probe.risks {
            print(format_args!("\n{}: {found}. {mend}", target.name));
        }
    }
}

async fn test_page(context: &Context, new: Option<Chosen>) -> Result<Verdict> {
    print("\nA test page:");
    let sent = notify_test::run(context, false).await?;
    let Some(Chosen { next_step }) = new else { return Ok(sent) };
    next_step.iter().for_each(print);
    if sent == Verdict::Well
        && ask::has_terminal()
        && ask::yes_or_no("Has it reached you?") == Some(false)
    {
        print(
            "Check the [[channel]] in the config, and that the app may notify you. Then run `prober notify-test`.",
        );
        return Ok(Verdict::Degraded);
    }
    Ok(sent)
}

/// Any one sidecar that shares the state folder shows every target.
fn print_link(context: &Context) -> Result<()> {
    let state_dir = context.store.dir();
    let mut ours =
        context.config.targets.iter().filter(|it| it.kind.sidecar_argv(state_dir).is_some());
    let Some(url) = ours.find_map(|it| it.kind.url()).map(base_url) else { return Ok(()) };
    let port = url.port().unwrap_or_default();
    let Some(secret) =
        token::signing_secret(state_dir)?.filter(|_| std::io::stdout().is_terminal())
    else {
        let other = (state_dir != readiness_probes::default_state_dir())
            .then(|| format!(" --state-dir {}", state_dir.display()));
        print(format_args!(
            "\nFor a link to the status page: readiness-server link --listen {port}{}",
            other.unwrap_or_default()
        ));
        return Ok(());
    };
    print(format_args!(
        "\nThis link opens the status page signed in. It works once, within {}:\n{}",
        format_duration(token::LINK_LIFE),
        token::sign_in_link(&secret, url.as_str())?
    ));
    if std::env::var_os("SSH_CONNECTION").is_some() {
        let host = url.host_str().unwrap_or_default();
        print(format_args!(
            "To open it on your own computer, add -L {port}:{host}:{port} to your ssh command."
        ));
    }
    Ok(())
}
