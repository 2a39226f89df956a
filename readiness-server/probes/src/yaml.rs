//! Whether Hermes could load a YAML file. Hermes has another parser, so there are three answers, and
//! "invalid" is given only where both parsers refuse.

mod node;

use std::path::Path;

use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use serde_saphyr::{Error, ExternalMessageSource};

use crate::files::{self, ReadError};
pub(crate) use node::Node;

/// The largest file that is parsed.
pub const MAX_BYTES: u64 = 1 << 20;
const MAX_NODES: usize = 20_000;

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
    load(path).map(|parsed| parsed.err().unwrap_or(Verdict::Valid))
}

pub(crate) type Loaded = Result<Result<Node, Verdict>, ReadError>;

pub(crate) fn load(path: &Path) -> Loaded {
    match files::read_limited(path, MAX_BYTES) {
        Err(ReadError::TooLarge(_)) => Ok(Err(Verdict::PastLimits)),
        read => read.map(|bytes| parse(&bytes)),
    }
}

/// The top mapping, or the verdict that is not `Valid`.
pub(crate) fn parse(bytes: &[u8]) -> Result<Node, Verdict> {
    let invalid_at = |at: usize| {
        let line = 1 + bytes[..at].iter().filter(|&&byte| byte == b'\n').count() as u64;
        Verdict::Invalid { line: Some(line) }
    };
    let text = str::from_utf8(bytes).map_err(|error| invalid_at(error.valid_up_to()))?;
    if let Some(at) = text.find(|c: char| c.is_control() && !"\t\n\r\u{85}".contains(c)) {
        return Err(invalid_at(at));
    }
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        reject_unsupported_tags: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        bom_inside_document_as_content: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_nodes: MAX_NODES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            max_recorded_anchor_bytes: 4 << 20,
            max_total_scalar_bytes: 4 << 20,
        },
    };
    let text = text.trim_start_matches('\u{feff}');
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(top @ (Node::Map(_) | Node::Empty)) => Ok(top),
        Ok(_) => Err(Verdict::NotAMapping),
        Err(error) if pyyaml_refuses_too(&error) && !reads_otherwise_in_yaml_1_1(text) => {
            Err(Verdict::Invalid { line: error.location().map(|at| at.line()) })
        }
        Err(_) => Err(Verdict::PastLimits),
    }
}

/// PyYAML has three more line breaks, ends an anchor's name at a colon, and lets a block of text open unindented.
fn reads_otherwise_in_yaml_1_1(text: &str) -> bool {
    let is_odd = |line: &str| {
        let first_word = line.split_whitespace().next().unwrap_or("");
        line.starts_with(['|', '>']) && first_word.len() <= 2
            || first_word.starts_with('&') && first_word.ends_with(':')
    };
    text.contains(['\u{85}', '\u{2028}', '\u{2029}']) || text.lines().any(is_odd)
}

fn pyyaml_refuses_too(error: &Error) -> bool {
    match error.original_error() {
        Error::MultipleDocuments { .. }
        | Error::UnknownAnchor { .. }
        | Error::MergeValueNotMapOrSeqOfMaps { .. } => true,
        Error::Message { msg, .. } => msg == node::UNHASHABLE_KEY,
        Error::UnsupportedTag { tag, .. } => {
            !["set", "omap", "pairs", "timestamp"].iter().any(|known| tag.ends_with(known))
        }
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => !matches!(
                error.kind(),
                ErrorKind::RecursionLimitExceeded
                    | ErrorKind::CommentNotSeparated
                    | ErrorKind::InvalidQuotedScalarIndent
                    | ErrorKind::InvalidFlowScalarIndent
                    | ErrorKind::PlainScalarStartsWithDashFlowIndicator
                    | ErrorKind::FlowMappingValueAdjacentCollection
                    | ErrorKind::MissingLowSurrogate
                    | ErrorKind::UnpairedLowSurrogate
            ),
            _ => false,
        },
        _ => false,
    }
}

#[cfg(test)]
mod tests;
