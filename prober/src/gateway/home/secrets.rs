//! Learning a gateway's secrets, so that no page or log repeats one.

use readiness_probes::{Home, dotenv, files};

use crate::gateway::Product;
use crate::sys::redact;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MOST_FILES: usize = 500;

pub(super) fn remember<P: Product>(home: &Home) {
    let prefix = glob::Pattern::escape(&home.path().to_string_lossy());
    let found = P::WITH_SECRETS.iter().flat_map(|it| glob::glob(&format!("{prefix}/{it}")));
    for path in found.flatten().flatten().take(MOST_FILES) {
        let text = files::read_text(&path, MAX_FILE_BYTES).unwrap_or_default();
        match path.to_string_lossy().rsplit('.').next() {
            Some("env") => redact::remember_dotenv(dotenv::parse(&text)),
            Some("key") => redact::remember(&text),
            _ => redact::remember_settings(&text),
        }
    }
    P::texts_with_secrets(home).iter().for_each(|text| redact::remember_settings(text));
}
