//! Where pages go: what `prober init` offers, and the `[[channel]]` that it adds.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, anyhow, bail};
use readiness_probes::{files, token};
use reqwest::Url;
use toml::Value;

use super::ask;
use super::tokens::{self, Bot};
use crate::config::{Config, ConfigFile};
use crate::notify::services::{PUBLIC_NTFY, check_topic};
use crate::settings::parse_url;
use crate::sys::console::print;
use crate::sys::fs::create_file;

/// Few enough to type on a phone, and too many to guess.
const TOPIC_BYTES: usize = 10;

/// What `prober init` is asked for, of channels.
#[derive(Debug, clap::Args)]
#[group(id = "channel_options")]
pub(super) struct ChannelOptions {
    /// Page through ntfy, on a new topic or on ID. Or page with the agent's own discord, telegram or slack bot, in its home channel or in ID
    #[arg(long, value_name = "KIND[=ID]")]
    channel: Vec<String>,
    /// The base address of the service that is added, if it is not the usual one
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

/// With no topic or id, one is made or asked for.
enum Choice<'a> {
    Ntfy(Option<String>),
    Bot(&'a Bot, Option<String>),
    Webhook(Option<Url>),
    Nowhere,
}

/// A channel was chosen.
#[derive(Default)]
pub(super) struct Chosen {
    /// What the operator must do to see its pages.
    pub next_step: Option<String>,
}

/// Adds the channels that `--channel` names to the config. If there is neither that flag nor a channel, it
/// asks on a terminal, and elsewhere names the flag.
pub(super) fn offer(
    file: &ConfigFile,
    config: &Config,
    options: &ChannelOptions,
) -> Result<Option<Chosen>> {
    let bots = tokens::find(config);
    let mut choices: Vec<_> =
        options.channel.iter().map(|it| from_flag(it, &bots)).collect::<Result<_>>()?;
    if choices.is_empty() && config.channels.is_empty() {
        match ask::has_terminal() {
            true => choices.extend(ask_for_one(&bots, options.ntfy_server())),
            false => name_the_flags(&bots),
        }
    }
    let mut names: Vec<_> = config.channels.iter().map(|channel| channel.name.as_str()).collect();
    let mut chosen: Option<Chosen> = None;
    for choice in choices {
        let Some(kind) = choice.kind() else { continue };
        let chosen = chosen.get_or_insert_default();
        if names.contains(&kind) {
            print(format_args!("There is a channel {kind} already, which is left as it is."));
            continue;
        }
        chosen.next_step = add(file, kind, choice, options)?.or(chosen.next_step.take());
        names.push(kind);
        print(format_args!("Added the channel {kind} to {}", file.path.display()));
    }
    Ok(chosen)
}

impl ChannelOptions {
    fn ntfy_server(&self) -> &str {
        self.api_url.as_deref().unwrap_or(PUBLIC_NTFY).trim_end_matches('/')
    }
}

impl Choice<'_> {
    fn kind(&self) -> Option<&'static str> {
        Some(match self {
            Self::Ntfy(_) => "ntfy",
            Self::Bot(bot, Some(_)) => bot.kind,
            Self::Webhook(Some(url)) if url.path().starts_with("/api/webhooks/") => "discord",
            Self::Webhook(Some(url)) if url.host_str() == Some("hooks.slack.com") => "slack",
            Self::Webhook(Some(_)) => "webhook",
            _ => return None,
        })
    }
}

fn from_flag<'a>(wanted: &str, bots: &'a [Bot]) -> Result<Choice<'a>> {
    let (kind, id) =
        wanted.split_once('=').map_or((wanted, None), |(kind, id)| (kind, Some(id.to_owned())));
    if kind.eq_ignore_ascii_case("ntfy") {
        id.as_deref().map_or(Ok(()), check_topic).map_err(|rule| anyhow!("--channel: {rule}"))?;
        return Ok(Choice::Ntfy(id));
    }
    let Some(bot) = bots.iter().find(|bot| bot.kind.eq_ignore_ascii_case(kind)) else {
        bail!(
            "--channel: no token for that was found in the agents' .env files; use --channel ntfy, or add a [[channel]] by hand"
        )
    };
    match id.or_else(|| bot.home_channel.clone()) {
        Some(id) => Ok(Choice::Bot(bot, Some(id))),
        None => bail!("say where pages go: --channel {}=ID", bot.kind),
    }
}

fn name_the_flags(bots: &[Bot]) {
    print(
        "\nTo page your phone, with no account and no help from the agent: prober init --channel ntfy",
    );
    for Bot { kind, file, home_channel, .. } in bots {
        print(format_args!("Found a {kind} bot's token in {}", file.display()));
        let id = if home_channel.is_some() { "" } else { "=ID" };
        print(format_args!("To page with it: prober init --channel {kind}{id}"));
    }
}

