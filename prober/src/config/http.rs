//! The settings of `kind = "http"`.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use toml::Value;

use super::fields::{Fields, OneOrMore};
use super::secret::Secret;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// An address that is asked over HTTP.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub url: Url,
    pub token: Option<Secret>,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Http {
    pub endpoint: Endpoint,
    /// With none, any from 200 to 299.
    pub statuses: Vec<u32>,
    pub json: Option<JsonField>,
}

#[derive(Clone, Debug)]
pub(crate) struct JsonField {
    /// Keys joined by dots, or a JSON Pointer.
    pub path: String,
    /// With none, anything but `null` and `false`.
    pub value: Option<serde_json::Value>,
}

pub(super) fn read_timeout(fields: &mut Fields) -> Result<Duration> {
    match fields.optional("timeout")?.unwrap_or(DEFAULT_TIMEOUT) {
        Duration::ZERO => Err(fields.error("`timeout` must be more than 0")),
        timeout => Ok(timeout),
    }
}

impl Endpoint {
    pub(super) fn read(fields: &mut Fields) -> Result<Endpoint> {
        Ok(Endpoint {
            url: fields.required("url")?,
            token: fields.optional("token")?,
            timeout: read_timeout(fields)?,
        })
    }
}

impl Http {
    pub(super) fn read(fields: &mut Fields) -> Result<Http> {
        let endpoint = Endpoint::read(fields)?;
        let statuses = fields.optional::<OneOrMore<u32>>("status")?.unwrap_or_default().0;
        if statuses.iter().any(|status| !(200..600).contains(status)) {
            return Err(fields.error("`status` must be from 200 to 599"));
        }
        let path = fields.optional::<String>("json_field")?.filter(|path| !path.is_empty());
        let json = match (path, fields.optional::<Value>("json_value")?) {
            (None, None) => None,
            (None, Some(_)) => return Err(fields.error("`json_value` needs a `json_field`")),
            (_, Some(Value::Array(_) | Value::Table(_) | Value::Datetime(_))) => {
                return Err(fields.error("`json_value` must be text, a number, true or false"));
            }
            (Some(path), value) => {
                Some(JsonField { path, value: value.map(serde_json::to_value).transpose()? })
            }
        };
        Ok(Http { endpoint, statuses, json })
    }
}
