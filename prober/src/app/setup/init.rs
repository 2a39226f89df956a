//! `prober init`: writes a first config, and prints or installs the schedule.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};

use super::channel_choice::{self, ChannelOptions};
use super::proof::Done;
use super::scheduler::{Scheduler, SchedulerFlags};
use super::{Paths, uninstall, worst_case};
use crate::app::lookout;
use crate::config::ConfigFile;
use crate::kinds::{Discovery, KINDS, Reader};
use crate::settings::OWN_NAME;
use crate::store::Store;
use crate::sys::account::own_home;
use crate::sys::console::print;
use crate::sys::fs::{create_file, make_private_dir};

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
    /// Install the schedule, instead of printing it, and test the whole setup
    #[arg(long)]
    install: bool,
    /// Remove what --install installed for this config, and keep the config and the state
    #[arg(long, conflicts_with_all = ["install", "channel_options", "home", "target", "url"])]
    uninstall: bool,
    #[command(flatten)]
    channels: ChannelOptions,
}

/// An uninstall returns `None`.
pub(crate) async fn run(
    paths: &Paths,
    file: &ConfigFile,
    home: Option<&Path>,
    options: &InitOptions,
) -> Result<Option<Done>> {
    if options.uninstall {
        return uninstall::run(paths, file, options.scheduler.candidates()).await.map(|()| None);
    }
    refuse_if_cached(&paths.prober)?;
    let scheduler = options.scheduler.chosen(paths).await;
    let path = file.path.display();
    if file.path.symlink_metadata().is_ok() {
        print(format_args!("{path} is there already, and is left as it is."));
    } else {
        let text = compose(paths, home, scheduler).await?;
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
    let channel = channel_choice::offer(file, &config, &options.channels)?;
    let config = file.load(true)?;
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
    Ok(Some(Done { is_installed: options.install, channel }))
}

/// `uvx` and `pipx run` keep a program in a cache, which may be emptied at any time.
fn refuse_if_cached(prober: &Path) -> Result<()> {
    ensure!(
        !prober.starts_with(own_home().join(".cache")),
        "{} is in a cache, and would not stay there. Install it with `uv tool install` or `pipx install`",
        prober.display()
    );
    Ok(())
}

async fn compose(paths: &Paths, home: Option<&Path>, scheduler: Scheduler) -> Result<String> {
    // Targets that the config makes by itself have these names.
    let implied = KINDS.iter().filter(|kind| matches!(kind.reader, Reader::Tables(..)));
    let mut found = Discovery {
        only_home: home,
        state_dir: &paths.state_dir,
        uses_systemd: scheduler == Scheduler::Systemd,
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
