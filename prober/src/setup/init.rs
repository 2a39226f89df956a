//! `prober init`: writes a first config, and prints or installs the schedule.

use std::path::Path;

use anyhow::{Context, Result, bail};
use toml::Value;

use super::discover::{self, Found};
use super::{Places, cron, sessions, systemd};
use crate::config::{Config, ConfigFile};
use crate::store::{create_file, make_private_dir};
use crate::system::console::print;

const HEADING: &str = "\
# The prober's settings. After a change, run `prober doctor`.
version = 1

# [thresholds]
# max_restarts_per_hour = 3
# restart_cooldown_seconds = 600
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
pub(crate) struct Wishes {
    /// Use systemd units and the daemon, not cron
    #[arg(long)]
    systemd: bool,
    /// Install the crontab lines or the units, instead of printing them
    #[arg(long)]
    install: bool,
    #[command(flatten)]
    channels: super::tokens::Wishes,
}

pub(crate) async fn run(
    places: &Places,
    file: &ConfigFile,
    home: Option<&Path>,
    wishes: &Wishes,
) -> Result<()> {
    let path = file.path.display();
    if file.path.symlink_metadata().is_ok() {
        print(format_args!("{path} is there already, and is left as it is."));
    } else {
        let text = compose(places, home, wishes).await?;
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
    super::tokens::offer(file, &config, &wishes.channels)?;
    let config = file.load(true)?;
    schedule(places, &config, wishes).await?;
    if config.channels.is_empty() {
        print(format_args!("\nNo page could reach anyone: add a [[channel]] to {path}."));
    }
    print("\nThen run `prober doctor`.");
    Ok(())
}

async fn compose(places: &Places, home: Option<&Path>, wishes: &Wishes) -> Result<String> {
    let (gateways, left_out) = discover::gateways(home, &places.state_dir).await?;
    left_out.iter().for_each(|line| print(format_args!("Left out {line}")));
    let mut targets: String =
        gateways.iter().map(|found| gateway_table(places, found, wishes)).collect();
    if home.is_none() {
        targets += &sessions::tables(gateways.iter().map(|it| it.name.clone()).collect()).await;
    }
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

fn gateway_table(places: &Places, found: &Found, wishes: &Wishes) -> String {
    let Found { name, home, listen } = found;
    let text = |text: &str| Value::from(text).to_string();
    let mut table = format!(
        "\n[[target]]\nname = {}\nkind = \"hermes\"\nhome = {}\n",
        text(name),
        text(&home.path().to_string_lossy())
    );
    let sidecar = listen.and_then(|listen| Some((listen, places.sidecar_argv(home, listen)?)));
    let watched_by = match (&sidecar, listen) {
        (Some((listen, _)), _) => format!("with a sidecar on {listen}"),
        (None, Some(_)) => "with no sidecar, since readiness-server is not installed".into(),
        (None, None) => "as its owner, with no sidecar".into(),
    };
    print(format_args!("Watching {} as {name}, {watched_by}", home.path().display()));
    if let Some((listen, argv)) = sidecar {
        table += &format!("url = \"http://{listen}\"\n");
        if !wishes.systemd {
            table += &format!(
                "# Run when nothing listens at the url.\nsidecar_command = {}\n",
                Value::from(argv)
            );
        }
    }
    // Root's PATH is of no use to another user's gateway.
    if let Some(path) = std::env::var("PATH").ok().filter(|_| listen.is_some()) {
        table += &format!(
            "# For a gateway that the prober starts: cron's own PATH is almost empty.\nenv = {{ PATH = {} }}\n",
            text(&path)
        );
    }
    table
}

async fn schedule(places: &Places, config: &Config, wishes: &Wishes) -> Result<()> {
    let (units, folder) = (systemd::units(places, config), systemd::folder());
    match (wishes.systemd, wishes.install) {
        (false, false) => print(format_args!(
            "\nAdd these lines with `crontab -e`, or run `prober init --install`:\n\n{}",
            cron::lines(places).trim_end()
        )),
        (false, true) => {
            cron::install(places).await?;
            print("\nYour crontab now runs the prober every minute, and after a reboot.");
        }
        (true, false) => {
            print(format_args!(
                "\nSave these units in {}, or run `prober init --systemd --install`:",
                folder.display()
            ));
            units.iter().for_each(|unit| {
                print(format_args!("\n# ==> {}\n{}", unit.name, unit.text.trim_end()))
            });
        }
        (true, true) => {
            systemd::install(&units).await?;
            print(format_args!(
                "\n{} units are in {}, enabled and started.",
                units.len(),
                folder.display()
            ));
        }
    }
    if wishes.systemd && systemd::is_per_user() {
        print("\nFor them to run while you are logged out: loginctl enable-linger");
    }
    Ok(())
}
