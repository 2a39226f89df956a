//! What Docker says of its containers, through its own command.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::supervisor::definition::QUERY_LIMIT;
use crate::sys::command::Launch;
use crate::sys::redact;

/// What `docker container inspect` shows.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Container {
    pub(super) id: String,
    name: String,
    pub(super) state: State,
    config: Config,
    host_config: HostConfig,
    network_settings: Network,
    #[serde(deserialize_with = "or_default")]
    pub mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct State {
    pub status: String,
    pub exit_code: i32,
    /// Why the container could not be started. Docker does not try again, whatever the restart policy.
    pub error: String,
    #[serde(rename = "OOMKilled")]
    pub oom_killed: bool,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    #[serde(deserialize_with = "or_default")]
    env: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    restart_policy: RestartPolicy,
    network_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RestartPolicy {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Network {
    #[serde(deserialize_with = "or_default")]
    ports: BTreeMap<String, Option<Vec<Binding>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Binding {
    host_ip: String,
    host_port: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Mount {
    /// The path on the engine's machine, of a volume too.
    pub source: PathBuf,
    pub destination: PathBuf,
}

/// Go writes an empty list as `null`.
fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub(super) fn docker(arguments: &[&str]) -> Result<Launch> {
    Launch::of("docker", arguments)
}

async fn ask(arguments: &[&str]) -> Result<String> {
    docker(arguments)?.output(QUERY_LIMIT).await?.success()
}

impl Container {
    pub(crate) async fn inspect(name: &str) -> Result<Container> {
        let shown = ask(&["container", "inspect", name]).await?;
        let [container]: [Container; 1] =
            serde_json::from_str(&shown).ok().context("`docker inspect` printed no container")?;
        anyhow::ensure!(!container.state.status.is_empty(), "`docker inspect` printed no state");
        // An `env_file` gives the gateway secrets that are in no file of its home.
        let variables = container.variables().map(|(name, value)| (name.into(), value.into()));
        redact::remember_variables(variables);
        Ok(container)
    }

    /// Those that are running. There are none for a user who cannot ask Docker.
    pub(crate) async fn running() -> Vec<Container> {
        let mut found = Vec::new();
        for id in ask(&["ps", "--quiet"]).await.unwrap_or_default().split_whitespace() {
            found.extend(Container::inspect(id).await);
        }
        found
    }

    pub(crate) fn name(&self) -> &str {
        self.name.trim_start_matches('/')
    }

    pub(super) fn restart_policy(&self) -> &str {
        &self.host_config.restart_policy.name
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config.env.iter().filter_map(|it| it.split_once('='))
    }

    /// Each as `NAME=VALUE`.
    pub(crate) fn into_variables(self) -> Vec<String> {
        self.config.env
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub(crate) fn has_hosts_network(&self) -> bool {
        self.host_config.network_mode == "host"
    }

    /// The host's address and port that lead to one of its TCP ports.
    pub(crate) fn published(&self, port: u16) -> Option<(&str, u16)> {
        let binding = self.network_settings.ports.get(&format!("{port}/tcp"))?.as_ref()?.first()?;
        Some((&binding.host_ip, binding.host_port.parse().ok()?))
    }

    pub(crate) async fn has_gateway(&self) -> bool {
        !ages_of_gateways(&self.id).await.is_empty()
    }
}

/// The age of each of a container's processes that is a gateway, or has a gateway's command to run.
pub(super) async fn ages_of_gateways(container: &str) -> Vec<Duration> {
    let table = ask(&["top", container, "-o", "pid,etimes,args"]).await.unwrap_or_default();
    table.lines().filter_map(age_of_gateway).collect()
}

fn age_of_gateway(row: &str) -> Option<Duration> {
    let [_, age, command @ ..] = &row.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut rest = command.iter().skip_while(|word| **word != "gateway");
    let runs_one =
        rest.next().is_some() && rest.next().is_none_or(|it| *it == "run" || it.starts_with('-'));
    // A gateway may rename its process.
    let is_one = command.first()?.ends_with("-gateway");
    age.parse().ok().filter(|_| runs_one || is_one).map(Duration::from_secs)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Event {
    pub action: String,
    actor: Actor,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Actor {
    attributes: BTreeMap<String, String>,
}

impl Event {
    pub(super) fn is_of(&self, container: &str) -> bool {
        self.actor.attributes.get("name").is_some_and(|name| name == container)
    }

    /// Whether Docker has sent a signal other than KILL, as a stop does first.
    pub(super) fn asks_to_exit(&self) -> bool {
        self.action == "kill" && self.actor.attributes.get("signal").is_some_and(|it| it != "9")
    }
}

/// What was done to a container, oldest first. Docker keeps only its last 256 events, and only in memory.
pub(super) async fn events(container: &str, since: Option<Timestamp>) -> Vec<Event> {
    // Docker takes 1970 for no time at all, and has the year 1 for a start that never was.
    let since = since.filter(|at| at.as_second() > 0).map_or("1".into(), |at| at.to_string());
    let (until, container) = (Timestamp::now().to_string(), format!("container={container}"));
    let mut arguments = vec!["events", "--since", &since, "--until", &until];
    for filter in [&container, "event=start", "event=kill", "event=stop", "event=destroy"] {
        arguments.extend(["--filter", filter]);
    }
    arguments.extend(["--format", "{{json .}}"]);
    let printed = ask(&arguments).await.unwrap_or_default();
    printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_gateway_is_told_from_the_other_processes_of_a_container() {
        for (command, is_gateway) in [
            (
                "/opt/hermes/.venv/bin/python /opt/hermes/.venv/bin/hermes gateway run --replace",
                true,
            ),
            ("/bin/sh /rc.init /opt/hermes/docker/main-wrapper.sh gateway run", true),
            ("tini -s -- node openclaw.mjs gateway", true),
            ("node dist/index.js gateway --bind lan", true),
            ("openclaw-gateway", true),
            ("s6-supervise gateway-default", false),
            ("python hermes gateway status", false),
            ("python hermes dashboard --no-open", false),
            ("", false),
        ] {
            let age = super::age_of_gateway(&format!("812   7   {command}"));
            assert_eq!(age.map(|it| it.as_secs()), is_gateway.then_some(7), "{command}");
        }
    }
}
