//! An address that is probed over HTTP.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Method, RequestBuilder, Url};
use secrecy::ExposeSecret;

use crate::settings::{Fields, Secret};
use crate::sys::http::{Http, ProbeError};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub url: Url,
    pub token: Option<Secret>,
    pub timeout: Duration,
}

impl Endpoint {
    /// Reads `url`, `token` and `timeout`.
    pub(crate) fn read(fields: &mut Fields) -> Result<Endpoint> {
        Ok(Endpoint {
            url: fields.required("url")?,
            token: fields.optional("token")?,
            timeout: fields.positive_or("timeout", DEFAULT_TIMEOUT)?,
        })
    }

    /// A request with the token and the timeout.
    pub(crate) fn request(
        &self,
        http: &Http,
        method: Method,
    ) -> Result<RequestBuilder, ProbeError> {
        let request = http.probe(method, self.url.clone(), self.timeout)?;
        let Some(token) = &self.token else { return Ok(request) };
        Ok(request
            .bearer_auth(token.resolve().map_err(ProbeError::unusable_token)?.expose_secret()))
    }
}
