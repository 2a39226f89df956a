//! The HTTP routes. A request reads the snapshot and does no I/O.

mod metrics;
mod page;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, get, on};
use axum::{BoxError, Router};
use bytes::Bytes;
use readiness_api::{ErrorBody, OPENAPI_JSON, Report};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::set_header::SetResponseHeaderLayer;

use crate::auth::{Gate, Refusal};
use crate::publish::{Publisher, Snapshot, json};

const JSON: HeaderValue = HeaderValue::from_static("application/json; charset=utf-8");
const PROMETHEUS: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");
const NO_SNIFF: HeaderValue = HeaderValue::from_static("nosniff");
/// No route reads a body, but some probers send a small one.
const MAX_BODY_BYTES: usize = 1024;

/// What the routes answer from.
pub(crate) struct Shared {
    pub(crate) publisher: Publisher,
    pub(crate) gate: Gate,
}

impl Shared {
    pub(crate) fn new(first: Report, gate: Gate) -> Arc<Self> {
        Arc::new(Self { publisher: Publisher::new(first), gate })
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.publisher.snapshot(Instant::now())
    }
}

/// `/health`, `/readyz`, `/health/detailed` and the other routes, as a [`tower::Service`].
///
/// Give it to [`Router::merge`], or serve it alone. A clone shares the original's state.
#[derive(Clone)]
pub struct Routes(Router);

impl Routes {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let router = table()
            .into_iter()
            .fold(Router::new(), |router, (path, route)| router.route(path, route))
            .method_not_allowed_fallback(async || {
                error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "Use GET")
            })
            .fallback(async || {
                error(StatusCode::NOT_FOUND, "not_found", "No such route; see /openapi.json")
            });
        Self(router.with_state(shared))
    }
}

fn table() -> [(&'static str, MethodRouter<Arc<Shared>>); 9] {
    [
        ("/health", probe(|snapshot| snapshot.live)),
        ("/v1/health", probe(|snapshot| snapshot.live)),
        ("/readyz", probe(|snapshot| snapshot.ready)),
        ("/livez", probe(|snapshot| snapshot.working)),
        ("/health/detailed", get(detailed)),
        ("/health/history", get(history)),
        ("/metrics", get(metrics)),
        ("/status", get(page::serve)),
        ("/openapi.json", get(async || reply(StatusCode::OK, JSON, OPENAPI_JSON))),
    ]
}

/// HAProxy asks with OPTIONS unless told otherwise.
fn probe(question: fn(&Snapshot) -> bool) -> MethodRouter<Arc<Shared>> {
    let methods = MethodFilter::GET.or(MethodFilter::OPTIONS);
    on(methods, move |State(shared): State<Arc<Shared>>| async move {
        let snapshot = shared.snapshot();
        let answer = question(&snapshot);
        let status = if answer { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        reply(status, JSON, snapshot.health(answer))
    })
}

async fn detailed(Admitted(shared): Admitted) -> Response {
    reply(StatusCode::OK, JSON, shared.snapshot().detailed.clone())
}

async fn history(Admitted(shared): Admitted) -> Response {
    let body = shared.snapshot().history.get_or_init(|| json(&shared.publisher.history())).clone();
    reply(StatusCode::OK, JSON, body)
}

async fn metrics(Admitted(shared): Admitted) -> Response {
    reply(StatusCode::OK, PROMETHEUS, metrics::render(&shared.snapshot(), shared.gate.refusals()))
}

/// The state, for a request with a valid bearer.
struct Admitted(Arc<Shared>);

impl FromRequestParts<Arc<Shared>> for Admitted {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Response> {
        shared.gate.admit(&parts.headers).map_err(unauthorized)?;
        Ok(Self(Arc::clone(shared)))
    }
}

fn unauthorized(refusal: Refusal) -> Response {
    static BODY: LazyLock<Bytes> =
        LazyLock::new(|| json(&ErrorBody::new("invalid_api_key", "Invalid API key")));
    let challenge = match refusal {
        Refusal::NO_BEARER => r#"Bearer realm="readiness""#,
        _ => r#"Bearer realm="readiness", error="invalid_token""#,
    };
    let mut response = reply(StatusCode::UNAUTHORIZED, JSON, BODY.clone());
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    response
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    reply(status, JSON, json(&ErrorBody::new(code, message)))
}

fn reply(status: StatusCode, content_type: HeaderValue, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    response
}

impl<B> Service<Request<B>> for Routes
where
    B: HttpBody<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // Round the router the layers are plain structs. `Router::layer` would box each of them,
        // and clone the boxes for every request.
        let service = ServiceBuilder::new()
            .map_response(|response: Response<_>| response.map(Body::new))
            .layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, NO_STORE))
            .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, NO_SNIFF))
            .layer(CatchPanicLayer::new())
            .layer(RequestBodyLimitLayer::new(MAX_BODY_BYTES))
            .service(self.0.clone());
        Box::pin(service.oneshot(request))
    }
}

/// Takes only its own paths, so the app keeps its fallback.
impl<S: Clone + Send + Sync + 'static> From<Routes> for Router<S> {
    fn from(routes: Routes) -> Self {
        let paths = table().map(|(path, _)| path);
        paths.into_iter().fold(Self::new(), |app, path| app.route_service(path, routes.clone()))
    }
}

impl std::fmt::Debug for Routes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
