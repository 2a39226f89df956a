//! A Telegram bot's messages go to one reader. Reading with an agent's token would take the agent's.
//! Elsewhere every reader gets them all, so two channels that read one chat would obey each twice.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::join_all;
use readiness_probes::files;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use crate::config::Config;
use crate::engine::Context;
use crate::notify::Channel;
use crate::supervisor::Container;
use crate::sys::http::ServiceError;
use crate::sys::owner::blocking;
use crate::sys::process_table::variable_of;
use crate::target::Target;

const MAX_FILE_BYTES: u64 = 1 << 20;
const DISK_LIMIT: Duration = Duration::from_secs(10);
const SEARCH_LIFE: Duration = Duration::from_secs(20);
const AGENTS_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";

/// Fails if something else reads with this channel's token, or an earlier channel reads its chat.
/// `has_been_read` lets a channel go on while Docker cannot be asked, which is when commands are most wanted.
pub(crate) async fn refuse_shared_token(
    context: &Context,
    channel: &Channel,
    has_been_read: bool,
) -> Result<(), ServiceError> {
    let config = &context.config;
    let source = |channel: &Channel| channel.inbox()?.source().ok();
    let mut earlier = config.channels.iter().take_while(|it| it.name != channel.name);
    if let Some(duplicate) =
        earlier.find(|it| source(it).is_some() && source(it) == source(channel))
    {
        return Err(ServiceError::Refused(format!(
            "the channel {} reads the same chat: keep `allow_users` in one of them",
            duplicate.name
        )));
    }
    let Some(token) = exclusive_token(channel) else { return Ok(()) };
    let (config, name, sought) = (config.clone(), channel.name.clone(), token.clone());
    let in_files = blocking(DISK_LIMIT, move || other_user(&config, &name, &sought)).await;
    let other_user = match in_files.map_err(|cause| ServiceError::Transient(cause.to_string()))? {
        Some(found) => Some(found),
        None => match running_user(context, token).await {
            Err(_) if has_been_read => None,
            found => found.map_err(ServiceError::Transient)?,
        },
    };
    other_user.map_or(Ok(()), |other_user| {
        Err(ServiceError::Refused(format!(
            "its token is also {other_user}, and reading with it would take that bot's messages: \
             make a second bot with @BotFather for the prober, or remove `allow_users`"
        )))
    })
}

/// The agent that was started with this token, or why there is no telling.
type Search = Result<Option<String>, String>;

/// A search runs programs, and the daemon reads commands far more often than an agent is started.
async fn running_user(context: &Context, token: String) -> Search {
    static LATEST: Mutex<BTreeMap<String, (Instant, Search)>> = Mutex::const_new(BTreeMap::new());
    let mut latest = LATEST.lock().await;
    latest.retain(|_, (at, _)| at.elapsed() < SEARCH_LIFE);
    if let Some((_, found)) = latest.get(&token) {
        return found.clone();
    }
    let each = context.config.targets.iter().map(|it| started_with(context, it, &token));
    let mut all = join_all(each).await;
    all.sort_by_key(Result::is_err);
    let found = all.into_iter().find_map(Result::transpose).transpose();
    latest.insert(token, (Instant::now(), found.clone()));
    found
}

async fn started_with(context: &Context, target: &Target, token: &str) -> Search {
    let is_it = |value: &str| value.trim() == token;
    let has_it = match target.kind.container() {
        Some(name) => {
            let container = Container::inspect(name).await.map_err(|cause| {
                format!("Docker does not say whether the container {name} has its token: {cause:#}")
            })?;
            container.variable(AGENTS_VARIABLE).is_some_and(is_it)
        }
        None => {
            let pids = target.kind.pids(context.for_target(target)).await.unwrap_or_default();
            pids.into_iter()
                .filter_map(|pid| variable_of(pid, AGENTS_VARIABLE))
                .any(|it| is_it(&it))
        }
    };
    Ok(has_it.then(|| format!("in the environment of {}", target.name)))
}

fn exclusive_token(channel: &Channel) -> Option<String> {
    Some(channel.inbox()?.exclusive_token()?.resolve().ok()?.expose_secret().into())
}

fn other_user(config: &Config, own_name: &str, token: &str) -> Option<String> {
    let text = |path: &std::path::Path| files::read_text(path, MAX_FILE_BYTES).unwrap_or_default();
    // The prober's own token may be kept there too, under a name that the agent does not read.
    let mut variables = config.agent_variables();
    let in_env_file = variables
        .find(|(_, it)| it.get(AGENTS_VARIABLE).is_some_and(|it| it.trim() == token))
        .map(|(path, _)| path);
    let in_settings = || {
        let homes = config.targets.iter().filter_map(|target| target.kind.home());
        homes.flat_map(|home| home.settings_files()).find(|path| text(path).contains(token))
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
    let duplicate = earlier.find(|channel| exclusive_token(channel).as_deref() == Some(token));
    duplicate.map(|channel| format!("the channel {}'s", channel.name))
}
