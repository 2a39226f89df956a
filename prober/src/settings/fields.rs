//! Takes typed settings out of a TOML table. Errors name the setting and never quote its value,
//! which may be a secret.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use toml::{Table, Value};

#[cfg(test)]
use super::asked;
use super::values::Setting;

/// The settings of one table. Names may be in any letter case, with `-` for `_`.
pub(crate) struct Fields {
    /// Where the table is, for errors: `[[target]] 2`.
    place: String,
    /// The folder that relative paths start from.
    base: PathBuf,
    table: Table,
    asked: Vec<&'static str>,
}

impl Fields {
    pub(crate) fn new(place: impl Into<String>, table: Table, base: &Path) -> Self {
        Self { place: place.into(), base: base.to_owned(), table, asked: Vec::new() }
    }

    pub(crate) fn optional<T: Setting>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.asked.push(name);
        #[cfg(test)]
        asked::note(&self.place, name, |_| ());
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

    /// The setting, or else its default, which the reference then shows.
    pub(crate) fn or<T: Setting + 'static>(&mut self, name: &'static str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(self.default_of(name, default)))
    }

    /// Gives `default` back, and has the reference show it. It is for a reader that [`Self::or`] does not fit.
    #[cfg_attr(not(test), expect(unused_variables))]
    pub(crate) fn default_of<T: 'static>(&self, name: &'static str, default: T) -> T {
        #[cfg(test)]
        asked::note(&self.place, name, |it| it.default = Some(asked::written(&default)));
        default
    }

    pub(crate) fn positive_or(
        &mut self,
        name: &'static str,
        default: Duration,
    ) -> Result<Duration> {
        Ok(self.positive(name)?.unwrap_or(self.default_of(name, default)))
    }

    pub(crate) fn choice_or<T: Copy + PartialEq>(
        &mut self,
        name: &'static str,
        choices: &[(&'static str, T)],
        default: T,
    ) -> Result<T> {
        #[cfg(test)]
        asked::note(&self.place, name, |it| {
            it.default = choices.iter().find(|it| it.1 == default).map(|it| it.0.into());
        });
        Ok(self.choice(name, choices)?.unwrap_or(default))
    }

    /// A length of time that must be more than 0.
    pub(crate) fn positive(&mut self, name: &'static str) -> Result<Option<Duration>> {
        match self.optional(name)? {
            Some(Duration::ZERO) => Err(self.error(format!("`{name}` must be more than 0"))),
            span => Ok(span),
        }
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
        #[cfg(test)]
        asked::note(&self.place, name, |it| it.choices = choices.iter().map(|it| it.0).collect());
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
    pub(crate) fn peek(&self, name: &str) -> Option<&str> {
        self.table.iter().find(|(key, _)| normal(key) == name)?.1.as_str()
    }

    pub(crate) fn is_set_to(&self, name: &str, word: &str) -> bool {
        self.peek(name).is_some_and(|own| normal(own) == word)
    }

    /// Gives a setting this text, unless it is set.
    pub(crate) fn inherit(&mut self, name: &str, text: &str) {
        if self.table.keys().all(|key| normal(key) != name) {
            self.table.insert(name.into(), text.into());
        }
    }

    /// The table `[name]`, which may be absent.
    pub(crate) fn table(&mut self, name: &'static str) -> Result<Fields> {
        #[cfg(test)]
        asked::note(&self.place, name, |it| it.is_table = true);
        let table = self.optional(name)?.unwrap_or_default();
        Ok(Fields::new(format!("{} [{name}]", self.place).trim_start(), table, &self.base))
    }

    /// Each table `[[name]]`. A lone `[name]` is taken as one.
    pub(crate) fn tables(&mut self, name: &'static str) -> Result<Vec<Fields>> {
        #[cfg(test)]
        asked::note(&self.place, name, |it| it.is_table = true);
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

pub(super) fn normal(name: &str) -> String {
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
