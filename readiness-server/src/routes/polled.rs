//! The routes that are asked all day, answered ahead of the router.
//!
//! The router and its layers take more instructions than the rest of such a request. They still answer every
//! other form of it, such as a HEAD or one with a body, and a test holds the two to the same replies.

use axum::http::{Method, Request, header};
use axum::response::Response;

use super::handlers::{self, Probe};
use super::{NO_SNIFF, NO_STORE, Shared, reply};

pub(super) fn answer(shared: &Shared, request: &Request<()>) -> Option<Response> {
    let headers = request.headers();
    if request.method() != Method::GET || headers.contains_key(header::CONTENT_LENGTH) {
        return None;
    }
    let mut response = match request.uri().path() {
        "/health" | "/v1/health" => Probe::Health.answer(shared),
        "/readyz" => Probe::Readyz.answer(shared),
        "/livez" => Probe::Livez.answer(shared),
        "/health/detailed" => match shared.auth.admit(request.version(), headers) {
            Ok(()) => handlers::report(shared),
            Err(refusal) => reply::unauthorized(refusal),
        },
        _ => return None,
    };
    response.headers_mut().insert(header::CACHE_CONTROL, NO_STORE);
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, NO_SNIFF);
    Some(response)
}
