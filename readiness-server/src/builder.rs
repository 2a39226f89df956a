//! Chooses who may read the routes, and starts them.

use crate::auth::{Authenticator, Credentials};
use crate::{CredentialError, Handle, Routes};

/// Collects credentials, then starts the [`Routes`]. With none, the authenticated routes stay closed.
#[derive(Default)]
#[must_use]
pub struct Builder {
    credentials: Credentials,
}

impl Builder {
    /// A builder with no credentials.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts this bearer token, of 16 characters or more. Call it again for another.
    pub fn token(mut self, token: &str) -> Result<Self, CredentialError> {
        self.credentials.add_token(token)?;
        Ok(self)
    }

    /// Accepts HS256 JWTs signed with this secret, of 32 bytes or more.
    #[cfg(feature = "jwt")]
    pub fn jwt_secret(mut self, secret: &[u8]) -> Result<Self, CredentialError> {
        self.credentials.jwt.add_secret(secret)?;
        Ok(self)
    }

    /// Accepts RS256, ES256 and EdDSA JWTs signed for the keys in this PEM or JWKS text.
    #[cfg(feature = "jwt")]
    pub fn jwt_public_keys(mut self, pem_or_jwks: &str) -> Result<Self, CredentialError> {
        self.credentials.jwt.add_public_keys(pem_or_jwks)?;
        Ok(self)
    }

    /// Sets the `aud` that JWTs must have, in place of `readiness`. HS256 ones may have either.
    #[cfg(feature = "jwt")]
    pub fn jwt_audience(mut self, audience: &str) -> Self {
        self.credentials.jwt.audience = Some(audience.into());
        self
    }

    /// Requires this `iss` of JWTs that a public key verifies.
    #[cfg(feature = "jwt")]
    pub fn jwt_issuer(mut self, issuer: &str) -> Self {
        self.credentials.jwt.issuer = Some(issuer.into());
        self
    }

    /// Starts routes that report on this program. They refresh on a task until they and every
    /// handle are dropped.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn start(self, name: &str, version: &str) -> (Routes, Handle) {
        let (shared, handle) =
            Handle::start(name.into(), version.into(), Authenticator::new(self.credentials));
        (Routes::new(shared), handle)
    }

    /// Starts routes that report on the Hermes gateway whose home is `home`, as the sidecar does.
    ///
    /// It blocks for the first report, up to two seconds. So as not to drop this program's own locks
    /// on `state.db`, it opens that through SQLite alone, and misses two faults: a bad header that the
    /// WAL hides, and a stuck write lock.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    #[cfg(feature = "hermes")]
    pub fn start_hermes(self, home: impl Into<std::path::PathBuf>) -> Routes {
        let home = readiness_probes::Home::new(home);
        let mut options = readiness_probes::Options::default();
        options.shares_database = true;
        Routes::new(crate::hermes::watch(
            home,
            options,
            Default::default(),
            Authenticator::new(self.credentials),
        ))
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
