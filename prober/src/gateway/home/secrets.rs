//! Learning a gateway's secrets, so that no page or log repeats one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use readiness_probes::{Home, dotenv, files};

use super::{GatewayHome, ReadSecrets};
use crate::gateway::Product;
use crate::sys::redact::{self, secrets_in_dotenv, secrets_in_settings};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MOST_FILES: usize = 500;
/// A job's reply has a limit.
const MAX_REPLY_BYTES: usize = 400_000;

/// Call it on a thread that may block, and that has no runtime.
pub(super) fn remember<P: Product>(home: &GatewayHome<P>) -> Result<()> {
    let secrets = match home.owner().account {
        None => Ok(read::<P>(&home.0)),
        Some(_) => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(home.run(ReadSecrets {})),
    };
    secrets?.iter().for_each(|secret| redact::remember(secret));
    Ok(())
}

pub(super) fn read<P: Product>(home: &Home) -> Vec<String> {
    let mut secrets = BTreeSet::new();
    P::texts_with_secrets(home).iter().for_each(|text| secrets.extend(secrets_in_settings(text)));
    for path in files::<P>(home) {
        let text = files::read_text(&path, MAX_FILE_BYTES).unwrap_or_default();
        match path.to_string_lossy().rsplit('.').next() {
            Some("env") => secrets.extend(secrets_in_dotenv(dotenv::parse(&text))),
            Some("key") => secrets.extend([text]),
            _ => secrets.extend(secrets_in_settings(&text)),
        }
    }
    // The longest are left out first, since those have a shape by which they are hidden anyway.
    let (mut secrets, mut bytes) = (Vec::from_iter(secrets), 0);
    secrets.sort_by_key(String::len);
    secrets.retain(|it| {
        bytes += it.len() + 3;
        bytes < MAX_REPLY_BYTES
    });
    secrets
}

/// The files in the home that may have secrets.
pub(crate) fn files<P: Product>(home: &Home) -> impl Iterator<Item = PathBuf> {
    let prefix = glob::Pattern::escape(&home.path().to_string_lossy());
    let found = P::WITH_SECRETS.iter().flat_map(move |it| glob::glob(&format!("{prefix}/{it}")));
    found.flatten().flatten().take(MOST_FILES)
}

pub(crate) fn has_any(path: &Path) -> bool {
    let text = files::read_text(path, MAX_FILE_BYTES).unwrap_or_default();
    let is_secret =
        |(name, value): (&String, &String)| redact::is_secret_name(name) && !value.is_empty();
    match path.to_string_lossy().rsplit('.').next() {
        Some("env") => dotenv::parse(&text).iter().any(is_secret),
        Some("key") => !text.is_empty(),
        _ => redact::names_a_secret(&text),
    }
}
