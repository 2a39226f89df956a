//! Whether Hermes could load a YAML file. The parser is a port of Hermes's own, libyaml: a YAML 1.2 parser
//! refuses files that Hermes loads, and "invalid" blocks restarts.

mod composer;
mod excerpt;
mod node;

use std::path::Path;

use crate::files::{self, ReadError};
pub(crate) use excerpt::excerpt;
pub(crate) use node::Node;

/// The largest file that is parsed.
pub const MAX_BYTES: u64 = 1 << 20;

/// What a parse showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A mapping, or nothing at all.
    Valid,
    /// Certainly invalid: YAML, but a list or a scalar.
    NotAMapping,
    /// Certainly invalid: not YAML.
    Invalid {
        /// Where the parser gave up, from 1.
        line: Option<u64>,
    },
    /// Too large, deep or unusual to judge.
    PastLimits,
}

impl Verdict {
    /// Whether Hermes certainly cannot use the file.
    pub fn is_certainly_invalid(self) -> bool {
        matches!(self, Self::NotAMapping | Self::Invalid { .. })
    }
}

/// Judges the file at `path`. One that is too large is [`Verdict::PastLimits`], not an error.
pub fn check(path: &Path) -> Result<Verdict, ReadError> {
    check_with(path, Keys::MayRepeat)
}

/// As [`check`], by the rules of one parser.
pub fn check_with(path: &Path, keys: Keys) -> Result<Verdict, ReadError> {
    load_with(path, keys).map(|parsed| parsed.err().unwrap_or(Verdict::Valid))
}

/// As [`check`], for a file's content.
pub fn check_content(bytes: &[u8]) -> Verdict {
    if bytes.len() as u64 > MAX_BYTES {
        return Verdict::PastLimits;
    }
    parse_with(bytes, Keys::MayRepeat).err().unwrap_or(Verdict::Valid)
}

/// The string or number under a chain of keys in the file at `path`.
pub fn scalar(path: &Path, keys: &[&str]) -> Option<String> {
    load(path).ok()?.ok()?.get(keys)?.scalar().map(Into::into)
}

/// The string or number that is written after a key's colon.
pub fn value(written: &str) -> Option<String> {
    let entry = parse_with(format!("key:{written}").as_bytes(), Keys::MayRepeat).ok()?;
    entry.get(&["key"])?.scalar().map(Into::into)
}

/// The file as JSON, with each number as text. One that is missing is null, and one that does not load is `None`.
pub fn to_json(path: &Path) -> Option<serde_json::Value> {
    match load(path) {
        Err(ReadError::Missing) => Some(serde_json::Value::Null),
        loaded => loaded.ok()?.ok()?.to_json(0, &mut (4 * MAX_BYTES as usize)),
    }
}

pub(crate) type Loaded = Result<Result<Node, Verdict>, ReadError>;

pub(crate) fn load(path: &Path) -> Loaded {
    load_with(path, Keys::MayRepeat)
}

pub(crate) fn load_with(path: &Path, keys: Keys) -> Loaded {
    match files::read_limited(path, MAX_BYTES) {
        Err(ReadError::TooLarge(_)) => Ok(Err(Verdict::PastLimits)),
        read => read.map(|bytes| parse_with(&bytes, keys)),
    }
}

/// Whether a mapping may have the same key twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// As in PyYAML, which refuses the same anchor twice.
    MayRepeat,
    /// As in ruamel, which later versions of Hermes use. An anchor may repeat there.
    Unique,
}

#[cfg(test)]
pub(crate) fn parse(bytes: &[u8]) -> Result<Node, Verdict> {
    parse_with(bytes, Keys::MayRepeat)
}

/// The top mapping, or the verdict that is not `Valid`.
fn parse_with(bytes: &[u8], keys: Keys) -> Result<Node, Verdict> {
    // Hermes reads the file as strict UTF-8, so `files::text` would accept too much.
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    let is_refused = |c: char| {
        (is_malformed && c == char::REPLACEMENT_CHARACTER)
            || (c.is_control() && !"\t\n\r\u{85}".contains(c))
    };
    if let Some(at) = text.find(is_refused) {
        return Err(Verdict::Invalid { line: Some(1 + text[..at].matches('\n').count() as u64) });
    }
    // The port panics at some ends of input that no line break precedes.
    let text = format!("{text}\n");
    let composed = std::panic::catch_unwind(|| composer::compose(&text, keys));
    match composed.unwrap_or(Err(Verdict::PastLimits))? {
        top @ Node::Map(_) => Ok(top),
        // Hermes takes these for an empty config.
        top if top.is_nothing() => Ok(Node::Empty),
        _ => Err(Verdict::NotAMapping),
    }
}

#[cfg(test)]
mod tests;
