//! The body of a refusal.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a request was refused, in the shape that Hermes gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ErrorBody {
    /// The cause.
    pub error: ErrorCause,
}

/// The cause of a refusal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ErrorCause {
    /// A fixed phrase for a person.
    pub message: String,
    /// Always `invalid_request_error`.
    #[serde(rename = "type")]
    pub kind: String,
    /// `invalid_api_key`, `invalid_range`, `not_found`, `method_not_allowed`, `body_too_large` or `internal_error`.
    pub code: String,
}

impl ErrorBody {
    /// A refusal of something that the client asked.
    #[doc(hidden)]
    pub fn new(code: &str, message: &str) -> Self {
        let kind = "invalid_request_error".into();
        Self { error: ErrorCause { message: message.into(), kind, code: code.into() } }
    }
}
