//! The HTTP routes. A request reads the snapshot and does no I/O.
//!
//! Every path is fixed and no reply waits, so a table and a plain function do the routing. A router
//! costs several allocations a request, and that shows beside nginx.

mod metrics;
mod page;
mod reply;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use readiness_api::{ErrorBody, OPENAPI_JSON, Report};
use tower::util::ServiceFn;
use tower::{Service, ServiceBuilder};
use tower_http::set_header::response::{SetResponseHeader, SetResponseHeaderLayer};

use self::reply::Reply;
use crate::auth::{Gate, Refusal};
use crate::publish::{Publisher, Snapshot, json};

const PROMETHEUS: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");
const NO_SNIFF: HeaderValue = HeaderValue::from_static("nosniff");
/// No route reads a body, but some probers send a small one.
const MAX_BODY_BYTES: u64 = 1024;

/// The future of [`Routes::respond`], which tower-http does not let us name directly.
type Responding = <WithHeader<WithHeader<Bare>> as Service<Request<()>>>::Future;
type WithHeader<S> = SetResponseHeader<S, HeaderValue>;
type Bare = ServiceFn<fn(Request<()>) -> Ready<Result<Response, Infallible>>>;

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
pub struct Routes(Arc<Shared>);

#[derive(Clone, Copy)]
enum Route {
    /// 200 or 503, by the answer to a question.
    Probe(fn(&Snapshot) -> bool),
    /// Needs a bearer.
    Guarded(fn(&Shared) -> Reply),
    /// Holds no gateway data.
    Fixed(fn() -> Reply),
}

const TABLE: [(&str, Route); 9] = [
    ("/health", Route::Probe(|snapshot| snapshot.live)),
    ("/v1/health", Route::Probe(|snapshot| snapshot.live)),
    ("/readyz", Route::Probe(|snapshot| snapshot.ready)),
    ("/livez", Route::Probe(|snapshot| snapshot.working)),
    ("/health/detailed", Route::Guarded(detailed)),
    ("/health/history", Route::Guarded(history)),
    ("/metrics", Route::Guarded(metrics)),
    ("/status", Route::Fixed(page::serve)),
    ("/openapi.json", Route::Fixed(|| Reply::json(StatusCode::OK, OPENAPI_JSON))),
];

impl Routes {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(shared)
    }

    /// The reply, with the headers that every one has. These layers allocate nothing.
    pub(crate) fn respond<B>(&self, request: Request<B>) -> Responding {
        ServiceBuilder::new()
            .layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, NO_STORE))
            .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, NO_SNIFF))
            .service_fn(|request| ready(Ok(self.route(request))))
            .call(request)
    }

    fn route<B>(&self, request: Request<B>) -> Response {
        let (head, _unread) = request.into_parts();
        let answer = || self.answer(&head.method, head.uri.path(), &head.headers);
        let reply = catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(|_| {
            Reply::error(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "See the log")
        });
        reply.into_response(&head.method, head.headers)
    }

    fn answer(&self, method: &Method, path: &str, headers: &HeaderMap) -> Reply {
        if declared_length(headers).is_some_and(|length| length > MAX_BODY_BYTES) {
            return Reply::error(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "Send no body");
        }
        let Some(&(_, route)) = TABLE.iter().find(|(known, _)| *known == path) else {
            let advice = "No such route; see /openapi.json";
            return Reply::error(StatusCode::NOT_FOUND, "not_found", advice);
        };
        match (route, method) {
            // HAProxy asks with OPTIONS unless told otherwise.
            (Route::Probe(question), &Method::GET | &Method::HEAD | &Method::OPTIONS) => {
                probe(&self.0.snapshot(), question)
            }
            (Route::Guarded(reply), &Method::GET | &Method::HEAD) => {
                self.0.gate.admit(headers).map_or_else(unauthorized, |()| reply(&self.0))
            }
            (Route::Fixed(reply), &Method::GET | &Method::HEAD) => reply(),
            (Route::Probe(_), _) => wrong_method("GET,HEAD,OPTIONS"),
            (Route::Guarded(_) | Route::Fixed(_), _) => wrong_method("GET,HEAD"),
        }
    }
}

fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn probe(snapshot: &Snapshot, question: fn(&Snapshot) -> bool) -> Reply {
    let answer = question(snapshot);
    let status = if answer { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Reply::json(status, snapshot.health(answer))
}

fn detailed(shared: &Shared) -> Reply {
    Reply::json(StatusCode::OK, shared.snapshot().detailed.clone())
}

fn history(shared: &Shared) -> Reply {
    let body = shared.snapshot().history.get_or_init(|| json(&shared.publisher.history())).clone();
    Reply::json(StatusCode::OK, body)
}

fn metrics(shared: &Shared) -> Reply {
    let text = metrics::render(&shared.snapshot(), shared.gate.refusals());
    Reply::new(StatusCode::OK, PROMETHEUS, text)
}

fn unauthorized(refusal: Refusal) -> Reply {
    static BODY: LazyLock<Bytes> =
        LazyLock::new(|| json(&ErrorBody::new("invalid_api_key", "Invalid API key")));
    let challenge = match refusal {
        Refusal::NO_BEARER => r#"Bearer realm="readiness""#,
        _ => r#"Bearer realm="readiness", error="invalid_token""#,
    };
    Reply::json(StatusCode::UNAUTHORIZED, BODY.clone()).with(header::WWW_AUTHENTICATE, challenge)
}

fn wrong_method(allowed: &'static str) -> Reply {
    Reply::error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "Use GET")
        .with(header::ALLOW, allowed)
}

impl<B> Service<Request<B>> for Routes {
    type Response = Response;
    type Error = Infallible;
    type Future = Responding;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.respond(request)
    }
}

/// Takes only its own paths, so the app keeps its fallback.
impl<S: Clone + Send + Sync + 'static> From<Routes> for Router<S> {
    fn from(routes: Routes) -> Self {
        let paths = TABLE.map(|(path, _)| path);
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
