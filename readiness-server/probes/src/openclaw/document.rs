//! A config as OpenClaw parses it: JSON5, in which `$include` brings in other files.

use std::fmt;
use std::path::{Path, PathBuf};

use readiness_api::Detail;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::files::{self, ReadError, Stamp};
use crate::home::hex;
use crate::probe::Finding;

/// OpenClaw's own limits for an included file.
const MAX_BYTES: u64 = 2 << 20;
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_FILES: usize = 64;
const MAX_DEPTH: u32 = 64;
const INCLUDE: &str = "$include";
const TOO_DEEP: &str = "it is nested too deeply";

/// The files that a config was read from.
#[derive(Clone, Default)]
pub(super) struct Stamps(pub(super) Vec<PathBuf>);

impl Stamps {
    pub(super) fn now(&self) -> Vec<Option<Stamp>> {
        self.0.iter().map(|path| Stamp::at(path)).collect()
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) stamps: Stamps,
    /// The SHA-256 of each file that was read. The first is the one that OpenClaw records.
    pub(super) digests: Vec<String>,
    /// The line at which a file does not parse, without its values.
    pub(super) bad_line: Option<String>,
}

impl Reader {
    /// `None` if there is no such file.
    pub(super) fn read(&mut self, path: &Path) -> Result<Option<Value>, Finding> {
        self.file(path, 0)
    }

    fn file(&mut self, path: &Path, depth: usize) -> Result<Option<Value>, Finding> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let fault = |detail, why: &dyn fmt::Display| {
            Finding::degraded(detail, format_args!("{name}: {why}"))
        };
        if depth > MAX_INCLUDE_DEPTH {
            return Err(fault(Detail::ConfigInvalid, &"its includes go in a circle, or too deep"));
        }
        if self.stamps.0.len() >= MAX_FILES {
            return Err(fault(Detail::ConfigPastLimits, &"there are too many includes"));
        }
        self.stamps.0.push(path.into());
        let bytes = match files::read_limited(path, MAX_BYTES) {
            Ok(bytes) => bytes,
            Err(ReadError::Missing) => return Ok(None),
            Err(error @ ReadError::TooLarge(_)) => {
                return Err(fault(Detail::ConfigPastLimits, &error));
            }
            Err(error) => return Err(Finding::unread(&name, &error)),
        };
        // Node reads every file as UTF-8, whatever mark it begins with.
        let text = String::from_utf8_lossy(&bytes);
        self.digests.push(hex(&Sha256::digest(text.as_bytes())));
        let mut value = parse(&text).map_err(|(detail, line)| {
            self.bad_line = line.and_then(|line| text.lines().nth(line)).map(without_values);
            fault(detail, &line.map(|line| format!("line {}", line + 1)).unwrap_or_default())
        })?;
        self.resolve(&mut value, path.parent().unwrap_or(path), depth)?;
        Ok(Some(value))
    }

    fn resolve(&mut self, value: &mut Value, folder: &Path, depth: usize) -> Result<(), Finding> {
        let invalid = |why| Finding::degraded(Detail::ConfigInvalid, why);
        let map = match value {
            Value::Array(items) => {
                return items.iter_mut().try_for_each(|item| self.resolve(item, folder, depth));
            }
            Value::Object(map) => map,
            _ => return Ok(()),
        };
        let named = map.remove(INCLUDE);
        map.values_mut().try_for_each(|item| self.resolve(item, folder, depth))?;
        let names = match named {
            None => return Ok(()),
            Some(Value::Array(names)) => names,
            Some(name) => vec![name],
        };
        let mut whole = Value::Object(Map::new());
        for name in names {
            let name = name.as_str().ok_or_else(|| invalid("an $include is not a path"))?;
            let included = self.file(&folder.join(name), depth + 1)?;
            merge(&mut whole, included.ok_or_else(|| invalid("an included file is missing"))?);
        }
        if !map.is_empty() {
            merge(&mut whole, value.take());
        }
        *value = whole;
        Ok(())
    }
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, it)| merge(base.entry(key).or_insert(Value::Null), it));
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

/// Keeps a line's keys and punctuation. Any value may be a secret that no pattern would know.
fn without_values(line: &str) -> String {
    let (mut shown, mut rest, mut is_key_next) = (String::new(), line.trim(), true);
    while let Some(first) = rest.chars().next().filter(|_| shown.len() < 2000) {
        let is_mark = |it: char| "{}[],: \t".contains(it);
        let length = match first {
            '"' | '\'' => {
                let mut is_escaped = false;
                let closes = |it| !std::mem::replace(&mut is_escaped, it == '\\') && it == first;
                rest[1..].find(closes).map_or(rest.len(), |end| end + 2)
            }
            _ if is_mark(first) => 1,
            _ => rest.find(is_mark).unwrap_or(rest.len()),
        };
        let word;
        (word, rest) = rest.split_at(length);
        let is_key = is_key_next && rest.trim_start().starts_with(':');
        shown += if is_mark(first) || is_key { word } else { "…" };
        is_key_next = "{,".contains(first) || (is_key_next && first.is_whitespace());
    }
    shown
}

