//! Takes typed settings out of a TOML table. Errors name the setting and never quote its value,
//! which may be a secret.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};
use reqwest::Url;
use toml::{Table, Value};

use crate::system::account::own_home;

/// The settings of one table. Names may be in any letter case, with `-` for `_`.
pub(crate) struct Fields {
    /// Where the table is, for errors: `[[target]] 2`.
    place: String,
    /// The folder that relative paths start from.
    base: PathBuf,
    table: Table,
    asked: Vec<&'static str>,
}

/// A type that a setting can have.
pub(crate) trait Setting: Sized {
    /// The error follows the setting's name: `must be true or false`.
    fn read(value: Value, base: &Path) -> Result<Self>;
}

impl Fields {
    pub(crate) fn new(place: impl Into<String>, table: Table, base: &Path) -> Self {
        Self { place: place.into(), base: base.to_owned(), table, asked: Vec::new() }
    }

    pub(crate) fn optional<T: Setting>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.asked.push(name);
        let keys: Vec<_> = self.table.keys().filter(|key| normal(key) == name).cloned().collect();
        if keys.len() > 1 {
            return Err(self.error(format!("`{name}` is set twice")));
        }
        let value = keys.first().and_then(|key| self.table.remove(key));
        value
            .map(|value| T::read(value, &self.base))
            .transpose()
            .map_err(|cause| self.error(format!("`{name}` {cause}")))
    }

    pub(crate) fn required<T: Setting>(&mut self, name: &'static str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| self.missing(name))
    }

    /// The error for a setting that is needed, and may be there misspelled.
    pub(crate) fn missing(&self, name: &str) -> Error {
        match self.table.keys().find(|key| nearest(key, &[name]).is_some()) {
            Some(key) => self.error(format!("unknown setting `{key}`; did you mean `{name}`?")),
            None => self.error(format!("`{name}` is missing")),
        }
    }

    /// A setting that is one of a few words.
    pub(crate) fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&'static str, T)],
    ) -> Result<Option<T>> {
        let Some(word) = self.optional::<String>(name)? else { return Ok(None) };
        if let Some((_, value)) = choices.iter().find(|(known, _)| normal(known) == normal(&word)) {
            return Ok(Some(*value));
        }
        let words: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
        let hint = nearest(&word, &words)
            .map(|near| format!("; did you mean \"{near}\"?"))
            .unwrap_or_default();
        Err(self.error(format!("`{name}` must be one of {}{hint}", words.join(", "))))
    }

    /// A setting's text, left in place.
    pub(super) fn peek(&self, name: &str) -> Option<&str> {
        self.table.iter().find(|(key, _)| normal(key) == name)?.1.as_str()
    }

    pub(super) fn says(&self, name: &str, word: &str) -> bool {
        self.peek(name).is_some_and(|own| normal(own) == word)
    }

    /// Gives a setting this text, unless it is set.
    pub(super) fn inherit(&mut self, name: &str, text: &str) {
        if self.table.keys().all(|key| normal(key) != name) {
            self.table.insert(name.into(), text.into());
        }
    }

    /// The table `[name]`, which may be absent.
    pub(crate) fn table(&mut self, name: &'static str) -> Result<Fields> {
        let table = self.optional(name)?.unwrap_or_default();
        Ok(Fields::new(format!("{} [{name}]", self.place).trim_start(), table, &self.base))
    }

    /// Each table `[[name]]`. A lone `[name]` is taken as one.
    pub(crate) fn tables(&mut self, name: &'static str) -> Result<Vec<Fields>> {
        let values = match self.optional(name)? {
            Some(Value::Array(values)) => values,
            other => other.into_iter().collect(),
        };
        let each = values.into_iter().enumerate().map(|(index, value)| match value {
            Value::Table(table) => {
                Ok(Fields::new(format!("[[{name}]] {}", index + 1), table, &self.base))
            }
            _ => Err(self.error(format!("`{name}` must be written as [[{name}]] tables"))),
        });
        each.collect()
    }

    /// Refuses whatever was not asked for.
    pub(crate) fn finish(self) -> Result<()> {
        let Some(key) = self.table.keys().next() else { return Ok(()) };
        Err(self.error(match nearest(key, &self.asked) {
            Some(near) => format!("unknown setting `{key}`; did you mean `{near}`?"),
            None if is_name(key) => {
                format!("unknown setting `{key}`; here there can be {}", self.asked.join(", "))
            }
            None => format!("unknown setting; here there can be {}", self.asked.join(", ")),
        }))
    }

    pub(crate) fn error(&self, message: impl std::fmt::Display) -> Error {
        if self.place.is_empty() {
            anyhow!("{message}")
        } else {
            anyhow!("{}: {message}", self.place)
        }
    }
}

