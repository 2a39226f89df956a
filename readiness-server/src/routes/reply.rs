//! Builds responses. Every refusal is JSON, in the shape that Hermes gives.

use std::sync::LazyLock;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use readiness_api::ErrorBody;

use crate::auth::Refusal;
use crate::publish;

const JSON: HeaderValue = HeaderValue::from_static("application/json; charset=utf-8");

pub(super) fn new(
    status: StatusCode,
    content_type: HeaderValue,
    body: impl Into<Body>,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response
}

pub(super) fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    new(status, JSON, body)
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    json(status, publish::json(&ErrorBody::new(code, message)))
}

pub(super) fn unauthorized(refusal: Refusal) -> Response {
    static BODY: LazyLock<Bytes> =
        LazyLock::new(|| publish::json(&ErrorBody::new("invalid_api_key", "Invalid API key")));
    let challenge = HeaderValue::from_static(match refusal {
        Refusal::NO_BEARER => r#"Bearer realm="readiness""#,
        _ => r#"Bearer realm="readiness", error="invalid_token""#,
    });
    let mut response = json(StatusCode::UNAUTHORIZED, BODY.clone());
    response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    response
}

pub(super) fn bad_range() -> Response {
    error(StatusCode::BAD_REQUEST, "invalid_range", "The range must be 24h, 7d, 30d or 90d")
}

pub(super) fn not_found() -> Response {
    error(StatusCode::NOT_FOUND, "not_found", "No such route; see /openapi.json")
}

/// axum adds the `Allow` header.
pub(super) fn method_not_allowed() -> Response {
    error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "Use GET")
}

pub(super) fn internal_error() -> Response {
    error(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "See the log")
}

/// Replaces the plain text with which tower-http refuses a large body. Other responses pass through.
pub(super) fn with_json_for_413<B>(response: Response<B>) -> Response
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    match response.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => error(status, "body_too_large", "Send no body"),
        _ => response.map(Body::new),
    }
}
