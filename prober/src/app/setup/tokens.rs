//! The bot tokens that `prober init` finds in the agents' own files, and offers as channels.

use std::path::PathBuf;

use toml::Value;

use crate::config::Config;

/// A kind of channel, and its setting that says where pages go.
const BOTS: [(&str, &str); 3] =
    [("discord", "channel_id"), ("telegram", "chat_id"), ("slack", "channel_id")];

pub(super) struct Bot {
    pub kind: &'static str,
    pub id_setting: &'static str,
    pub file: PathBuf,
    key: String,
    /// Where the agent sends what nobody asked for.
    pub home_channel: Option<String>,
}

/// The first token of each kind.
pub(super) fn find(config: &Config) -> Vec<Bot> {
    let all: Vec<_> = config.agent_variables().collect();
    let each = BOTS.into_iter().filter_map(|(kind, id_setting)| {
        let [key, home] =
            ["BOT_TOKEN", "HOME_CHANNEL"].map(|it| format!("{}_{it}", kind.to_uppercase()));
        all.iter().find_map(|(file, variables)| {
            let value =
                |name| variables.get(name).filter(|value| !value.trim().is_empty()).cloned();
            let (file, key, home_channel) = (file.clone(), key.clone(), value(&home));
            variables.get(&key).filter(|token| !token.trim().is_empty())?;
            Some(Bot { kind, id_setting, file, key, home_channel })
        })
    });
    each.collect()
}

impl Bot {
    /// The lines of a `[[channel]]` that pages `id`.
    pub(super) fn settings(&self, id: &str) -> String {
        let Bot { kind, id_setting, file, key, .. } = self;
        let (file, id) = (Value::from(&*file.to_string_lossy()), Value::from(id));
        let caveat = if *kind == "telegram" { ", which need a second bot's token" } else { "" };
        format!(
            "token = {{ env_file = {file}, key = \"{key}\" }}\n{id_setting} = {id}\n\
             # For commands from chat{caveat}:\n# allow_users = [\"YOUR_USER_ID\"]\n"
        )
    }
}
