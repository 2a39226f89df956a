//! Where a secret is kept. It is read at each use, so a changed one needs no restart.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use readiness_probes::{dotenv, files};
use secrecy::{ExposeSecret, SecretString};
use toml::Value;

use super::fields::Fields;
use super::kept;
use super::values::Setting;
use crate::sys::redact;

const MAX_FILE_BYTES: u64 = 1 << 20;
const FORMS: &str = "must be text, { env = \"NAME\" }, { file = \"PATH\" } or { env_file = \"PATH\", key = \"NAME\" }";

#[derive(Clone, Debug)]
pub(crate) enum Secret {
    Text(SecretString),
    Env(String),
    File(PathBuf),
    EnvFile { path: PathBuf, key: String },
}

impl Secret {
    /// The trimmed value. An error says where it was looked for.
    pub(crate) fn resolve(&self) -> Result<SecretString> {
        let copy = || self.origin().and_then(|(_, origin)| kept::get(&origin));
        let value = self.read_value().or_else(|cause| copy().ok_or(cause))?;
        redact::remember(&value);
        Ok(value.into())
    }

    /// The file that it is read from, and a name for its place there.
    pub(crate) fn origin(&self) -> Option<(&Path, String)> {
        match self {
            Secret::Text(_) | Secret::Env(_) => None,
            Secret::File(path) => Some((path, path.display().to_string())),
            Secret::EnvFile { path, key } => Some((path, format!("{key} in {}", path.display()))),
        }
    }

    fn read_value(&self) -> Result<String> {
        let read = |path: &Path| {
            files::read_text(path, MAX_FILE_BYTES)
                .map_err(|cause| anyhow!("{} {cause}", path.display()))
        };
        let value = match self {
            Secret::Text(text) => text.expose_secret().to_owned(),
            Secret::Env(name) => std::env::var(name).map_err(|_| {
                anyhow!("the variable {name} is not set (cron sets almost none: a file is surer)")
            })?,
            Secret::File(path) => read(path)?,
            Secret::EnvFile { path, key } => dotenv::parse(&read(path)?)
                .remove(key)
                .with_context(|| format!("{} has no {key}", path.display()))?,
        };
        ensure!(!value.trim().is_empty(), "it is empty");
        ensure!(!value.trim().contains(char::is_control), "it has more than one line");
        Ok(value.trim().into())
    }
}

impl Setting for Secret {
    fn read(value: Value, base: &Path) -> Result<Self> {
        let table = match value {
            Value::String(text) => return Ok(Secret::Text(text.into())),
            Value::Table(table) => table,
            _ => bail!(FORMS),
        };
        let mut fields = Fields::new("is wrong", table, base);
        let parts = (
            fields.optional::<String>("env")?,
            fields.optional("file")?,
            fields.optional("env_file")?,
            fields.optional::<String>("key")?,
        );
        fields.finish()?;
        // Errors quote these names, so one that is really the secret itself must stop here.
        let is_name = |name: &str| {
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match parts {
            (Some(name), None, None, None) if is_name(&name) => Ok(Secret::Env(name)),
            (None, Some(path), None, None) => Ok(Secret::File(path)),
            (None, None, Some(path), Some(key)) if is_name(&key) => {
                Ok(Secret::EnvFile { path, key })
            }
            _ => bail!(FORMS),
        }
    }
}
