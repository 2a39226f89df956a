//! Gathers credentials from the environment and from files, and follows changes to the files.
//!
//! A source that goes bad stops admitting anybody, and leaves the others working.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use readiness_probes::files::{self, Stamp};
use readiness_probes::token::{self, TokenError};
use readiness_probes::{ApiSettings, GatewayKind, Home, secret};
use secrecy::ExposeSecret;

use super::Failure;
use super::args::{Common, Serving, When};
use crate::auth::{Authenticator, Credentials};

pub(super) const POLL: Duration = Duration::from_secs(1);
/// A fault such as a lack of descriptors ends with no change to any file.
const RETRY: Duration = Duration::from_secs(30);
const TOKEN_VARIABLE: &str = "READINESS_TOKEN";
const MAX_KEY_FILE_BYTES: u64 = 256 * 1024;

pub(super) struct Secrets {
    state_dir: PathBuf,
    public_key_file: Option<PathBuf>,
    audience: Option<String>,
    issuer: Option<String>,
    /// Set if the gateway's own key is accepted.
    gateway_home: Option<Home>,
    gateway_key_is_local: bool,
    /// The files as they were when last read.
    stamps: Vec<Option<Stamp>>,
    retry_at: Option<Instant>,
    /// What was last said, so that each thing is said once.
    logged: BTreeSet<String>,
}

#[derive(Default)]
struct Loaded {
    credentials: Credentials,
    accepted: Vec<&'static str>,
    /// Faults in what the operator set. They stop a start.
    mistakes: Vec<String>,
    /// Faults in the default source, which a read-only container doesn't have.
    troubles: Vec<String>,
}

impl Secrets {
    /// Opens no file in the gateway's home, where a stalled mount could hold up the start.
    pub(super) fn new(
        common: &Common,
        serving: &Serving,
    ) -> Result<(Self, Authenticator), Failure> {
        let accept_gateway_key =
            common.status_file.is_none() && serving.accept_gateway_key.holds_on(common.listen);
        let secrets = Self {
            state_dir: common.state_dir(),
            public_key_file: serving.jwt_public_key_file.clone(),
            audience: serving.jwt_audience.clone(),
            issuer: serving.jwt_issuer.clone(),
            gateway_home: accept_gateway_key
                .then(|| common.home())
                .filter(|home| home.kind() == GatewayKind::Hermes),
            gateway_key_is_local: serving.accept_gateway_key == When::Loopback,
            stamps: Vec::new(),
            retry_at: None,
            logged: BTreeSet::new(),
        };
        let loaded = secrets.load_own();
        match loaded.mistakes.into_iter().next() {
            Some(mistake) => Err(Failure(mistake)),
            None => Ok((secrets, Authenticator::new(loaded.credentials))),
        }
    }

    /// Reads everything again if a file has changed, or if the last reading had a fault.
    pub(super) fn refresh(&mut self, auth: &Authenticator) {
        let stamps: Vec<_> = self.files().map(|file| Stamp::at(&file)).collect();
        if stamps == self.stamps && self.retry_at.is_none_or(|at| Instant::now() < at) {
            return;
        }
        let mut loaded = self.load_own();
        let key = self.gateway_home.as_ref().and_then(|home| ApiSettings::read(home).key);
        let add = match self.gateway_key_is_local {
            true => Credentials::set_local_token,
            false => Credentials::add_token,
        };
        if key.is_some_and(|key| add(&mut loaded.credentials, key.expose_secret()).is_ok()) {
            loaded.accepted.push("the gateway's API_SERVER_KEY");
        }
        let faulty = !loaded.mistakes.is_empty() || !loaded.troubles.is_empty();
        self.retry_at = faulty.then(|| Instant::now() + RETRY);
        self.stamps = stamps;
        auth.replace(std::mem::take(&mut loaded.credentials));
        self.log(loaded);
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let named = [TOKEN_VARIABLE, token::SECRET_VARIABLE]
            .map(|name| std::env::var_os(format!("{name}_FILE")).map(PathBuf::from));
        let own = [Some(token::secret_path(&self.state_dir)), self.public_key_file.clone()];
        let gateway = ApiSettings::FILES.map(|name| Some(self.gateway_home.as_ref()?.join(name)));
        [named, own, gateway].into_iter().flatten().flatten()
    }

    fn load_own(&self) -> Loaded {
        let mut loaded = Loaded::default();
        let Loaded { credentials, accepted, mistakes, troubles } = &mut loaded;
        credentials.jwt.audience.clone_from(&self.audience);
        credentials.jwt.issuer.clone_from(&self.issuer);

        match secret::from_env(TOKEN_VARIABLE) {
            Ok(None) => {}
            Ok(Some(token)) => match credentials.add_token(token.expose_secret()) {
                Ok(()) => accepted.push(TOKEN_VARIABLE),
                Err(error) => mistakes.push(format!("{TOKEN_VARIABLE}: {error}")),
            },
            Err(error) => mistakes.push(error.to_string()),
        }
        match token::signing_secret_or_create(&self.state_dir) {
            Ok(secret) => match credentials.jwt.add_secret(secret.expose_secret().as_bytes()) {
                Ok(()) => {
                    credentials.signing_secret = Some(secret);
                    accepted.push("JWTs from `readiness-server token`");
                }
                Err(error) => mistakes.push(format!("{}: {error}", token::SECRET_VARIABLE)),
            },
            Err(TokenError::Variable(error)) => mistakes.push(error.to_string()),
            Err(error) => troubles.push(error.to_string()),
        }
        if let Some(path) = &self.public_key_file {
            let added = files::read_text(path, MAX_KEY_FILE_BYTES)
                .map_err(|error| format!("the file {error}"))
                .and_then(|text| credentials.jwt.add_public_keys(&text).map_err(|e| e.to_string()));
            match added {
                Ok(()) => accepted.push("JWTs for the public keys"),
                Err(cause) => mistakes.push(format!(
                    "--jwt-public-key-file (READINESS_JWT_PUBLIC_KEY_FILE): {cause}"
                )),
            }
        }
        loaded
    }

    fn log(&mut self, loaded: Loaded) {
        let mut lines: BTreeSet<_> = loaded.mistakes.into_iter().chain(loaded.troubles).collect();
        let summary = format!("accepting as bearers: {}", loaded.accepted.join("; "));
        lines.insert(if loaded.accepted.is_empty() {
            format!(
                "no usable credential, so /health/detailed, /health/history and /metrics are closed; \
                 to open them, set {TOKEN_VARIABLE} or {}, or give a writable --state-dir",
                token::SECRET_VARIABLE
            )
        } else {
            summary.clone()
        });
        for line in lines.difference(&self.logged) {
            if *line == summary {
                tracing::info!("{line}");
            } else {
                tracing::warn!("{line}");
            }
        }
        self.logged = lines;
    }
}
