//! What a route answers.

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use readiness_api::ErrorBody;

use crate::publish::json;

const JSON: HeaderValue = HeaderValue::from_static("application/json; charset=utf-8");

pub(super) struct Reply {
    status: StatusCode,
    content_type: HeaderValue,
    other_headers: Vec<(HeaderName, HeaderValue)>,
    body: Bytes,
}

impl Reply {
    pub(super) fn new(
        status: StatusCode,
        content_type: HeaderValue,
        body: impl Into<Bytes>,
    ) -> Self {
        Self { status, content_type, other_headers: Vec::new(), body: body.into() }
    }

    pub(super) fn json(status: StatusCode, body: impl Into<Bytes>) -> Self {
        Self::new(status, JSON, body)
    }

    pub(super) fn error(status: StatusCode, code: &str, message: &str) -> Self {
        Self::json(status, json(&ErrorBody::new(code, message)))
    }

    pub(super) fn with(mut self, name: HeaderName, value: &'static str) -> Self {
        self.other_headers.push((name, HeaderValue::from_static(value)));
        self
    }

    /// The request's header map is emptied and used again. hyper does the same with a response's, so one
    /// map serves a whole connection.
    pub(super) fn into_response(self, method: &Method, mut headers: HeaderMap) -> Response {
        headers.clear();
        headers.insert(header::CONTENT_TYPE, self.content_type);
        for (name, value) in self.other_headers {
            headers.insert(name, value);
        }
        let body = if method == Method::HEAD {
            headers.insert(header::CONTENT_LENGTH, self.body.len().into());
            Body::empty()
        } else {
            self.body.into()
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (self.status, headers);
        response
    }
}