/// Whether a text is JSON5, or is past what the parser can tell.
pub fn may_be_json5(text: &str) -> bool {
    !matches!(parse(text), Err((Detail::ConfigInvalid, _)))
}

/// A refusal comes with the index of its line.
fn parse(text: &str) -> Result<Value, (Detail, Option<usize>)> {
    #[derive(serde::Deserialize)]
    struct Whole(#[serde(deserialize_with = "whole")] Value);

    fn whole<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
        Nested(MAX_DEPTH).deserialize(from)
    }

    json5::from_str(text).map(|Whole(value)| value).map_err(|error| {
        let line = error.position().map(|at| at.line);
        // JavaScript also takes half a surrogate pair, and a hexadecimal number of any length.
        let is_beyond_us = error.code().is_none()
            || (text.contains("\\ud") || text.contains("\\uD"))
                && error.code() == Some(json5::ErrorCode::InvalidEscapeSequence)
            || error.code() == Some(json5::ErrorCode::OverflowParsingNumber);
        (if is_beyond_us { Detail::ConfigPastLimits } else { Detail::ConfigInvalid }, line)
    })
}

/// Reads a value with at most this many levels, since the parser itself would overflow the stack.
#[derive(Clone, Copy)]
struct Nested(u32);

impl Nested {
    fn inner<E: Error>(self) -> Result<Self, E> {
        self.0.checked_sub(1).map(Self).ok_or_else(|| E::custom(TOO_DEEP))
    }
}

impl<'de> DeserializeSeed<'de> for Nested {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Nested {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inner, mut map) = (self.inner()?, Map::new());
        while let Some(key) = entries.next_key()? {
            map.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(files: &[(&str, &str)]) -> Result<Option<Value>, Option<Detail>> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Reader::default().read(&folder.path().join("a")).map_err(|it| it.check.detail)
    }

    #[test]
    fn includes_are_merged_in_order_and_found_beside_the_file_that_names_them() {
        let read = read(&[
            ("a", "{x: {$include: ['sub/b', 'sub/c'], own: 3}}"),
            ("sub/b", "{list: [1], own: 1, deep: {$include: 'd'}}"),
            ("sub/c", "{list: [2]}"),
            ("sub/d", "'text'"),
        ]);
        assert_eq!(read, Ok(Some(json!({"x": {"list": [1, 2], "own": 3, "deep": "text"}}))));
    }

    #[test]
    fn only_what_openclaw_refuses_is_invalid() {
        let (invalid, beyond) = (Some(Detail::ConfigInvalid), Some(Detail::ConfigPastLimits));
        for (text, expected) in [
            (
                "\u{feff}// a\r\n{a: +.5, 'b': 0x1F, c: [Infinity,], a: null, /* é */ é: 'x\\\ny'}",
                None,
            ),
            ("", invalid),
            ("{a: 1", invalid),
            ("{a: 1} b", invalid),
            ("# a\n{}", invalid),
            ("{$include: 'a'}", invalid),
            ("{$include: 'missing'}", invalid),
            ("{$include: 5}", invalid),
            ("{a: '\\ud800'}", beyond),
            (&format!("{{a: {0}, b: -{0}, c: {0}{0}}}", "9".repeat(30)), None),
            (&format!("{{a: 0x{}}}", "f".repeat(40)), beyond),
            (&"[".repeat(100_000), beyond),
        ] {
            assert_eq!(read(&[("a", text)]).err().flatten(), expected, "{text:.60}");
        }
        assert_eq!(read(&[]), Ok(None));
    }

    #[test]
    fn a_line_is_quoted_without_its_values() {
        for (line, expected) in [
            (r#"  "token": "a, b: \" c" "port": 1,"#, r#""token": … …: …,"#),
            ("{mode: 'local', key: é:x}}", "{mode: …, key: …:…}}"),
            ("token: 'never closed, a: b", "token: …"),
        ] {
            assert_eq!(without_values(line), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_panics(text in r#"[{}\[\]:,'"\\/*uxe0-9a.+\- \né]{0,24}"#) {
            let _ = (parse(&text), without_values(&text));
        }
    }
}
