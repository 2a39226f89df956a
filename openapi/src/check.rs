//! The verdict that every check has.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Detail, Status};

/// What every check has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Check {
    /// `ok` or `degraded`.
    pub status: Status,
    /// Why. An `ok` check may have one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Since when the status and detail have been so. Null if that is not known.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// The detail is about another profile that the gateway serves, and not about the home's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_profile: bool,
}

impl Check {
    /// Nothing is wrong.
    #[doc(hidden)]
    pub const fn ok() -> Self {
        Self { status: Status::Ok, detail: None, since: None, other_profile: false }
    }

    /// Nothing is wrong, but there is something to know.
    #[doc(hidden)]
    pub const fn noted(detail: Detail) -> Self {
        Self { status: Status::Ok, detail: Some(detail), since: None, other_profile: false }
    }

    /// Something is wrong.
    #[doc(hidden)]
    pub const fn degraded(detail: Detail) -> Self {
        Self { status: Status::Degraded, detail: Some(detail), since: None, other_profile: false }
    }

    /// Whether the status is `ok`.
    pub const fn is_ok(&self) -> bool {
        self.status.is_ok()
    }
}
