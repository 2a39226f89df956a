//! JSON as Python reads it, one level at a time, so that a large file is never built up in memory.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Rewrites, in place, what `json.loads(text, strict=False)` takes and strict JSON does not: control
/// characters and lone surrogates within strings, `NaN` and `Infinity`.
pub(super) fn make_strict(bytes: &mut [u8]) {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut second_half = 0;
    for at in 0..bytes.len() {
        match bytes[at] {
            _ if is_escaped => is_escaped = false,
            b'"' => in_string = !in_string,
            b'\\' if in_string => {
                is_escaped = true;
                let is_high = |at: usize| surrogate(bytes, at).is_some_and(|it| it < 0xdc00);
                if is_high(at) && surrogate(bytes, at + 6).is_some() && !is_high(at + 6) {
                    second_half = at + 6;
                } else if at != second_half && surrogate(bytes, at).is_some() {
                    bytes[at..at + 6].copy_from_slice(br"\ufffd");
                }
            }
            0..0x20 if in_string => bytes[at] = b' ',
            b'N' | b'I' | b'-' if !in_string => {
                let words = [&b"NaN"[..], b"Infinity", b"-Infinity"];
                if let Some(word) = words.iter().find(|word| bytes[at..].starts_with(word)) {
                    bytes[at..at + word.len()].fill(b' ');
                    // Python takes each for true. The spaces keep it from joining a number.
                    bytes[at + 1] = b'1';
                }
            }
            _ => {}
        }
    }
}

/// The half of a surrogate pair that is escaped here.
fn surrogate(bytes: &[u8], at: usize) -> Option<u16> {
    let digits = str::from_utf8(bytes.get(at..at + 6)?.strip_prefix(br"\u")?).ok()?;
    u16::from_str_radix(digits, 16).ok().filter(|unit| (0xd800..0xe000).contains(unit))
}

/// A value that is known to be well formed, and has not been taken apart.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(|raw: &RawValue| Self(raw.get()))
    }

    pub(super) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub(super) fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    /// Whether Python takes it for true.
    pub(super) fn is_truthy(self) -> bool {
        match self.0.strip_prefix(['[', '{']) {
            Some(rest) => rest.trim_start().len() > 1,
            None => !matches!(self.0, "null" | "false" | "\"\"") && self.0.parse() != Ok(0.0),
        }
    }

    pub(super) fn text(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    /// The values of these keys in an object. Of a repeated key, the last counts.
    pub(super) fn fields<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut values = [None; N];
        self.for_each(|key, value| {
            if let Some(at) = keys.iter().position(|wanted| key == Some(wanted)) {
                values[at] = Some(value);
            }
        });
        values
    }

    /// Visits each member of an object with its key, or each item of a list. Other values have none.
    pub(super) fn for_each(self, visit: impl FnMut(Option<&str>, Self)) {
        let _ = serde_json::Deserializer::from_str(self.0).deserialize_any(Members(visit));
    }
}

struct Members<F>(F);

impl<'a, F: FnMut(Option<&str>, Json<'a>)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0(None, Json(item.get()));
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((key, value)) = members.next_entry::<String, &RawValue>()? {
            self.0(Some(&key), Json(value.get()));
        }
        Ok(())
    }
}
