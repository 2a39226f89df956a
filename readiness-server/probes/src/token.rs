//! The JWTs that the sidecar accepts by default, and the secret that signs them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use readiness_api::internal::{AUDIENCE, MIN_JWT_SECRET_LENGTH};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::files::{self, ReadError};
use crate::secret::{self, SecretError};

/// The variable that overrides the secret in the state folder. It has a `_FILE` form.
pub const SECRET_VARIABLE: &str = "READINESS_JWT_SECRET";
/// How long a sign-in link can be used.
pub const LINK_LIFE: Duration = Duration::from_mins(10);
const FORMAT_VERSION: u32 = 1;

/// Why there is no secret or no token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// The variable is set, and unusable.
    #[error(transparent)]
    Variable(#[from] SecretError),
    /// The stored secret gave no content.
    #[error("{0} {1}")]
    Read(PathBuf, ReadError),
    /// The stored secret is not in its format.
    #[error("{0} is damaged; delete it to get a new secret, which ends every token made so far")]
    Damaged(PathBuf),
    /// The stored secret is in a later format.
    #[error("{0} is from a newer version; upgrade this program")]
    Newer(PathBuf),
    /// A new secret could not be stored.
    #[error("cannot write {0}: {1}; choose another --state-dir, or set {SECRET_VARIABLE}")]
    Write(PathBuf, io::Error),
    /// The signing itself failed.
    #[error("cannot sign a token: {0}")]
    Sign(#[from] jsonwebtoken::errors::Error),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    secret: String,
}

/// Where a state folder keeps its secret.
pub fn secret_path(state_dir: &Path) -> PathBuf {
    state_dir.join("jwt-secret.json")
}

/// The secret from the environment, else from the state folder, else `None`. Writes nothing.
pub fn signing_secret(state_dir: &Path) -> Result<Option<SecretString>, TokenError> {
    match secret::from_env_at_least(SECRET_VARIABLE, MIN_JWT_SECRET_LENGTH)? {
        Some(secret) => Ok(Some(secret)),
        None => read(secret_path(state_dir)),
    }
}

/// As [`signing_secret`], but makes one if there is none. Programs that race get the same secret.
pub fn signing_secret_or_create(state_dir: &Path) -> Result<SecretString, TokenError> {
    if let Some(secret) = signing_secret(state_dir)? {
        return Ok(secret);
    }
    let path = secret_path(state_dir);
    create(state_dir, &path).map_err(|error| TokenError::Write(path.clone(), error))?;
    read(path.clone())?.ok_or(TokenError::Read(path, ReadError::Missing))
}

fn read(path: PathBuf) -> Result<Option<SecretString>, TokenError> {
    let text = match files::read_text(&path, 4096) {
        Ok(text) => text,
        Err(ReadError::Missing) => return Ok(None),
        Err(cause) => return Err(TokenError::Read(path, cause)),
    };
    match serde_json::from_str(&text) {
        Ok(Stored { version, .. }) if version > FORMAT_VERSION => Err(TokenError::Newer(path)),
        Ok(Stored { secret, .. }) if secret.len() >= MIN_JWT_SECRET_LENGTH => {
            Ok(Some(secret.into()))
        }
        _ => Err(TokenError::Damaged(path)),
    }
}

fn create(state_dir: &Path, path: &Path) -> io::Result<()> {
    let mut folder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(state_dir)?;

    let stored = Stored { version: FORMAT_VERSION, secret: random_hex(32)? };
    // A temporary file is private from the start, and appears under its name whole or not at all.
    let mut draft = tempfile::NamedTempFile::new_in(state_dir)?;
    writeln!(draft, "{}", serde_json::to_string(&stored)?)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

/// This many bytes that nobody can guess, as hexadecimal digits.
pub fn random_hex(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(crate::home::hex(&random))
}

/// An HS256 token with the claims `sub`, `aud`, `iat` and `exp`.
pub fn mint(secret: &SecretString, subject: &str, ttl: Duration) -> Result<String, TokenError> {
    let now = Timestamp::now().as_second();
    let expiry = now.saturating_add_unsigned(ttl.as_secs());
    let claims = serde_json::json!({"sub": subject, "aud": AUDIENCE, "iat": now, "exp": expiry});
    sign(secret, &claims)
}

fn sign(secret: &SecretString, claims: &impl Serialize) -> Result<String, TokenError> {
    let key = EncodingKey::from_secret(secret.expose_secret().as_bytes())?;
    Ok(jsonwebtoken::encode(&Header::new(Algorithm::HS256), claims, &key)?)
}

/// The code of a sign-in link. With no `aud` and no `exp`, it is no bearer token.
#[derive(Serialize, Deserialize)]
struct LinkCode {
    /// When it was made, in microseconds, which also tells it from any other.
    link: i64,
}

/// A link to the status page of the sidecar at `base`. Its code is in the fragment, which no server is sent.
pub fn sign_in_link(secret: &SecretString, base: &str) -> Result<String, TokenError> {
    let code = sign(secret, &LinkCode { link: Timestamp::now().as_microsecond() })?;
    Ok(format!("{}/status#sign-in={code}", base.trim_end_matches('/')))
}

/// When a link's code was made, if `secret` signed it.
pub fn link_made_at(secret: &SecretString, code: &[u8]) -> Option<Timestamp> {
    let key = DecodingKey::from_secret(secret.expose_secret().as_bytes()).ok()?;
    let mut validation = Validation::new(Algorithm::HS256);
    validation.required_spec_claims.clear();
    let code = jsonwebtoken::decode::<LinkCode>(code, &key, &validation).ok()?;
    Timestamp::from_microsecond(code.claims.link).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_programs_end_with_one_private_secret() {
        let dir = tempfile::tempdir().unwrap();
        let state = dir.path().join("new/state");
        assert!(signing_secret(&state).unwrap().is_none() && !state.exists());
        let secrets = std::thread::scope(|scope| {
            let racers =
                [(); 8].map(|()| scope.spawn(|| signing_secret_or_create(&state).unwrap()));
            racers.map(|racer| racer.join().unwrap())
        });
        assert!(secrets.iter().all(|it| it.expose_secret() == secrets[0].expose_secret()));
        assert_eq!(std::fs::read_dir(&state).unwrap().count(), 1);
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            assert_eq!(secret_path(&state).metadata().unwrap().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn a_damaged_or_newer_secret_is_refused_and_kept() {
        let dir = tempfile::tempdir().unwrap();
        for (content, word) in [("junk", "damaged"), (r#"{"version":2}"#, "newer")] {
            std::fs::write(secret_path(dir.path()), content).unwrap();
            assert!(signing_secret_or_create(dir.path()).unwrap_err().to_string().contains(word));
            assert_eq!(std::fs::read_to_string(secret_path(dir.path())).unwrap(), content);
        }
    }
}
