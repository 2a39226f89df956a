//! A Telegram bot's messages go to one reader. Reading with an agent's token would take the agent's.
//! Elsewhere every reader gets them all, so two channels that read one chat would obey each twice.

use std::time::Duration;

use readiness_probes::{dotenv, files};
use secrecy::ExposeSecret;

use crate::config::{Channel, Config};
use crate::page::Failure;

const MAX_FILE_BYTES: u64 = 1 << 20;
const DISK_LIMIT: Duration = Duration::from_secs(10);

/// Fails if something else reads with this channel's token, or an earlier channel reads its chat.
pub(crate) async fn refuse_shared_token(config: &Config, channel: &Channel) -> Result<(), Failure> {
    let source = |channel: &Channel| channel.inbox()?.source().ok();
    let mut earlier = config.channels.iter().take_while(|it| it.name != channel.name);
    if let Some(twin) = earlier.find(|it| source(it).is_some() && source(it) == source(channel)) {
        return Err(Failure::Refused(format!(
            "the channel {} reads the same chat: keep `allow_users` in one of them",
            twin.name
        )));
    }
    let Some(token) = exclusive_token(channel) else { return Ok(()) };
    let (config, name) = (config.clone(), channel.name.clone());
    let search = tokio::task::spawn_blocking(move || rival(&config, &name, &token));
    match tokio::time::timeout(DISK_LIMIT, search).await {
        Ok(Ok(None)) => Ok(()),
        Ok(Ok(Some(rival))) => Err(Failure::Refused(format!(
            "its token is also {rival}, and reading with it would take that bot's messages: \
             make a second bot with @BotFather for the prober, or remove `allow_users`"
        ))),
        _ => Err(Failure::Passing("the disk does not answer".into())),
    }
}

fn exclusive_token(channel: &Channel) -> Option<String> {
    Some(channel.inbox()?.exclusive_token()?.resolve().ok()?.expose_secret().into())
}

fn rival(config: &Config, own_name: &str, token: &str) -> Option<String> {
    let text = |path: &std::path::Path| files::read_text(path, MAX_FILE_BYTES).unwrap_or_default();
    // The prober's own token may be kept there too, under a name that the agent does not read.
    let in_env_file = config.agent_env_files().into_iter().find(|path| {
        dotenv::parse(&text(path)).get("TELEGRAM_BOT_TOKEN").is_some_and(|it| it.trim() == token)
    });
    let in_settings = || {
        let homes = config.targets.iter().filter_map(|target| target.home());
        homes
            .flat_map(|home| [home.join("config.yaml"), home.join("gateway.json")])
            .find(|path| text(path).contains(token))
    };
    if let Some(path) = in_env_file.or_else(in_settings) {
        return Some(format!("the agent's, in {}", path.display()));
    }
    if let Some(target) =
        config.targets.iter().find(|it| it.commands.env.values().any(|it| it == token))
    {
        return Some(format!("in the `env` of {}", target.name));
    }
    let mut earlier = config.channels.iter().take_while(|channel| channel.name != own_name);
    let twin = earlier.find(|channel| exclusive_token(channel).as_deref() == Some(token));
    twin.map(|channel| format!("the channel {}'s", channel.name))
}
