//! Who may read the authenticated routes.

mod direct;
#[cfg(feature = "jwt")]
pub(crate) mod jwt;
#[cfg(feature = "jwt")]
mod public_keys;
#[cfg(feature = "sidecar")]
mod sign_in;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Version, header};
use readiness_api::internal::MIN_TOKEN_LENGTH;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// The SHA-256 of a bearer. Comparing these hides a token's length as well as its content.
type Fingerprint = [u8; 32];

/// Why a secret or key can't be used. It never quotes the secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CredentialError(&'static str);

/// Why a request was refused. The log is told; the client is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Refusal(&'static str);

impl Refusal {
    pub(crate) const NO_BEARER: Self = Self("no bearer token");
    const UNKNOWN: Self = Self("the token matches no secret or key");
    const PROXIED: Self =
        Self("the gateway's API key came through a proxy; see --accept-gateway-key");
}

/// Everything that a bearer may be. Empty, it admits nobody.
#[derive(Default)]
pub(crate) struct Credentials {
    tokens: Vec<Fingerprint>,
    /// A token that holds only for a request from this machine.
    local_token: Option<Fingerprint>,
    #[cfg(feature = "jwt")]
    pub(crate) jwt: jwt::Verifier,
    /// Signs the tokens that sign-in links are traded for.
    #[cfg(feature = "sidecar")]
    pub(crate) signing_secret: Option<secrecy::SecretString>,
}

impl Credentials {
    pub(crate) fn add_token(&mut self, token: &str) -> Result<(), CredentialError> {
        self.tokens.push(Self::fingerprint(token)?);
        Ok(())
    }

    #[cfg(any(feature = "sidecar", test))]
    pub(crate) fn set_local_token(&mut self, token: &str) -> Result<(), CredentialError> {
        self.local_token = Some(Self::fingerprint(token)?);
        Ok(())
    }

    fn fingerprint(token: &str) -> Result<Fingerprint, CredentialError> {
        let token = token.trim();
        if token.chars().count() < MIN_TOKEN_LENGTH {
            return Err(CredentialError("a token needs 16 characters or more"));
        }
        if token.chars().any(char::is_control) {
            return Err(CredentialError("a token must be one line, to fit in an HTTP header"));
        }
        Ok(Sha256::digest(token).into())
    }

    fn admit(&self, bearer: &[u8], is_direct: impl FnOnce() -> bool) -> Result<(), Refusal> {
        let fingerprint: Fingerprint = Sha256::digest(bearer).into();
        let known = self
            .tokens
            .iter()
            .fold(Choice::from(0), |known, token| known | token.ct_eq(&fingerprint));
        if known.into() {
            return Ok(());
        }
        if self.local_token.is_some_and(|token| token.ct_eq(&fingerprint).into()) {
            return is_direct().then_some(()).ok_or(Refusal::PROXIED);
        }
        #[cfg(feature = "jwt")]
        return self.jwt.admit(bearer, fingerprint, jwt::unix_seconds());
        #[cfg(not(feature = "jwt"))]
        Err(Refusal::UNKNOWN)
    }
}

/// Checks requests against the present credentials. No number of refusals locks a good token out.
#[derive(Default)]
pub(crate) struct Authenticator {
    credentials: RwLock<Credentials>,
    refusals: AtomicU64,
    refusal_logged: Mutex<Option<Instant>>,
    #[cfg(feature = "sidecar")]
    sign_in: sign_in::SignIn,
}

