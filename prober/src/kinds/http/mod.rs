//! Any service that can be asked over HTTP.

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::future::BoxFuture;
use prober_policy::Facts;
use readiness_api::ProcessState;
use readiness_probes::files;
use reqwest::{Method, Url};
use serde_json::Value;

use super::kind::{Kind, ReadResult, Reader};
use crate::settings::{Fields, OneOrMore, Secret};
use crate::sys::http::{Http, ProbeError, is_this_machine, on_network_thread, read_body};
use crate::sys::processes;
use crate::target::{Endpoint, ProbeContext, ProbeResult, RecoveryActions, TargetKind};

pub(super) const KIND: Kind = Kind::new("http", Reader::Target(read));

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct HttpService {
    endpoint: Endpoint,
    /// With none, any from 200 to 299.
    statuses: Vec<u32>,
    json: Option<JsonField>,
}

#[derive(Clone)]
struct JsonField {
    /// Keys joined by dots, or a JSON Pointer.
    path: String,
    /// With none, anything but `null` and `false`.
    value: Option<Value>,
}

fn read(fields: &mut Fields) -> ReadResult {
    use toml::Value::{Array, Datetime, Table};
    let endpoint = Endpoint::read(fields)?;
    let statuses = fields.optional::<OneOrMore<u32>>("status")?.unwrap_or_default().0;
    if statuses.iter().any(|status| !(200..600).contains(status)) {
        return Err(fields.error("`status` must be from 200 to 599"));
    }
    let path = fields.optional::<String>("json_field")?.filter(|path| !path.is_empty());
    let json = match (path, fields.optional::<toml::Value>("json_value")?) {
        (None, None) => None,
        (None, Some(_)) => return Err(fields.error("`json_value` needs a `json_field`")),
        (_, Some(Array(_) | Table(_) | Datetime(_))) => {
            return Err(fields.error("`json_value` must be text, a number, true or false"));
        }
        (Some(path), value) => {
            Some(JsonField { path, value: value.map(serde_json::to_value).transpose()? })
        }
    };
    Ok(Arc::new(HttpService { endpoint, statuses, json }))
}

impl TargetKind for HttpService {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(self.observe(cx))
    }

    fn secrets(&self) -> Vec<&Secret> {
        self.endpoint.token.iter().collect()
    }

    fn url(&self) -> Option<&Url> {
        Some(&self.endpoint.url)
    }
}

impl HttpService {
    async fn observe(&self, cx: ProbeContext<'_>) -> Result<ProbeResult> {
        let (service, http) = (self.clone(), cx.http.clone());
        let answer = on_network_thread(async move { service.ask(&http).await }).await;
        let is_refused = matches!(answer, Err(ProbeError::NotListening));
        let process = cx.notes.started.filter(|process| processes::exists(*process));
        let (state, words) = match answer {
            Ok(None) => (ProcessState::Alive, "up".into()),
            Ok(Some(fault)) => (ProcessState::Hung, format!("failing ({fault})")),
            Err(ProbeError::OwnFault(cause)) => bail!(cause),
            // Further away, it could be a firewall that refuses.
            Err(error)
                if is_refused && process.is_none() && is_this_machine(&self.endpoint.url) =>
            {
                (ProcessState::Dead, format!("down ({error})"))
            }
            Err(error) => (ProcessState::Hung, format!("not answering ({error})")),
        };
        let instance = process.map(|process| format!("{}-{}", process.pid, process.start_time));
        let gone = Some(is_refused && process.is_none());
        let mut probe = ProbeResult::new(Facts {
            instance,
            gone,
            only_answers: true,
            ..Facts::new(state, words)
        });
        probe.actions.process = process;
        probe.set_actions(RecoveryActions::of_commands(&cx.target.commands));
        Ok(probe)
    }

    /// What is wrong with the answer, if anything. That never quotes the body.
    async fn ask(&self, http: &Http) -> Result<Option<String>, ProbeError> {
        let reply = self.endpoint.request(http, Method::GET)?.send().await?;
        let status = reply.status();
        let is_expected = match &self.statuses[..] {
            [] => status.is_success(),
            listed => listed.contains(&status.as_u16().into()),
        };
        if !is_expected {
            let refusal = ProbeError::refusal(status, self.endpoint.token.is_some());
            return refusal.map_or(Ok(Some(format!("HTTP {}", status.as_u16()))), Err);
        }
        let Some(field) = &self.json else { return Ok(None) };
        Ok(json_fault(&files::text(&read_body(reply, MAX_BODY_BYTES).await?), field))
    }
}

fn json_fault(body: &str, JsonField { path, value }: &JsonField) -> Option<String> {
    let Ok(json) = serde_json::from_str::<Value>(body) else {
        return Some("its answer is not JSON".into());
    };
    let pointer =
        if path.starts_with('/') { path.clone() } else { format!("/{}", path.replace('.', "/")) };
    // To JSON, 1 and 1.0 are one number.
    let same = |a: &Value, b: &Value| a == b || (a.is_number() && a.as_f64() == b.as_f64());
    match (json.pointer(&pointer), value) {
        (None, _) => Some(format!("its answer has no `{path}`")),
        (Some(found), Some(wanted)) if !same(found, wanted) => {
            Some(format!("`{path}` is not {wanted}"))
        }
        (Some(found @ (Value::Null | Value::Bool(false))), None) => {
            Some(format!("`{path}` is {found}"))
        }
        _ => None,
    }
}
