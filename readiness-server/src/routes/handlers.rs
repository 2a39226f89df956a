//! What each route answers. A handler reads the snapshot and does no I/O.

use std::future::ready;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use jiff::Timestamp;
use readiness_api::OPENAPI_JSON;

use super::{Shared, metrics, reply};
use crate::publish::history::Range;
use crate::publish::json;

const PROMETHEUS: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

/// The state, for a request with a valid bearer. An extractor runs after the method is matched, so a
/// wrong method gets 405 and not 401.
pub(super) struct Authorized(Arc<Shared>);

impl FromRequestParts<Arc<Shared>> for Authorized {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Response> {
        shared.auth.admit(parts.version, &parts.headers).map_err(reply::unauthorized)?;
        Ok(Self(Arc::clone(shared)))
    }
}

/// A route that needs no token, and answers 200 or 503.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    Health,
    Readyz,
    Livez,
}

impl Probe {
    pub(super) fn answer(self, shared: &Shared) -> Response {
        let snapshot = shared.snapshot();
        let answer = match self {
            Self::Health => snapshot.live,
            Self::Readyz => snapshot.ready,
            Self::Livez => snapshot.working,
        };
        let status = if answer { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        reply::json(status, snapshot.health(answer))
    }

    /// HAProxy asks with OPTIONS unless it is told otherwise.
    pub(super) fn route(self) -> MethodRouter<Arc<Shared>> {
        let handler = move |State(shared): State<Arc<Shared>>| ready(self.answer(&shared));
        get(handler).options(handler)
    }
}

pub(super) fn report(shared: &Shared) -> Response {
    reply::json(StatusCode::OK, shared.snapshot().detailed.clone())
}

pub(super) async fn detailed(Authorized(shared): Authorized) -> Response {
    report(&shared)
}

pub(super) async fn history(Authorized(shared): Authorized, RawQuery(query): RawQuery) -> Response {
    let mut parameters = query.as_deref().unwrap_or_default().split('&');
    let name = parameters.find_map(|it| it.strip_prefix("range=")).unwrap_or(Range::ALL[0].name);
    let Some(place) = Range::ALL.iter().position(|it| it.name.eq_ignore_ascii_case(name)) else {
        return reply::bad_range();
    };
    let make = || json(&shared.publisher.history(Range::ALL[place]));
    reply::json(StatusCode::OK, shared.snapshot().history[place].get_or_init(make).clone())
}

pub(super) async fn fleet(Authorized(shared): Authorized) -> Response {
    reply::json(StatusCode::OK, shared.fleet.at(Timestamp::now()).body.clone())
}

pub(super) async fn metrics(Authorized(shared): Authorized) -> Response {
    let fleet = shared.fleet.at(Timestamp::now());
    let text = metrics::render(&shared.snapshot(), shared.auth.refusals())
        + fleet.metrics.get_or_init(|| metrics::fleet::render(&fleet.fleet));
    reply::new(StatusCode::OK, PROMETHEUS, text)
}

#[cfg(feature = "sidecar")]
pub(super) async fn sign_in(
    State(shared): State<Arc<Shared>>,
    headers: axum::http::HeaderMap,
) -> Response {
    shared.auth.sign_in(&headers).map_or_else(reply::unauthorized, |token| {
        reply::json(StatusCode::OK, json(&serde_json::json!({"token": token})))
    })
}

pub(super) async fn openapi() -> Response {
    reply::json(StatusCode::OK, OPENAPI_JSON)
}
