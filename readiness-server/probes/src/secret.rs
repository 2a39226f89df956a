//! Secrets from the environment and from files. No error holds a secret.

use std::path::{Path, PathBuf};

use readiness_api::internal::MIN_TOKEN_LENGTH;
use secrecy::{ExposeSecret, SecretString};

use crate::files::{self, ReadError};

const MAX_FILE_BYTES: u64 = 64 * 1024;

/// Why a secret that was set cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    /// Both forms of a variable are set.
    #[error("{0} and {0}_FILE are both set; unset one")]
    BothSet(String),
    /// The variable is not UTF-8.
    #[error("{0} is not valid text")]
    NotText(String),
    /// It is too short to be safe.
    #[error("{name} is shorter than {min_length} characters; make one with `openssl rand -hex 32`")]
    TooShort {
        /// The setting.
        name: String,
        /// The least that is accepted.
        min_length: usize,
    },
    /// Its file gave no content. The path is left out, in case the secret was put in its place.
    #[error("the file that {name} names {cause}")]
    File {
        /// The setting.
        name: String,
        /// Why.
        cause: ReadError,
    },
}

/// The trimmed secret in the variable `name`, or in the file that `name_FILE` names. Empty means unset.
pub fn from_env(name: &str) -> Result<Option<SecretString>, SecretError> {
    from_env_at_least(name, MIN_TOKEN_LENGTH)
}

pub(crate) fn from_env_at_least(
    name: &str,
    min_length: usize,
) -> Result<Option<SecretString>, SecretError> {
    let var = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let file_name = format!("{name}_FILE");
    match (var(name), var(&file_name)) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => Err(SecretError::BothSet(name.to_owned())),
        (Some(value), None) => {
            let value = value.to_str().ok_or_else(|| SecretError::NotText(name.to_owned()))?;
            checked(name, value, min_length).map(Some)
        }
        (None, Some(path)) => from_file(&file_name, &PathBuf::from(path), min_length).map(Some),
    }
}

/// The trimmed secret in a file. `name` is the setting that gave the path, for errors.
fn from_file(name: &str, path: &Path, min_length: usize) -> Result<SecretString, SecretError> {
    let text = files::read_text(path, MAX_FILE_BYTES)
        .map_err(|cause| SecretError::File { name: name.to_owned(), cause })?;
    checked(name, SecretString::from(text).expose_secret(), min_length)
}

/// Trims a secret and refuses a short one. `name` is the setting that gave it, for errors.
pub(crate) fn checked(
    name: &str,
    value: &str,
    min_length: usize,
) -> Result<SecretString, SecretError> {
    let value = value.trim();
    if value.chars().count() < min_length {
        return Err(SecretError::TooShort { name: name.to_owned(), min_length });
    }
    Ok(value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_trimmed_and_a_short_secret_is_refused_unechoed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff} 0123456789abcdef\r\n").unwrap();
        assert_eq!(from_file("K", file.path(), 16).unwrap().expose_secret(), "0123456789abcdef");
        let error = from_file("K_FILE", file.path(), 17).unwrap_err().to_string();
        assert!(
            error.starts_with("K_FILE is shorter than 17") && !error.contains("0123"),
            "{error}"
        );
        let error = from_file("K_FILE", Path::new("hunter2"), 16).unwrap_err().to_string();
        assert_eq!(error, "the file that K_FILE names is missing");
    }
}
