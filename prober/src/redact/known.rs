//! The secrets whose values can be known: the config's, the environment's and the watched agents'.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use readiness_probes::{dotenv, files};

use super::{MARK, SHORTEST_SECRET};
use crate::config::{Config, Kind};

const FRESH_FOR: Duration = Duration::from_secs(1);
/// Only a stalled disk takes this long, and the page that says so must not wait for it.
const READ_LIMIT: Duration = Duration::from_secs(3);
const MOST_KEPT: usize = 10_000;
const SECRET_WORDS: &[&str] =
    &["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS", "WEBHOOK"];
/// A variable that ends so says where a secret is, or how it is used.
const PLAIN_ENDINGS: &[&str] = &["FILE", "PATH", "DIR", "HOST", "PORT", "ENABLED"];

struct Known {
    /// Never forgotten: an old key stays in old logs.
    values: BTreeSet<String>,
    config: Option<Arc<Config>>,
    read_at: Option<Instant>,
    reading: bool,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { values: BTreeSet::new(), config: None, read_at: None, reading: false });

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hides the secrets of this config and of its targets from now on. They are read when first needed.
pub(crate) fn consult(config: &Config) {
    let mut known = known();
    (known.config, known.read_at) = (Some(config.clone().into()), None);
}

/// Hides this value from now on. Of an address, its long parts are hidden on their own too.
pub(crate) fn remember(secret: &str) {
    let parts = secret.split(['/', '?', '&', '=']).skip(3).filter(|part| part.len() >= 16);
    let parts = parts.filter(|_| secret.starts_with("http"));
    let mut known = known();
    for value in parts.chain([secret.trim()]).filter(|value| value.len() >= SHORTEST_SECRET) {
        if known.values.len() < MOST_KEPT {
            known.values.insert(value.into());
        }
    }
}

pub(super) fn hide(text: &str) -> String {
    refresh();
    let known = known();
    let mut present: Vec<_> = known.values.iter().filter(|value| text.contains(*value)).collect();
    present.sort_by_key(|value| std::cmp::Reverse(value.len()));
    present.into_iter().fold(text.into(), |text, value| text.replace(value, MARK))
}

fn refresh() {
    let config = {
        let mut known = known();
        let fresh = known.read_at.is_some_and(|at| at.elapsed() < FRESH_FOR);
        let Some(config) = known.config.clone().filter(|_| !fresh && !known.reading) else {
            return;
        };
        known.reading = true;
        config
    };
    let (done, finished) = mpsc::channel();
    let reader = std::thread::Builder::new().spawn(move || {
        read_all(&config);
        let mut known = known();
        (known.read_at, known.reading) = (Some(Instant::now()), false);
        let _ = done.send(());
    });
    match reader {
        Ok(_) => drop(finished.recv_timeout(READ_LIMIT)),
        Err(_) => known().reading = false,
    }
}

fn read_all(config: &Config) {
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    remember_variables(own);
    // Resolving a secret remembers it.
    let of_channels = config.channels.iter().flat_map(|channel| channel.service.secrets());
    of_channels.map(|(_, secret)| secret).chain(&config.ping).for_each(|it| drop(it.resolve()));
    for target in config.targets.iter().chain(&config.listed) {
        remember_variables(target.commands.env.clone());
        let token = match &target.kind {
            Kind::Hermes(hermes) => &hermes.token,
            Kind::Http(http) => &http.endpoint.token,
            _ => &None,
        };
        token.iter().for_each(|token| drop(token.resolve()));
    }
    for file in config.agent_env_files() {
        remember_variables(dotenv::parse(&files::read_text(&file, 1 << 20).unwrap_or_default()));
    }
}

/// Hides the values of those variables whose names say that they are secret.
pub(crate) fn remember_variables(variables: impl IntoIterator<Item = (String, String)>) {
    for (name, value) in variables {
        let name = name.to_ascii_uppercase();
        if name.split('_').any(|word| SECRET_WORDS.contains(&word))
            && !PLAIN_ENDINGS.iter().any(|ending| name.ends_with(ending))
        {
            remember(&value);
        }
    }
}