/// Takes one answer, or two if the first leaves the address open.
fn ask_for_one<'a>(bots: &'a [Bot], ntfy_server: &str) -> Option<Choice<'a>> {
    let each = bots.iter().map(|Bot { kind, file, home_channel, .. }| {
        let to = home_channel.as_ref().map(|id| format!(", to {}", id.escape_debug()));
        format!("{kind:<9} the agent's own bot from {}{}", file.display(), to.unwrap_or_default())
    });
    let ntfy =
        format!("ntfy      your phone, through {ntfy_server}. It needs no account, and no agent");
    let rest = ["webhook   one of Discord's, Slack's or your own", "none      decide later"];
    print("\nWhere should pages go?");
    for (line, number) in std::iter::once(ntfy).chain(each).chain(rest.map(Into::into)).zip(1..) {
        print(format_args!("  {number}  {line}"));
    }
    let hint = || format!("Type a number from 1 to {}.", bots.len() + 3);
    Some(match ask::until("Choose one [1]:", |answer| from_menu(answer, bots).ok_or_else(hint))? {
        Choice::Bot(bot, None) => {
            let question = format!("The {} to send them to:", bot.id_setting);
            let read = |id: &str| match ask::as_yes_or_no(id) {
                Some(false) => Ok(None),
                None if !id.is_empty() => Ok(Some(id.to_owned())),
                _ => Err(format!("Type the {}, or `skip`.", bot.id_setting)),
            };
            Choice::Bot(bot, ask::until(&question, read)?)
        }
        Choice::Webhook(None) => {
            Choice::Webhook(ask::until("Paste its address:", |answer| {
                match (as_address(answer), ask::as_yes_or_no(answer)) {
                    (None, None | Some(true)) => {
                        Err("Paste all of it, from https://, or type `skip`.".into())
                    }
                    (url, _) => Ok(url),
                }
            })?)
        }
        whole => whole,
    })
}

fn as_address(answer: &str) -> Option<Url> {
    parse_url(answer.trim_matches(['"', '\'', '<', '>'])).ok()
}

/// An entry's number or name, a yes or a no, or at once a webhook's address.
fn from_menu<'a>(answer: &str, bots: &'a [Bot]) -> Option<Choice<'a>> {
    let word = ask::word(answer);
    let number = word.parse::<usize>().ok();
    let is = |entry: usize, name: &str| number == Some(entry) || word == name;
    let bot = bots.iter().zip(2..).find(|(bot, entry)| is(*entry, bot.kind));
    Some(match (bot, as_address(answer)) {
        (Some((bot, _)), _) => Choice::Bot(bot, bot.home_channel.clone()),
        (_, Some(url)) => Choice::Webhook(Some(url)),
        _ if is(bots.len() + 2, "webhook") || ["discord", "slack"].contains(&&*word) => {
            Choice::Webhook(None)
        }
        _ if is(bots.len() + 3, "none") => Choice::Nowhere,
        _ if answer.is_empty() || word == "ntfy" || ask::as_yes_or_no(answer)? => {
            Choice::Ntfy(None)
        }
        _ => Choice::Nowhere,
    })
}

/// Returns what the operator must do next.
fn add(
    file: &ConfigFile,
    kind: &str,
    choice: Choice<'_>,
    options: &ChannelOptions,
) -> Result<Option<String>> {
    let api_url = options.api_url.as_deref().map(|url| format!("api_url = {}\n", Value::from(url)));
    let head = format!("\n[[channel]]\nkind = \"{kind}\"\n");
    let with_api = format!("{head}{}", api_url.unwrap_or_default());
    match choice {
        Choice::Bot(bot, Some(id)) => append(file, &(with_api + &bot.settings(&id)))?,
        Choice::Webhook(Some(url)) => {
            let setting = if kind == "webhook" { "url" } else { "webhook_url" };
            append_with_secret(file, &head, setting, &format!("{kind}-url"), url.as_str())?;
        }
        Choice::Ntfy(topic) => {
            let made = || token::random_hex(TOPIC_BYTES).map(|it| format!("prober-{it}"));
            let topic = topic.map_or_else(made, Ok).context("cannot make a topic")?;
            let path = append_with_secret(file, &with_api, "topic", "ntfy-topic", &topic)?;
            // Anything else may be a log.
            let shown = match std::io::stdout().is_terminal() {
                true => format!("{}/{topic}", options.ntfy_server()),
                false => format!("the topic in {path}"),
            };
            return Ok(Some(format!(
                "In the ntfy app or a browser, subscribe to {shown}\nWhoever knows the topic can read your pages."
            )));
        }
        _ => {}
    }
    Ok(None)
}

/// The secret gets a private file of its own, since others may be able to read the config. Returns its path.
fn append_with_secret(
    file: &ConfigFile,
    head: &str,
    setting: &str,
    name: &str,
    secret: &str,
) -> Result<String> {
    let names = std::iter::once(name.to_owned()).chain((2..100).map(|it| format!("{name}-{it}")));
    let mut paths = names.map(|name| file.path.with_file_name(name));
    let path = paths.find(|it| it.symlink_metadata().is_err()).context("too many old secrets")?;
    let shown = path.display().to_string();
    create_file(&path, format!("{secret}\n").as_bytes())
        .with_context(|| format!("cannot write {shown}"))?;
    append(file, &format!("{head}{setting} = {{ file = {} }}\n", Value::from(&*shown)))
        .inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    Ok(shown)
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
