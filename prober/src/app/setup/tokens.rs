//! The bot tokens that `prober init` finds in the agents' own files, and offers as channels.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use readiness_probes::files;
use toml::Value;

use crate::config::{Config, ConfigFile};
use crate::sys::console::print;

/// A kind of channel, and its setting that says where pages go.
const BOTS: [(&str, &str); 3] =
    [("discord", "channel_id"), ("telegram", "chat_id"), ("slack", "channel_id")];

/// What `prober init` is asked for, of channels.
#[derive(Debug, clap::Args)]
#[group(id = "channel_options")]
pub(super) struct ChannelOptions {
    /// Page with the agent's own discord, telegram or slack bot, in its home channel or in ID
    #[arg(long, value_name = "KIND[=ID]")]
    channel: Vec<String>,
    /// The base address of the service that is added, if it is not the usual one
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

struct Offer {
    kind: &'static str,
    id_setting: &'static str,
    file: PathBuf,
    key: String,
    /// Where the agent sends what nobody asked for.
    home_channel: Option<String>,
}

/// Adds the channels that `--channel` names to the config. If there is neither that flag nor a channel, it
/// asks on a terminal, and elsewhere names the flag. Returns whether any was chosen.
pub(super) fn offer(file: &ConfigFile, config: &Config, options: &ChannelOptions) -> Result<bool> {
    let offers = find(config);
    let mut taken = Vec::new();
    for wanted in &options.channel {
        let (kind, id) =
            wanted.split_once('=').map_or((&**wanted, None), |(kind, id)| (kind, Some(id)));
        let Some(offer) = offers.iter().find(|offer| offer.kind.eq_ignore_ascii_case(kind)) else {
            bail!(
                "--channel: no token for that was found in the agents' .env files; add a [[channel]] by hand"
            )
        };
        let id = id.map(String::from).or_else(|| offer.home_channel.clone());
        taken.push((
            offer,
            id.with_context(|| format!("say where pages go: --channel {}=ID", offer.kind))?,
        ));
    }
    for offer in offers.iter().filter(|_| options.channel.is_empty() && config.channels.is_empty())
    {
        print(format_args!("\nFound a {} bot's token in {}", offer.kind, offer.file.display()));
        if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
            taken.extend(ask(offer).map(|id| (offer, id)));
        } else {
            let id = if offer.home_channel.is_some() { "" } else { "=ID" };
            print(format_args!("To page with it: prober init --channel {}{id}", offer.kind));
        }
    }
    let mut names: Vec<_> = config.channels.iter().map(|channel| channel.name.as_str()).collect();
    let has_chosen = !taken.is_empty();
    for (offer, id) in taken {
        if names.contains(&offer.kind) {
            print(format_args!(
                "There is a channel {} already, which is left as it is.",
                offer.kind
            ));
            continue;
        }
        append(file, &table(offer, &id, options.api_url.as_deref()))?;
        names.push(offer.kind);
        print(format_args!("Added the channel {} to {}", offer.kind, file.path.display()));
    }
    Ok(has_chosen)
}

/// The first token of each kind.
fn find(config: &Config) -> Vec<Offer> {
    let all: Vec<_> = config.agent_variables().collect();
    let each = BOTS.into_iter().filter_map(|(kind, id_setting)| {
        let [key, home] =
            ["BOT_TOKEN", "HOME_CHANNEL"].map(|it| format!("{}_{it}", kind.to_uppercase()));
        all.iter().find_map(|(file, variables)| {
            let value =
                |name| variables.get(name).filter(|value| !value.trim().is_empty()).cloned();
            let (file, key, home_channel) = (file.clone(), key.clone(), value(&home));
            variables.get(&key).filter(|token| !token.trim().is_empty())?;
            Some(Offer { kind, id_setting, file, key, home_channel })
        })
    });
    each.collect()
}

fn ask(offer: &Offer) -> Option<String> {
    let answer = |question: String| {
        print(question);
        std::io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
    };
    match &offer.home_channel {
        Some(id) => answer(format!("Send pages with it to {}? [y/N]", id.escape_debug()))?
            .starts_with(['y', 'Y'])
            .then(|| id.clone()),
        None => {
            answer(format!("To send pages with it, type the {}; else Enter.", offer.id_setting))
                .filter(|id| !id.is_empty())
        }
    }
}

fn table(
    Offer { kind, id_setting, file, key, .. }: &Offer,
    id: &str,
    api_url: Option<&str>,
) -> String {
    let (file, id) = (Value::from(&*file.to_string_lossy()), Value::from(id));
    let api_url =
        api_url.map(|url| format!("api_url = {}\n", Value::from(url))).unwrap_or_default();
    let caveat = if *kind == "telegram" { ", which need a second bot's token" } else { "" };
    format!(
        "\n[[channel]]\nkind = \"{kind}\"\ntoken = {{ env_file = {file}, key = \"{key}\" }}\n\
         {id_setting} = {id}\n{api_url}# For commands from chat{caveat}:\n# allow_users = [\"YOUR_USER_ID\"]\n"
    )
}

/// Adds to the file's end, which keeps its comments, its mode and any link to it.
fn append(file: &ConfigFile, table: &str) -> Result<()> {
    let path = file.path.display();
    // This refuses a file in another encoding than UTF-8, which the addition would spoil.
    let text =
        std::fs::read_to_string(&file.path).with_context(|| format!("cannot read {path}"))?;
    let whole = format!("{}{table}", files::text(text.as_bytes()));
    file.parse(&whole).context("the channel was not added")?;
    let opened = std::fs::File::options().append(true).open(&file.path);
    opened
        .and_then(|mut it| it.write_all(table.as_bytes()))
        .with_context(|| format!("cannot write {path}"))
}
