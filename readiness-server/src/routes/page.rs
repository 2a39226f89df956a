//! The status page: one document that holds no gateway data and may load nothing from elsewhere.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use readiness_api::{Checks, Detail};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::publish::history::{Severity, has_nothing_to_judge};

const HTML: &str = include_str!("../../assets/status.html");
const STYLE: &str = include_str!("../../assets/status.css");
/// They share their names. The last one starts the page.
const SCRIPT: &str = concat!(
    include_str!("../../assets/format.js"),
    include_str!("../../assets/dom.js"),
    include_str!("../../assets/verdicts.js"),
    include_str!("../../assets/timeline.js"),
    include_str!("../../assets/advice.js"),
    include_str!("../../assets/parts.js"),
    include_str!("../../assets/checks.js"),
    include_str!("../../assets/target.js"),
    include_str!("../../assets/fleet.js"),
    include_str!("../../assets/page.js"),
    include_str!("../../assets/session.js"),
    include_str!("../../assets/token.js"),
);

struct Page {
    html: String,
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A browser hashes the text after turning CRLF, as a Windows checkout has it, into LF.
    let script = format!("\"use strict\";\n{}{SCRIPT}", constants()).replace('\r', "");
    let style = STYLE.replace('\r', "");
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    Page {
        policy: format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
             connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            hash(&script),
            hash(&style),
        ),
        html: HTML.replace("/* style */", &style).replace("/* script */", &script),
    }
});

/// What the scripts need from the list of checks: what each detail means, and each check's title by rank.
fn constants() -> String {
    let details = Detail::ALL.iter().map(|&it| {
        let meaning = json!({
            "advice": it.advice(),
            "remedy": remedy(it),
            "severity": Severity::of(it),
            "judges": !has_nothing_to_judge(it),
        });
        (it.as_str(), meaning)
    });
    let details: BTreeMap<_, _> = details.collect();
    let mut checks = Checks::DECLARED.to_vec();
    checks.sort_by_key(|check| check.rank);
    let titles: Vec<_> = checks.iter().map(|check| (check.name, check.title)).collect();
    format!("const DETAILS = {};\nconst TITLES = {};\n", json!(details), json!(titles))
        .replace('<', r"\u003c")
}

/// The prober's subcommand that is the first step of a detail's advice.
fn remedy(detail: Detail) -> &'static str {
    use Detail as D;
    match detail {
        _ if detail.is_config_invalid() => "restore",
        D::DbBadHeader | D::DbTruncated | D::DbEmptied | D::DbDeleted | D::DbCorrupt => {
            "restore --database"
        }
        D::Suspended
        | D::ApiNotAnswering
        | D::HeartbeatStale
        | D::SchedulerStalled
        | D::TurnStuck
        | D::MemoryNearLimit
        | D::DescriptorsNearLimit
        | D::TasksNearLimit => "restart",
        D::Died
        | D::StoppedItself
        | D::StartupFailed
        | D::SelfReported
        | D::PlatformDown
        | D::NoPlatformConnected
        | D::SchedulerFailing
        | D::ProviderErrors
        | D::TurnsFailing
        | D::RepliesFailing
        | D::RepliesStuck
        | D::JobFailed
        | D::JobUndelivered => "logs",
        _ => "status",
    }
}

pub(super) async fn serve() -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, Html(PAGE.html.as_str()))
}