impl Authenticator {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self { credentials: RwLock::new(credentials), ..Self::default() }
    }

    /// Also forgets which JWTs were verified, since that memory is part of the old credentials.
    #[cfg(feature = "sidecar")]
    pub(crate) fn replace(&self, credentials: Credentials) {
        *self.credentials.write().unwrap_or_else(PoisonError::into_inner) = credentials;
    }

    pub(crate) fn admit(&self, version: Version, headers: &HeaderMap) -> Result<(), Refusal> {
        self.with_bearer(headers, |credentials, bearer| {
            credentials.admit(bearer, || direct::is_direct(version, headers))
        })
    }

    /// A token, for a request whose bearer is the code of a sign-in link.
    #[cfg(feature = "sidecar")]
    pub(crate) fn sign_in(&self, headers: &HeaderMap) -> Result<String, Refusal> {
        self.with_bearer(headers, |credentials, code| {
            let secret = credentials.signing_secret.as_ref().ok_or(Refusal::UNKNOWN)?;
            self.sign_in.trade(secret, code, jiff::Timestamp::now())
        })
    }

    fn with_bearer<T>(
        &self,
        headers: &HeaderMap,
        judge: impl FnOnce(&Credentials, &[u8]) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let credentials = self.credentials.read().unwrap_or_else(PoisonError::into_inner);
        headers
            .get(header::AUTHORIZATION)
            .and_then(|value| bearer(value.as_bytes()))
            .ok_or(Refusal::NO_BEARER)
            .and_then(|bearer| judge(&credentials, bearer))
            .inspect_err(|refusal| self.count(*refusal))
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Ordering::Relaxed)
    }

    fn count(&self, Refusal(reason): Refusal) {
        let total = self.refusals.fetch_add(1, Ordering::Relaxed) + 1;
        let mut logged = self.refusal_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.is_none_or(|at| at.elapsed() >= REFUSAL_LOG_INTERVAL) {
            *logged = Some(Instant::now());
            tracing::warn!(total, "refused a request: {reason} (logged at most once a minute)");
        }
    }
}

fn bearer(authorization: &[u8]) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, token) = authorization.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    fn admit(auth: &Authenticator, authorization: &str) -> Result<(), Refusal> {
        let headers = [(header::AUTHORIZATION, authorization.parse().unwrap())];
        auth.admit(Version::HTTP_11, &HeaderMap::from_iter(headers))
    }

    #[test]
    fn a_local_token_is_refused_at_any_sign_of_a_proxy() {
        let mut credentials = Credentials::default();
        credentials.set_local_token(TOKEN).unwrap();
        let auth = Authenticator::new(credentials);
        for (version, host, other, is_admitted) in [
            (Version::HTTP_11, "127.0.0.1:8641", "accept", true),
            (Version::HTTP_11, "LocalHost", "accept", true),
            (Version::HTTP_11, "[::1]:8641", "accept", true),
            (Version::HTTP_11, "status.example.com", "accept", false),
            (Version::HTTP_11, "localhost.example.com", "accept", false),
            (Version::HTTP_11, "", "accept", false),
            (Version::HTTP_11, "127.0.0.1:8641", "x-forwarded-for", false),
            (Version::HTTP_11, "127.0.0.1:8641", "forwarded", false),
            (Version::HTTP_10, "127.0.0.1:8641", "accept", false),
        ] {
            let headers =
                [("authorization", &*format!("Bearer {TOKEN}")), ("host", host), (other, "a")];
            let headers =
                headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let expected = if is_admitted { Ok(()) } else { Err(Refusal::PROXIED) };
            assert_eq!(
                auth.admit(version, &HeaderMap::from_iter(headers)),
                expected,
                "{host} {other}"
            );
        }
    }

    #[test]
    fn only_the_whole_token_under_the_bearer_scheme_is_admitted() {
        let mut credentials = Credentials::default();
        credentials.add_token(&format!(" {TOKEN}\r\n")).unwrap();
        let auth = Authenticator::new(credentials);
        for good in ["Bearer 0123456789abcdef", "bEARER   0123456789abcdef "] {
            assert_eq!(admit(&auth, good), Ok(()), "{good}");
        }
        let bad = [
            "",
            "Bearer",
            "Bearer ",
            TOKEN,
            "Basic 0123456789abcdef",
            "Bearer0123456789abcdef",
            "Bearer 0123456789abcde",
            "Bearer 0123456789abcdef0",
            "Bearer 0123456789ABCDEF",
        ];
        for bad in bad {
            assert!(admit(&auth, bad).is_err(), "{bad}");
        }
        assert_eq!(auth.refusals(), bad.len() as u64);
    }

    #[test]
    fn no_credentials_admit_nobody() {
        assert!(admit(&Authenticator::default(), "Bearer ").is_err());
        assert!(admit(&Authenticator::default(), "Bearer 0123456789abcdef").is_err());
    }

    #[test]
    fn short_and_unsendable_tokens_are_refused() {
        for token in ["", &TOKEN[1..], "   short padded    ", "0123456789abcdef\nsecond line"] {
            assert!(Credentials::default().add_token(token).is_err(), "{token:?}");
        }
    }
}
