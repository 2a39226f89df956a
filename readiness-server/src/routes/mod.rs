//! The HTTP routes, as an axum router inside tower-http layers.

mod handlers;
mod metrics;
mod page;
mod polled;
mod reply;

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderValue, Request, header};
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get};
use futures_util::future::Either;
use readiness_api::Report;
use tower::{Service, ServiceBuilder};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::set_header::SetResponseHeaderLayer;

use crate::auth::Authenticator;
use crate::publish::fleet::LatestFleet;
use crate::publish::{Publisher, Snapshot};

const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");
const NO_SNIFF: HeaderValue = HeaderValue::from_static("nosniff");
const FLEET: &str = "/fleet";
/// No route reads a body, but some probers send a small one.
const MAX_BODY_BYTES: usize = 1024;

/// What the routes answer from.
pub(crate) struct Shared {
    pub(crate) publisher: Publisher,
    pub(crate) fleet: LatestFleet,
    pub(crate) auth: Authenticator,
}

impl Shared {
    pub(crate) fn new(first: Report, auth: Authenticator) -> Arc<Self> {
        Arc::new(Self { publisher: Publisher::new(first), fleet: LatestFleet::default(), auth })
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.publisher.snapshot(Instant::now())
    }
}

/// `/health`, `/readyz`, `/health/detailed` and the other routes, as a [`tower::Service`].
///
/// Give it to [`Router::merge`], or serve it alone. A clone shares the original's state.
#[derive(Clone)]
pub struct Routes {
    router: Router,
    shared: Arc<Shared>,
}

/// This is a list because a `Router` cannot name its paths, and merging needs them.
fn endpoints() -> [(&'static str, MethodRouter<Arc<Shared>>); 10] {
    use handlers::{Probe, detailed, fleet, history, metrics, openapi};
    [
        ("/health", Probe::Health.route()),
        ("/v1/health", Probe::Health.route()),
        ("/readyz", Probe::Readyz.route()),
        ("/livez", Probe::Livez.route()),
        ("/health/detailed", get(detailed)),
        ("/health/history", get(history)),
        (FLEET, get(fleet)),
        ("/metrics", get(metrics)),
        ("/status", get(page::serve)),
        ("/openapi.json", get(openapi)),
    ]
}

impl Routes {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let router = endpoints()
            .into_iter()
            .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
            // Relative, to work under a proxy's prefix. An app that merges the routes keeps these paths.
            .route("/", get(async || Redirect::temporary("status")))
            .route("/status/", get(async || Redirect::temporary("../status")))
            .method_not_allowed_fallback(async || reply::method_not_allowed())
            .fallback(async || reply::not_found());
        // The status page's own, and no part of the API.
        #[cfg(feature = "sidecar")]
        let router = router.route(
            "/status/sign-in",
            axum::routing::post(handlers::sign_in).fallback(async || reply::not_found()),
        );
        Self { router: router.with_state(Arc::clone(&shared)), shared }
    }

    /// Answers a request whose body has been dropped.
    pub(crate) fn respond(
        &self,
        request: Request<()>,
    ) -> impl Future<Output = Result<Response, Infallible>> + Send + use<> {
        match polled::answer(&self.shared, &request) {
            Some(response) => Either::Left(ready(Ok(response))),
            // Boxed, since its size would otherwise be that of every reply's future.
            None => Either::Right(Box::pin(self.route(request))),
        }
    }

    /// The layers wrap the whole router. `Router::layer` would box them for each route, and would
    /// clone that box for each request.
    fn route(
        &self,
        request: Request<()>,
    ) -> impl Future<Output = Result<Response, Infallible>> + Send + use<> {
        ServiceBuilder::new()
            .layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, NO_STORE))
            .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, NO_SNIFF))
            .map_response(reply::with_json_for_413)
            .layer(RequestBodyLimitLayer::new(MAX_BODY_BYTES))
            .map_request(|request: Request<_>| request.map(|_| Body::empty()))
            .layer(CatchPanicLayer::custom(|_| reply::internal_error()))
            .service(self.router.clone())
            .call(request)
    }
}

impl<B> Service<Request<B>> for Routes {
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Box::pin(self.respond(request.map(drop)))
    }
}

/// Takes only its own paths, so the app keeps its fallback. It leaves `/fleet` to the app too, since only the
/// sidecar has a summary to serve there.
impl<S: Clone + Send + Sync + 'static> From<Routes> for Router<S> {
    fn from(routes: Routes) -> Self {
        let paths = endpoints().into_iter().map(|(path, _)| path).filter(|path| *path != FLEET);
        paths.fold(Self::new(), |app, path| app.route_service(path, routes.clone()))
    }
}

impl std::fmt::Debug for Routes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
