//! The secrets whose values can be known: the environment's, and those that callers register.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use super::{SHORTEST_SECRET, mask};

const FRESH_FOR: Duration = Duration::from_secs(1);
/// Only a stalled disk takes this long, and the page that says so must not wait for it.
const READ_LIMIT: Duration = Duration::from_secs(3);
const MOST_KEPT: usize = 10_000;
const SECRET_WORDS: &[&str] = &[
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "CREDENTIALS",
    "WEBHOOK",
    "PAT",
    "AUTHORIZATION",
    "COOKIE",
];
/// A variable that ends so says where a secret is, or how it is used.
const PLAIN_ENDINGS: &[&str] = &["FILE", "PATH", "DIR", "HOST", "PORT", "ENABLED", "TYPE", "ENV"];

struct Known {
    /// Never forgotten: an old key stays in old logs.
    values: BTreeSet<String>,
    reader: Option<Arc<dyn Fn() + Send + Sync>>,
    read_at: Option<Instant>,
    reading: bool,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { values: BTreeSet::new(), reader: None, read_at: None, reading: false });

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has `reader` called to [`remember`] secrets before any text is redacted, and again when that is a while ago.
pub(crate) fn set_reader(reader: impl Fn() + Send + Sync + 'static) {
    let mut known = known();
    known.reader = Some(Arc::new(reader));
    known.read_at = None;
}

/// Hides this value from now on. Of an address, its long parts are hidden on their own too.
pub(crate) fn remember(secret: &str) {
    let parts = secret.split(['/', '?', '&', '=']).skip(3).filter(|part| part.len() >= 16);
    let parts = parts.filter(|_| secret.starts_with("http"));
    let (mut known, with_plain_breaks) = (known(), secret.replace("\r\n", "\n"));
    for value in parts
        .chain([secret.trim(), with_plain_breaks.trim()])
        .filter(|value| value.len() >= SHORTEST_SECRET)
    {
        if known.values.len() < MOST_KEPT {
            known.values.insert(value.into());
        }
    }
}

pub(super) fn hide(text: &str) -> String {
    hide_those(text, |_| true)
}

pub(super) fn hide_those(text: &str, is_meant: fn(&str) -> bool) -> String {
    refresh();
    let known = known();
    let present = known.values.iter().filter(|value| is_meant(value) && text.contains(*value));
    let found = present.flat_map(|value| text.match_indices(value.as_str()));
    mask(text, found.map(|(start, value)| (start, start + value.len())).collect())
}

fn refresh() {
    let reader = {
        let mut known = known();
        let fresh = known.read_at.is_some_and(|at| at.elapsed() < FRESH_FOR);
        let Some(reader) = known.reader.clone().filter(|_| !fresh && !known.reading) else {
            return;
        };
        known.reading = true;
        reader
    };
    let (done, finished) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || {
        remember_environment();
        reader();
        let mut known = known();
        (known.read_at, known.reading) = (Some(Instant::now()), false);
        let _ = done.send(());
    });
    match thread {
        Ok(_) => drop(finished.recv_timeout(READ_LIMIT)),
        Err(_) => known().reading = false,
    }
}

fn remember_environment() {
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    remember_variables(own);
}

/// Hides the values of those variables whose names say that they are secret.
pub(crate) fn remember_variables(variables: impl IntoIterator<Item = (String, String)>) {
    for (name, value) in variables {
        if is_secret_name(&name) {
            remember(&value);
        }
    }
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    words.iter().any(|word| SECRET_WORDS.contains(&word.as_str()))
        && !words.last().is_some_and(|last| PLAIN_ENDINGS.iter().any(|it| last.ends_with(it)))
}

/// The words of `A_NAME`, `a-name` or `aName`, in capitals.
pub(super) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((was_lower && c.is_ascii_uppercase()).then_some('_'));
        spaced.push(c.to_ascii_uppercase());
        was_lower = c.is_ascii_lowercase();
    }
    spaced.split(['_', '-', '.']).map(Into::into).collect()
}