fn normal(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

/// Whether it looks like a setting's name, and so is safe to quote.
fn is_name(key: &str) -> bool {
    key.len() <= 40 && key.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
}

/// The known word that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = normal(word);
    let scored = known.iter().filter(|_| word.len() <= 64).map(|known| {
        let part = word.len() >= 5 && known.contains(&word);
        (strsim::jaro_winkler(&word, known).max(if part { 0.86 } else { 0.0 }), *known)
    });
    scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

/// `path` with `~` spelled out, and made absolute from `base`.
pub(crate) fn absolute(path: &Path, base: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) if rest.as_os_str().is_empty() => own_home(),
        Ok(rest) => own_home().join(rest),
        Err(_) => base.join(path),
    }
}

impl Setting for Value {
    fn read(value: Value, _: &Path) -> Result<Self> {
        Ok(value)
    }
}

impl Setting for Table {
    fn read(value: Value, _: &Path) -> Result<Self> {
        let Value::Table(table) = value else { bail!("must be a table") };
        Ok(table)
    }
}

impl Setting for String {
    fn read(value: Value, _: &Path) -> Result<Self> {
        match value {
            Value::String(text) if text.contains('\0') => bail!("must not hold a NUL character"),
            Value::String(text) => Ok(text),
            Value::Integer(number) => Ok(number.to_string()),
            _ => bail!("must be text in quotes"),
        }
    }
}

impl Setting for bool {
    fn read(value: Value, _: &Path) -> Result<Self> {
        let spelled = value.as_str().and_then(|text| normal(text).parse().ok());
        value.as_bool().or(spelled).ok_or_else(|| anyhow!("must be true or false"))
    }
}

impl Setting for u32 {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let number = String::read(value, base).ok().and_then(|text| text.trim().parse().ok());
        number.ok_or_else(|| anyhow!("must be a whole number from 0 to {}", u32::MAX))
    }
}

impl Setting for Duration {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let text = match value {
            Value::Float(seconds) if (0.0..1e9).contains(&seconds) => {
                return Ok(Duration::from_secs_f64(seconds));
            }
            other => String::read(other, base).unwrap_or_default(),
        };
        readiness_probes::duration::parse(&text).map_err(|cause| anyhow!("is {cause}"))
    }
}

impl Setting for PathBuf {
    fn read(value: Value, base: &Path) -> Result<Self> {
        match String::read(value, base)?.trim() {
            "" => bail!("must not be empty"),
            text => Ok(absolute(Path::new(text), base)),
        }
    }
}

impl Setting for Url {
    fn read(value: Value, base: &Path) -> Result<Self> {
        parse_url(&String::read(value, base)?)
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| anyhow!("must be an address that starts with http:// or https://"))
}

impl<T: Setting> Setting for Vec<T> {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let Value::Array(values) = value else {
            bail!("must be a list, such as [\"one\", \"two\"]")
        };
        values
            .into_iter()
            .map(|value| T::read(value, base).map_err(|cause| anyhow!("has an item that {cause}")))
            .collect()
    }
}

/// A list, which may be written as its only item.
pub(super) struct OneOrMore<T>(pub Vec<T>);

impl<T> Default for OneOrMore<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Setting> Setting for OneOrMore<T> {
    fn read(value: Value, base: &Path) -> Result<Self> {
        match value {
            Value::Array(_) => Vec::read(value, base).map(Self),
            _ => T::read(value, base).map(|item| Self(vec![item])),
        }
    }
}

impl Setting for BTreeMap<String, String> {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let each = Table::read(value, base)?.into_iter().map(|(name, value)| {
            anyhow::ensure!(
                !name.is_empty() && !name.contains(['=', '\0']),
                "has a name that is empty or holds `=`"
            );
            let value = String::read(value, base)
                .map_err(|cause| anyhow!("has `{name}`, which {cause}"))?;
            Ok((name, value))
        });
        each.collect()
    }
}

/// A program and its arguments. The program is a bare name or an absolute path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Argv {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl Setting for Argv {
    fn read(value: Value, base: &Path) -> Result<Self> {
        anyhow::ensure!(
            value.is_array(),
            "must be a list of words, such as [\"systemctl\", \"restart\", \"agent\"]; no shell reads it"
        );
        let words = Vec::<String>::read(value, base)?;
        let Some((program, arguments)) =
            words.split_first().filter(|(program, _)| !program.is_empty())
        else {
            bail!("must start with a program")
        };
        let program = Path::new(program);
        let program = if program.components().count() > 1 {
            absolute(program, base)
        } else {
            program.to_owned()
        };
        Ok(Argv { program, arguments: arguments.to_vec() })
    }
}
