//! The dead-man's ping: tells an outside service that the prober still runs.

use reqwest::{Method, Url};

use super::http::{Answer, below};
use super::services::reveal_url;
use super::{Failure, Http};
use crate::config::Secret;

/// Pings `url`. With `can_page` false it reports a failure, since that service is then the only one
/// that can tell a person.
pub(crate) async fn ping(http: &Http, url: &Secret, can_page: bool) -> Result<(), Failure> {
    let url = reveal_url("url", url)?;
    let url = if can_page { url } else { failing(url) };
    let answer = Answer::to(http.request(Method::GET, url)?).await?.judged(None, None)?;
    if answer.json["ok"] == false || answer.text.starts_with("OK (not found)") {
        return Err(Failure::Refused("the service knows no such check".into()));
    }
    Ok(())
}

/// Uptime Kuma takes the status in the query, and healthchecks.io in the path.
fn failing(mut url: Url) -> Url {
    if !url.path().contains("/api/push/") {
        return below(&url, &["fail"]);
    }
    url.query_pairs_mut()
        .clear()
        .extend_pairs([("status", "down"), ("msg", "pages do not arrive")]);
    url
}
