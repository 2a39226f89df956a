//! What is known of a degraded check that no report may hold.

use serde::{Deserialize, Serialize};

use crate::Detail;

/// Why a check is degraded. No cause ever reaches a client of the sidecar.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// The check's name.
    pub check: String,
    /// The profile that it is about, unless that is the home's own.
    pub profile: Option<String>,
    /// The job or the like that it is about, with the gravest of that one's faults. Each is paged by itself.
    pub subject: Option<(String, Detail)>,
    /// Not redacted, and not cut to a line.
    pub text: String,
    /// The text is the gateway's or its user's, and may hold a secret. Only the prober can redact it, so it is
    /// never logged.
    pub is_quote: bool,
}

impl Cause {
    /// One in our own words.
    pub fn own(check: &str, text: String) -> Self {
        Self { check: check.into(), profile: None, subject: None, text, is_quote: false }
    }

    /// One in the gateway's words.
    pub fn quote(check: &str, text: String) -> Self {
        Self { is_quote: true, ..Self::own(check, text) }
    }

    /// Its text, with its profile.
    pub fn for_log(&self) -> String {
        let place = self.profile.as_ref().map(|name| format!("profile {name}: "));
        place.unwrap_or_default() + &self.text
    }
}
