//! Where the gateway's own API listens, and its key.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use readiness_api::internal::MIN_TOKEN_LENGTH;
use secrecy::SecretString;

use crate::yaml::{self, Node};
use crate::{Home, dotenv, files, secret};

const DEFAULT_PORT: u16 = 8642;
const MAX_ENV_BYTES: u64 = 256 * 1024;

/// The API settings in a home: from `.env`, else from `config.yaml`, else Hermes's defaults.
#[derive(Clone, Debug)]
pub struct ApiSettings {
    /// `None` if there is none that Hermes would accept.
    pub key: Option<SecretString>,
    /// The address that the gateway binds.
    pub host: String,
    /// Its port.
    pub port: u16,
}

impl ApiSettings {
    /// The files that [`read`](Self::read) reads, for a caller that watches for changes.
    pub const FILES: [&str; 2] = [".env", "config.yaml"];

    /// Reads both files. One that cannot be read counts as empty.
    pub fn read(home: &Home) -> Self {
        Self::with_config(home, &yaml::load(&home.join("config.yaml")))
    }

    pub(crate) fn with_config(home: &Home, config: &yaml::Loaded) -> Self {
        let env = files::read_text(&home.join(".env"), MAX_ENV_BYTES).unwrap_or_default();
        let config = config.as_ref().ok().and_then(|parsed| parsed.as_ref().ok());
        Self::from_parsed(&dotenv::parse(&env), config.unwrap_or(&Node::Empty))
    }

    fn from_parsed(env: &BTreeMap<String, String>, config: &Node) -> Self {
        let setting = |variable: &str, key: &str| {
            let path = ["gateway", "platforms", "api_server", "extra", key];
            let in_env = env.get(variable).map(|value| value.trim()).filter(|it| !it.is_empty());
            in_env.or_else(|| config.get(&path[1..]).or_else(|| config.get(&path))?.scalar())
        };
        // Hermes drops what is not ASCII from a key: pasted ones pick up invisible characters.
        let key =
            setting("API_SERVER_KEY", "key").map(|key| key.replace(|c: char| !c.is_ascii(), ""));
        let port = setting("API_SERVER_PORT", "port").and_then(|port| port.parse().ok());
        Self {
            key: key.and_then(|key| secret::checked("", &key, MIN_TOKEN_LENGTH).ok()),
            host: setting("API_SERVER_HOST", "host").unwrap_or("127.0.0.1").to_owned(),
            port: port.unwrap_or(DEFAULT_PORT),
        }
    }

    /// Where to connect. No name but `localhost` is resolved, since a name could lead off this machine.
    pub fn address(&self) -> Option<SocketAddr> {
        let ip = match self.host.trim_matches(['[', ']']) {
            "" | "0.0.0.0" | "localhost" => IpAddr::V4(Ipv4Addr::LOCALHOST),
            "::" => IpAddr::V6(Ipv6Addr::LOCALHOST),
            other => other.parse().ok()?,
        };
        Some(SocketAddr::new(ip, self.port))
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn settings(env: &str, config: &str) -> (Option<String>, Option<String>) {
        let config = yaml::parse(config.as_bytes()).unwrap();
        let settings = ApiSettings::from_parsed(&dotenv::parse(env), &config);
        let address = settings.address().map(|address| address.to_string());
        (settings.key.map(|key| key.expose_secret().to_owned()), address)
    }

    #[test]
    fn the_env_file_outranks_the_config_which_outranks_the_defaults() {
        let some = |text: &str| Some(text.to_owned());
        let config =
            "platforms: {api_server: {extra: {key: config-key-0123456, port: 7, host: '::'}}}";
        assert_eq!(settings("API_SERVER_KEY=short", ""), (None, some("127.0.0.1:8642")));
        assert_eq!(
            settings("API_SERVER_KEY=", config),
            (some("config-key-0123456"), some("[::1]:7"))
        );
        let env =
            "API_SERVER_KEY=env-key-\u{200b}0123456789\nAPI_SERVER_PORT=9\nAPI_SERVER_HOST=0.0.0.0";
        assert_eq!(settings(env, config), (some("env-key-0123456789"), some("127.0.0.1:9")));
        assert_eq!(settings("API_SERVER_HOST=gateway.invalid", ""), (None, None));
    }
}
