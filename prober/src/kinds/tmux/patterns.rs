//! What the lines of an agent's screen mean.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use regex_lite::Regex;

use crate::settings::{Fields, OneOrMore};

const CLAUDE_CODE: &str = include_str!("claude-code.toml");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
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
    Notice,
    Typed,
    Prompt,
}

/// A line has the first meaning that matches it.
const MEANINGS: [(&str, Meaning); 13] = [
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
    ("notice", Meaning::Notice),
    ("typed", Meaning::Typed),
    ("prompt", Meaning::Prompt),
];

#[derive(Debug)]
pub(super) struct Pattern {
    pub meaning: Meaning,
    /// The setting that lists it.
    pub list: &'static str,
    pub regex: Regex,
    pub is_built_in: bool,
}

/// The operator's patterns, and after them the built-in ones.
#[derive(Clone, Debug)]
pub(super) struct Patterns(Arc<[Pattern]>);

impl Patterns {
    pub(super) fn read(mut fields: Fields) -> Result<Patterns> {
        let mut patterns = read_lists(&mut fields, false)?;
        if fields.or("built_in", true)? {
            let mut built_in = Fields::new("", CLAUDE_CODE.parse()?, Path::new(""));
            patterns.extend(read_lists(&mut built_in, true)?);
        }
        fields.finish().map(|()| Patterns(patterns.into()))
    }

    pub(super) fn first_to_match(&self, line: &str) -> Option<&Pattern> {
        self.0.iter().find(|pattern| pattern.regex.is_match(line))
    }
}

fn read_lists(fields: &mut Fields, is_built_in: bool) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for (list, meaning) in MEANINGS {
        let OneOrMore(regexes) = fields.optional(list)?.unwrap_or_default();
        patterns.extend(regexes.into_iter().map(|regex| Pattern {
            meaning,
            list,
            regex,
            is_built_in,
        }));
    }
    Ok(patterns)
}
