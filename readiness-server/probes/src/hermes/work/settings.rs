//! The settings of Hermes's that bear on how its turns are judged.

use std::time::Duration;

use crate::cached::Freshness;
use crate::files::{self, Stamp};
use crate::yaml::{self, Node};
use crate::{Home, dotenv};

const FILES: [&str; 2] = ["config.yaml", ".env"];
/// Hermes's default for a turn that shows no activity, and for one whole call to the model.
const HALF_AN_HOUR: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settings {
    /// How long any tool may wait for approval. Hermes records no such wait, so each tool is given all of it.
    pub approval: Duration,
    /// How long the tool `clarify` waits for an answer.
    pub clarify: Duration,
    /// How long Hermes lets a turn go on with no new record before it ends that turn itself.
    pub silence: Duration,
    /// Another program runs the turns, and their answers are stored with no reason for finishing.
    pub relays_turns: bool,
    pub records_replies: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(&Node::Empty, "")
    }
}

impl Settings {
    fn of(config: &Node, env: &str) -> Self {
        let env = dotenv::parse(env);
        let variable = |name: &str| env.get(name).map(String::as_str);
        let setting = |keys: &[&str]| config.get(keys).and_then(Node::scalar);
        let idle = setting(&["agent", "gateway_timeout"]).or(variable("HERMES_AGENT_TIMEOUT"));
        let others = [
            setting(&["agent", "local_stream_stale_timeout"]),
            setting(&["terminal", "timeout"]),
            variable("HERMES_LOCAL_STREAM_STALE_TIMEOUT"),
            variable("HERMES_STREAM_STALE_TIMEOUT"),
            variable("TERMINAL_MAX_FOREGROUND_TIMEOUT"),
        ];
        let silence = (others.into_iter().filter_map(length))
            .chain(config.get(&["providers"]).and_then(|it| longest_timeout(it, 3)))
            .chain(
                [idle, variable("HERMES_API_TIMEOUT")].map(|it| limit(it).unwrap_or(HALF_AN_HOUR)),
            )
            .fold(Duration::ZERO, Ord::max);
        let clarify = setting(&["clarify", "timeout"]).or(setting(&["agent", "clarify_timeout"]));
        let proxy = setting(&["gateway", "proxy_url"]).or(variable("GATEWAY_PROXY_URL"));
        Self {
            approval: length(setting(&["approvals", "timeout"])).unwrap_or(Duration::from_mins(5)),
            clarify: limit(clarify).unwrap_or(Duration::from_hours(1)),
            // Hermes needs a moment to act on a timeout.
            silence: silence.saturating_add(silence / 10),
            relays_turns: setting(&["model", "openai_runtime"]) == Some("codex_app_server")
                || proxy.is_some_and(|url| !url.is_empty()),
            records_replies: config.get(&["gateway", "delivery_ledger"])
                != Some(&Node::Bool(false)),
        }
    }
}

fn length(seconds: Option<&str>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?.trim().parse().ok()?).ok()
}

/// As [`length`], where 0 or less means no limit.
fn limit(seconds: Option<&str>) -> Option<Duration> {
    let is_unlimited = seconds?.trim().parse::<f64>().ok()? <= 0.0;
    if is_unlimited { Some(Duration::MAX) } else { length(seconds) }
}

/// A provider and each of its models can have timeouts of their own.
fn longest_timeout(node: &Node, depth: u8) -> Option<Duration> {
    let Node::Map(entries) = node else { return None };
    let each = entries.iter().filter_map(|(key, value)| match key.ends_with("timeout_seconds") {
        true => length(value.scalar()),
        false => longest_timeout(value, depth.checked_sub(1)?),
    });
    each.max()
}

/// The settings of one home, read again when their files change.
#[derive(Default)]
pub(super) struct SettingsWatch {
    freshness: Freshness<[Option<Stamp>; 2]>,
    settings: Settings,
}

impl SettingsWatch {
    pub(super) fn get(&mut self, home: &Home) -> Settings {
        let [config, env] = FILES.map(|name| home.join(name));
        if self.freshness.is_due([Stamp::at(&config), Stamp::at(&env)]) {
            let config = yaml::load(&config).ok().and_then(Result::ok).unwrap_or(Node::Empty);
            self.settings =
                Settings::of(&config, &files::read_text(&env, yaml::MAX_BYTES).unwrap_or_default());
        }
        self.settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_is_as_long_as_hermes_makes_it() {
        const FOREVER: u64 = u64::MAX;
        for (config, env, expected) in [
            ("{}", "", [300, 3600, 1980]),
            ("approvals: {timeout: 1}\nagent: {clarify_timeout: 0}", "", [1, FOREVER, 1980]),
            ("clarify: {timeout: 5}\nagent: {clarify_timeout: 9}", "", [300, 5, 1980]),
            ("agent: {gateway_timeout: 0}", "", [300, 3600, FOREVER]),
            ("agent: {gateway_timeout: 10}", "", [300, 3600, 1980]),
            ("agent: {gateway_timeout: 10}", "HERMES_API_TIMEOUT=20", [300, 3600, 22]),
            ("providers: {a: {models: {b: {stale_timeout_seconds: 5000}}}}", "", [300, 3600, 5500]),
            ("agent: {gateway_timeout: soon}\napprovals: {timeout: -1}", "", [300, 3600, 1980]),
        ] {
            let found = Settings::of(&yaml::parse(config.as_bytes()).unwrap(), env);
            let seconds = [found.approval, found.clarify, found.silence].map(|it| it.as_secs());
            assert_eq!(seconds, expected, "{config} {env}");
        }
    }
}
