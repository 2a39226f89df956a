//! Verifies a JWT once, and remembers it until it expires.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use jsonwebtoken::crypto::CryptoProvider;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use readiness_api::internal::{AUDIENCE, MIN_JWT_SECRET_LENGTH};
use serde::Deserialize;

use super::{CredentialError, Fingerprint, Refusal, public_keys};

const MAX_REMEMBERED: usize = 256;
/// An issuer whose clock is a little ahead is forgiven. Expiry has no such allowance.
const NOT_BEFORE_LEEWAY_SECONDS: f64 = 5.0;

const EXPIRED: Refusal = Refusal("the JWT has expired");
const NOT_YET_VALID: Refusal = Refusal("the JWT is not valid yet");
const WRONG_CLAIMS: Refusal = Refusal("the JWT's `exp`, `aud` or `iss` is missing or wrong");

/// A key verifies one algorithm only, so that a public key can't be passed off as an HMAC secret.
pub(super) struct Key {
    pub(super) algorithm: Algorithm,
    pub(super) id: Option<String>,
    pub(super) material: DecodingKey,
}

#[derive(Default)]
pub(crate) struct Verifier {
    /// Accepted beside the default audience for the secret, and instead of it for public keys.
    pub(crate) audience: Option<String>,
    /// Required of tokens that a public key signed.
    pub(crate) issuer: Option<String>,
    keys: Vec<Key>,
    verified: Mutex<HashMap<Fingerprint, Lifetime>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Lifetime {
    exp: f64,
    nbf: Option<f64>,
}

impl Lifetime {
    fn covers(self, now: f64) -> Result<(), Refusal> {
        if now >= self.exp {
            Err(EXPIRED)
        } else if self.nbf.is_some_and(|nbf| now + NOT_BEFORE_LEEWAY_SECONDS < nbf) {
            Err(NOT_YET_VALID)
        } else {
            Ok(())
        }
    }
}

impl Verifier {
    pub(crate) fn add_secret(&mut self, secret: &[u8]) -> Result<(), CredentialError> {
        const TOO_SHORT: CredentialError = CredentialError("a JWT secret needs 32 bytes or more");
        if secret.len() < MIN_JWT_SECRET_LENGTH {
            return Err(TOO_SHORT);
        }
        let material = DecodingKey::from_secret(secret).map_err(|_| TOO_SHORT)?;
        self.add(vec![Key { algorithm: Algorithm::HS256, id: None, material }])
    }

    pub(crate) fn add_public_keys(&mut self, pem_or_jwks: &str) -> Result<(), CredentialError> {
        self.add(public_keys::parse(pem_or_jwks)?)
    }

    fn add(&mut self, keys: Vec<Key>) -> Result<(), CredentialError> {
        // Without a provider jsonwebtoken would panic, and only at the first request.
        CryptoProvider::try_get_default().ok_or(CredentialError(
            "jsonwebtoken was built with two crypto providers; install one as the default first",
        ))?;
        self.keys.extend(keys);
        Ok(())
    }

    pub(super) fn admit(&self, token: &[u8], id: Fingerprint, now: f64) -> Result<(), Refusal> {
        if let Some(lifetime) = self.verified().get(&id) {
            return lifetime.covers(now);
        }
        let lifetime = self.verify(token)?;
        lifetime.covers(now)?;
        let mut verified = self.verified();
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(id, lifetime);
        Ok(())
    }

    fn verified(&self) -> MutexGuard<'_, HashMap<Fingerprint, Lifetime>> {
        self.verified.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn verify(&self, token: &[u8]) -> Result<Lifetime, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| Refusal::UNKNOWN)?;
        let candidates = self.keys.iter().filter(|key| {
            key.algorithm == header.alg
                && (key.id.is_none() || header.kid.is_none() || key.id == header.kid)
        });
        let mut refusal = Refusal::UNKNOWN;
        for key in candidates {
            match jsonwebtoken::decode(token, &key.material, &self.validation(key.algorithm)) {
                Ok(data) => return Ok(data.claims),
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(_) => refusal = WRONG_CLAIMS,
            }
        }
        Err(refusal)
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        // `Lifetime::covers` judges time, the same way for a new token and a remembered one.
        validation.validate_exp = false;
        validation.set_required_spec_claims(&["exp", "aud"]);
        let audience = self.audience.as_deref().unwrap_or(AUDIENCE);
        if algorithm == Algorithm::HS256 {
            // The `token` command and the prober sign these, and know no outside issuer.
            validation.set_audience(&[audience, AUDIENCE]);
        } else {
            validation.set_audience(&[audience]);
            if let Some(issuer) = &self.issuer {
                validation.set_issuer(&[issuer]);
                validation.required_spec_claims.insert("iss".into());
            }
        }
        validation
    }
}

