//! The status page: one document that holds no gateway data and may load nothing from elsewhere.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use readiness_api::internal::{DISCOVERY_KIND, FLEET_ONLY};
use readiness_api::{Checks, Detail, Obstacle, Problem};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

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
    include_str!("../../assets/usage.js"),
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

/// What the scripts need from the declarations: what each phrase means, and each check's title by rank.
fn constants() -> String {
    let details = Detail::ALL.iter().map(|it| {
        let mut meaning = json!(it.meaning());
        meaning["judges"] = json!(!it.has_nothing_to_judge());
        (it.as_str(), meaning)
    });
    let problems = Problem::ALL.iter().map(|it| (it.as_str(), json!(it.meaning())));
    let obstacles = Obstacle::ALL.iter().map(|it| (it.as_str(), json!(it.meaning())));
    let mut checks = Checks::DECLARED.to_vec();
    checks.sort_by_key(|check| check.rank);
    let tables: [(_, Value); _] = [
        ("DETAILS", details.collect()),
        ("PROBLEMS", problems.collect()),
        ("OBSTACLES", obstacles.collect()),
        ("NO_GATEWAY", json!(Detail::NoGateway)),
        ("FLEET_ONLY", json!(FLEET_ONLY)),
        ("DISCOVERY", json!(DISCOVERY_KIND)),
        ("CHANNEL_FAILING", json!(Problem::Channel)),
        ("TITLES", checks.iter().map(|check| json!([check.name, check.title])).collect()),
    ];
    tables
        .map(|(name, table)| format!("const {name} = {table};\n"))
        .concat()
        .replace('<', r"\u003c")
}

pub(super) async fn serve() -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, Html(PAGE.html.as_str()))
}
