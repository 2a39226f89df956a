//! As much of a YAML document as the probes ask about.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

pub(crate) type Entries = BTreeMap<Rc<str>, Node>;

/// A value. A clone shares its content, so an alias costs no memory.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Empty,
    Bool(bool),
    Number(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// Only the entries whose key is text.
    Map(Rc<Entries>),
}

impl Node {
    /// What YAML 1.1 makes of a value with no quotes and no tag. Only decimal numbers are told from text.
    pub(super) fn plain(text: &str) -> Self {
        let has_letters = text.contains(char::is_alphabetic);
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Empty,
            "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Self::Bool(false)
            }
            _ if !has_letters && text.parse::<f64>().is_ok() => Self::Number(text.into()),
            _ => Self::Text(text.into()),
        }
    }

    /// Whether Python takes it for false.
    pub(crate) fn is_nothing(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Bool(value) => !value,
            Self::Number(text) => text.parse() == Ok(0.0),
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
        }
    }

    /// The value under a chain of keys.
    pub(crate) fn get(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| match node {
            Self::Map(entries) => entries.get(*key),
            _ => None,
        })
    }

    /// `None` once it has used up `bytes` or is too deep, as through aliases of aliases.
    pub(super) fn to_json(&self, depth: usize, bytes: &mut usize) -> Option<Value> {
        *bytes =
            bytes.checked_sub(16 + self.scalar().map_or(0, str::len)).filter(|_| depth < 64)?;
        match self {
            Self::Empty => Some(Value::Null),
            Self::Bool(value) => Some((*value).into()),
            Self::Number(text) | Self::Text(text) => Some((**text).into()),
            Self::List(items) => items.iter().map(|it| it.to_json(depth + 1, bytes)).collect(),
            Self::Map(entries) => {
                let entry = |(key, it): (&Rc<str>, &Node)| {
                    *bytes = bytes.checked_sub(key.len())?;
                    Some((key.to_string(), it.to_json(depth + 1, bytes)?))
                };
                entries.iter().map(entry).collect()
            }
        }
    }

    /// The text of a string or a number.
    pub(crate) fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }
}
