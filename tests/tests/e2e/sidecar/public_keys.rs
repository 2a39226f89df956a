//! JWTs from an outside issuer. The keys are made anew for each run.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use readiness_tests::{Sandbox, Sidecar, wait_for};
use serde_json::{Value, json};

use super::{now, status_for};

struct Issuer {
    algorithm: Algorithm,
    key: EncodingKey,
    private_pem: String,
    public_pem: String,
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

impl Issuer {
    fn new(algorithm: Algorithm) -> Self {
        type Load = fn(&[u8]) -> jsonwebtoken::errors::Result<EncodingKey>;
        let ecdsa = |curve| {
            let pair = EcdsaKeyPair::generate(curve).unwrap();
            let private = pair.to_pkcs8v1().unwrap().as_ref().to_vec();
            (private, pair.public_key().as_der(), EncodingKey::from_ec_pem as Load)
        };
        let (private, public, load) = match algorithm {
            Algorithm::RS256 => {
                let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let private = pair.as_der().unwrap().as_ref().to_vec();
                (private, pair.public_key().as_der(), EncodingKey::from_rsa_pem as Load)
            }
            Algorithm::ES256 => ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            Algorithm::ES384 => ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            _ => {
                let pair = Ed25519KeyPair::generate().unwrap();
                let private = pair.to_pkcs8v1().unwrap().as_ref().to_vec();
                (private, pair.public_key().as_der(), EncodingKey::from_ed_pem as Load)
            }
        };
        let private_pem = pem("PRIVATE KEY", &private);
        let public_pem = pem("PUBLIC KEY", public.unwrap().as_ref());
        Self { algorithm, key: load(private_pem.as_bytes()).unwrap(), private_pem, public_pem }
    }

    fn each_kind() -> [Self; 3] {
        [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA].map(Self::new)
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, self.algorithm).unwrap());
        jwk["kid"] = json!(self.algorithm);
        jwk
    }

    fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(self.algorithm);
        header.kid = Some(format!("{:?}", self.algorithm));
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }
}

fn claims() -> Value {
    json!({"aud": "readiness", "exp": now() + 3600})
}

fn start(sandbox: &Sandbox, keys: &str, flags: &[&str]) -> Sidecar {
    let file = sandbox.write("keys", keys);
    sandbox
        .home()
        .start_sidecar_with(|serve| serve.arg("--jwt-public-key-file").arg(file).args(flags))
}

#[test]
fn each_algorithm_works_from_pem_and_from_jwks() {
    let (issuers, strangers) = (Issuer::each_kind(), Issuer::each_kind());
    let pems = issuers.each_ref().map(|issuer| issuer.public_pem.as_str()).join("a comment\n");
    let mut jwks = Vec::from(issuers.each_ref().map(Issuer::jwk));
    jwks.extend([Issuer::new(Algorithm::ES384).jwk(), json!({"kty": "future"})]);
    for keys in [pems, format!("{:#}", json!({"keys": jwks}))] {
        let sandbox = Sandbox::new();
        let sidecar = start(&sandbox, &format!("\u{feff}{keys}").replace('\n', "\r\n"), &[]);
        for (issuer, stranger) in issuers.iter().zip(&strangers) {
            let statuses = [issuer, stranger].map(|it| status_for(&sidecar, &it.sign(&claims())));
            assert_eq!(statuses, [200, 401], "{:?} with {keys}", issuer.algorithm);
        }
    }
}

#[test]
fn a_public_key_is_no_hmac_secret_and_a_removed_key_stops_working() {
    let sandbox = Sandbox::new();
    let (old, new) = (Issuer::new(Algorithm::EdDSA), Issuer::new(Algorithm::EdDSA));
    let sidecar = start(&sandbox, &old.public_pem, &[]);
    let as_secret = EncodingKey::from_secret(old.public_pem.as_bytes()).unwrap();
    let confused = jsonwebtoken::encode(&Header::default(), &claims(), &as_secret).unwrap();
    let token = old.sign(&claims());
    assert_eq!([&confused, &token].map(|it| status_for(&sidecar, it)), [401, 200]);

    sandbox.write("keys", new.jwk().to_string());
    wait_for("the new key to work", || status_for(&sidecar, &new.sign(&claims())) == 200);
    assert_eq!(status_for(&sidecar, &token), 401);
}

#[test]
fn a_set_audience_and_issuer_are_required_and_our_own_tokens_still_work() {
    let sandbox = Sandbox::new();
    let issuer = Issuer::new(Algorithm::ES256);
    let sidecar =
        start(&sandbox, &issuer.public_pem, &["--jwt-audience", "ops", "--jwt-issuer", "idp"]);
    let exp = now() + 3600;
    for (claims, expected) in [
        (json!({"aud": "ops", "iss": "idp", "exp": exp}), 200),
        (json!({"aud": "readiness", "iss": "idp", "exp": exp}), 401),
        (json!({"aud": "ops", "iss": "other", "exp": exp}), 401),
        (json!({"aud": "ops", "exp": exp}), 401),
        (json!({"aud": "ops", "iss": "idp", "exp": exp, "nbf": exp - 60}), 401),
    ] {
        assert_eq!(status_for(&sidecar, &issuer.sign(&claims)), expected, "{claims}");
    }
    assert_eq!(status_for(&sidecar, sidecar.token()), 200);
}

#[test]
fn a_file_with_no_usable_public_key_stops_the_start() {
    let sandbox = Sandbox::new();
    let issuer = Issuer::new(Algorithm::ES256);
    let mut private_jwk = issuer.jwk();
    private_jwk["d"] = json!("AAAA");
    // A modulus of 1024 bits, in PKCS #1 and as a JWK.
    let short =
        [&[0x30, 0x81, 0x89, 2, 0x81, 0x81, 0][..], &[0xFF; 128], &[2, 3, 1, 0, 1]].concat();
    let short_jwk = json!({"kty": "RSA", "e": "AQAB", "n": "_".repeat(170) + "8"});
    for (keys, cause) in [
        (issuer.private_pem.clone(), "private key"),
        (private_jwk.to_string(), "private key"),
        (Issuer::new(Algorithm::ES384).public_pem, "found no RSA, P-256 or Ed25519"),
        (json!({"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}).to_string(), "found no"),
        (issuer.public_pem[..60].to_owned(), "found no"),
        (String::new(), "found no"),
        (pem("RSA PUBLIC KEY", &short), "2048 to 8192 bits"),
        (short_jwk.to_string(), "2048 to 8192 bits"),
        ("{\"keys\": [".to_owned(), "not valid JSON"),
        (issuer.public_pem.repeat(33), "more than 32"),
        (" ".repeat(300_000), "is larger than"),
    ] {
        let serve = sandbox.server(&["--jwt-public-key-file"]).arg(sandbox.write("keys", keys));
        let message = serve.run().expect_code(3).stderr;
        assert!(message.contains(cause) && message.contains("--jwt-public-key-file"), "{message}");
    }
}
