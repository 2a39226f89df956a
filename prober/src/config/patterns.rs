//! What the lines of an agent's screen mean.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use regex_lite::Regex;
use toml::Value;

use super::fields::{Fields, OneOrMore, Setting};
use crate::system::console::one_line;

const CLAUDE_CODE: &str = include_str!("claude-code.toml");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Ignore,
    Inbound,
    Retrying,
    Working,
    LoggedOut,
    Limit,
    Error,
    Dialog,
    Finished,
    Output,
    Prompt,
}

/// A line has the first meaning that matches it.
const MEANINGS: [(&str, Meaning); 11] = [
    ("ignore", Meaning::Ignore),
    ("inbound", Meaning::Inbound),
    ("retrying", Meaning::Retrying),
    ("working", Meaning::Working),
    ("logged_out", Meaning::LoggedOut),
    ("limit", Meaning::Limit),
    ("error", Meaning::Error),
    ("dialog", Meaning::Dialog),
    ("finished", Meaning::Finished),
    ("output", Meaning::Output),
    ("prompt", Meaning::Prompt),
];

#[derive(Debug)]
pub(crate) struct Pattern {
    pub meaning: Meaning,
    /// The setting that lists it.
    pub list: &'static str,
    pub regex: Regex,
}

/// The operator's patterns, and after them the built-in ones.
#[derive(Clone, Debug)]
pub(crate) struct Patterns(Arc<[Pattern]>);

impl Patterns {
    pub(crate) fn read(mut fields: Fields) -> Result<Patterns> {
        let mut patterns = read_lists(&mut fields)?;
        if fields.optional("built_in")?.unwrap_or(true) {
            patterns.extend(read_lists(&mut Fields::new("", CLAUDE_CODE.parse()?, Path::new("")))?);
        }
        fields.finish().map(|()| Patterns(patterns.into()))
    }

    pub(crate) fn first_to_match(&self, line: &str) -> Option<&Pattern> {
        self.0.iter().find(|pattern| pattern.regex.is_match(line))
    }
}

fn read_lists(fields: &mut Fields) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for (list, meaning) in MEANINGS {
        let OneOrMore(regexes) = fields.optional(list)?.unwrap_or_default();
        patterns.extend(regexes.into_iter().map(|regex| Pattern { meaning, list, regex }));
    }
    Ok(patterns)
}

/// A pattern is no secret, so its error quotes it.
impl Setting for Regex {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let text = String::read(value, base)?;
        let bad = |cause: &str| anyhow!("is a bad pattern, '{}': {cause}", one_line(&text, 200));
        match Regex::new(&text) {
            Ok(regex) if regex.is_match("") => Err(bad("it matches even an empty line")),
            Ok(regex) => Ok(regex),
            Err(cause) => Err(bad(&cause.to_string())),
        }
    }
}
