//! Tells a request that was made on this machine from one that a proxy has passed on.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Version, header};
use readiness_api::internal::is_loopback;

/// A proxy adds a header of its own, or passes on the name that its client asked for. nginx does neither by default,
/// but speaks HTTP/1.0.
pub(super) fn is_direct(version: Version, headers: &HeaderMap) -> bool {
    let is_a_proxys = |name: &HeaderName| {
        matches!(name.as_str(), "forwarded" | "via" | "x-real-ip")
            || name.as_str().starts_with("x-forwarded-")
    };
    let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    version != Version::HTTP_10
        && !headers.keys().any(is_a_proxys)
        && host.is_some_and(|it| is_loopback(it.host()))
}
