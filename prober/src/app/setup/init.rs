//! `prober init`: writes a first config, and prints or installs the schedule.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use prober_policy::Verdict;

use super::scheduler::{Scheduler, SchedulerFlags};
use super::tokens::ChannelOptions;
use super::{ADD_A_SWITCH, NO_SWITCH, Paths, uninstall, worst_case};
use crate::app::{lookout, notify_test};
use crate::config::ConfigFile;
use crate::engine::{Context, dry_run};
use crate::kinds::{Discovery, KINDS, Reader};
use crate::settings::OWN_NAME;
use crate::store::Store;
use crate::sys::console::print;
use crate::sys::fs::{create_file, make_private_dir};
use crate::target::Risk;

const HEADING: &str = "\
# The prober's settings. After a change, run `prober doctor`.
version = 1

# [thresholds]
# max_restarts_per_hour = 3
# hung_after_seconds = 120
";

const CHANNEL_EXAMPLE: &str = "
# Where pages go. There can be any number of channels.
# [[channel]]
# kind = \"discord\"
# webhook_url = { file = \"~/.config/readiness/discord-url\" }
";

/// What `prober init` is asked for.
#[derive(Debug, clap::Args)]
pub(crate) struct InitOptions {
    #[command(flatten)]
    scheduler: SchedulerFlags,
    /// Install the schedule, instead of printing it
    #[arg(long)]
    install: bool,
    /// Remove what --install installed for this config, and keep the config and the state
    #[arg(long, conflicts_with_all = ["install", "channel_options", "home", "target", "url"])]
    uninstall: bool,
    #[command(flatten)]
    channels: ChannelOptions,
}

/// Returns whether it has set up a schedule or was given a channel, so that a test page is due. An uninstall
/// returns `None`.
pub(crate) async fn run(
    paths: &Paths,
    file: &ConfigFile,
    home: Option<&Path>,
    options: &InitOptions,
) -> Result<Option<bool>> {
    if options.uninstall {
        return uninstall::run(paths, file, options.scheduler.candidates()).await.map(|()| None);
    }
    let path = file.path.display();
    if file.path.symlink_metadata().is_ok() {
        print(format_args!("{path} is there already, and is left as it is."));
    } else {
        let text = compose(paths, home, options).await?;
        file.parse(&text).context("the config that was composed does not load")?;
        let folder = file.path.parent().unwrap_or(Path::new("/"));
        make_private_dir(folder)
            .and_then(|()| create_file(&file.path, text.as_bytes()))
            .with_context(|| format!("cannot write {path}"))?;
        print(format_args!("Wrote {path}"));
    }
    let config = file.load(true)?;
    if let Some(error) = &config.broken {
        bail!("{error}");
    }
    let has_channel = super::tokens::offer(file, &config, &options.channels)?;
    let config = file.load(true)?;
    let scheduler = options.scheduler.chosen();
    let schedule = match options.install {
        true => scheduler.install(paths, &config).await?,
        false => scheduler.instructions(paths, &config)?,
    };
    let store = Store::new(paths.state_dir.clone());
    if options.install && !matches!(scheduler, Scheduler::Cron(_)) {
        lookout::dismiss(&store).await?;
    }
    print(format_args!("\n{schedule}"));
    print(format_args!("\n{}", worst_case::describe(&config, scheduler).await));
    if config.channels.is_empty() {
        print(format_args!("\nNo page could reach anyone: add a [[channel]] to {path}."));
    }
    if config.ping.is_none() {
        print(format_args!("\nThere is no dead man's switch, so {NO_SWITCH}. {ADD_A_SWITCH}"));
    }
    Ok(Some(has_channel || options.install))
}

/// The end of it, once the config is there.
pub(crate) async fn finish(context: &Context, tests_channels: bool) -> Result<Verdict> {
    context.config.keep_paging_secrets();
    for target in context.config.targets.iter().filter(|it| it.home().is_some()) {
        for Risk { found, mend } in dry_run(context, target).await.probe.risks {
            print(format_args!("\n{}: {found}. {mend}", target.name));
        }
    }
    print("\nThen run `prober doctor`.");
    if context.config.channels.is_empty() || !tests_channels {
        return Ok(Verdict::Well);
    }
    print("\nA test page:");
    notify_test::run(context, false).await
}

async fn compose(paths: &Paths, home: Option<&Path>, options: &InitOptions) -> Result<String> {
    // Targets that the config makes by itself have these names.
    let implied = KINDS.iter().filter(|kind| matches!(kind.reader, Reader::Tables(..)));
    let mut found = Discovery {
        only_home: home,
        state_dir: &paths.state_dir,
        uses_systemd: options.scheduler.chosen() == Scheduler::Systemd,
        taken_names: implied.map(|kind| kind.name).chain([OWN_NAME]).map(String::from).collect(),
        taken_addresses: Vec::new(),
        tables: String::new(),
    };
    for discover in KINDS.iter().filter_map(|kind| kind.discover) {
        discover(&mut found).await?;
    }
    let targets = found.tables;
    if let Some(home) = home.filter(|home| targets.is_empty() && !home.is_dir()) {
        bail!("{} is not a folder", home.display());
    }
    if targets.is_empty() {
        bail!(
            "nothing to watch was found. Start the gateway once, or name its folder with --home DIR"
        );
    }
    Ok([HEADING, &targets, CHANNEL_EXAMPLE].concat())
}