pub(super) fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::{Value, json};
    use sha2::{Digest, Sha256};

    use super::*;

    const SECRET: &[u8] = b"thirty-two bytes of secret, here";
    const AUD: &str = AUDIENCE;

    fn verifier() -> Verifier {
        let mut verifier = Verifier::default();
        verifier.add_secret(SECRET).unwrap();
        verifier
    }

    fn sign(algorithm: Algorithm, secret: &[u8], claims: &Value) -> String {
        let key = EncodingKey::from_secret(secret).unwrap();
        jsonwebtoken::encode(&Header::new(algorithm), claims, &key).unwrap()
    }

    fn admit(verifier: &Verifier, token: &str, now: f64) -> Result<(), Refusal> {
        verifier.admit(token.as_bytes(), Sha256::digest(token).into(), now)
    }

    #[test]
    fn claims_decide() {
        for (claims, expected) in [
            (json!({"aud": AUD, "exp": 1001}), Ok(())),
            (json!({"aud": ["other", AUD], "exp": 1000.5, "nbf": 1003}), Ok(())),
            (json!({"aud": AUD, "exp": 1000}), Err(EXPIRED)),
            (json!({"aud": AUD, "exp": 2000, "nbf": 1010}), Err(NOT_YET_VALID)),
            (json!({"aud": AUD, "exp": 2000, "nbf": "soon"}), Err(WRONG_CLAIMS)),
            (json!({"aud": AUD, "exp": "2000"}), Err(WRONG_CLAIMS)),
            (json!({"aud": AUD}), Err(WRONG_CLAIMS)),
            (json!({"exp": 2000}), Err(WRONG_CLAIMS)),
            (json!({"aud": [], "exp": 2000}), Err(WRONG_CLAIMS)),
            (json!({"aud": "other", "exp": 2000}), Err(WRONG_CLAIMS)),
        ] {
            let token = sign(Algorithm::HS256, SECRET, &claims);
            assert_eq!(admit(&verifier(), &token, 1000.0), expected, "{claims}");
        }
    }

    #[test]
    fn another_secret_or_algorithm_is_refused() {
        let claims = json!({"aud": AUD, "exp": 2000});
        let good = sign(Algorithm::HS256, SECRET, &claims);
        // The header is {"alg":"none"}.
        let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
        for token in [
            sign(Algorithm::HS256, &[b'x'; 32], &claims),
            sign(Algorithm::HS512, SECRET, &claims),
            unsigned,
        ] {
            assert_eq!(admit(&verifier(), &token, 1000.0), Err(Refusal::UNKNOWN), "{token}");
        }
    }

    #[test]
    fn a_repeated_token_needs_no_key_and_still_expires() {
        let mut verifier = verifier();
        let token = sign(Algorithm::HS256, SECRET, &json!({"aud": AUD, "exp": 2000}));
        assert_eq!(admit(&verifier, &token, 1000.0), Ok(()));
        verifier.keys.clear();
        assert_eq!(admit(&verifier, &token, 1999.9), Ok(()));
        assert_eq!(admit(&verifier, &token, 2000.0), Err(EXPIRED));
    }

    #[test]
    fn memory_of_tokens_is_bounded() {
        let verifier = verifier();
        for n in 0..3 * MAX_REMEMBERED {
            let token = sign(Algorithm::HS256, SECRET, &json!({"aud": AUD, "exp": 2000 + n}));
            assert_eq!(admit(&verifier, &token, 1000.0), Ok(()));
            assert!(verifier.verified().len() <= MAX_REMEMBERED);
        }
    }

    #[test]
    fn a_short_secret_is_refused() {
        assert!(Verifier::default().add_secret(&SECRET[1..]).is_err());
    }
}
