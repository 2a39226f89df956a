//! `prober notify-test`.

use anyhow::{Result, ensure};
use prober_policy::Verdict;
use serde_json::json;

use crate::engine::Context;
use crate::notify::ping;
use crate::sys::console::print;
use crate::sys::http::ServiceError;

/// Sends each channel a test page and the dead-man's switch a ping, and says how each went.
pub(super) async fn run(context: &Context, as_json: bool) -> Result<Verdict> {
    let Context { config, pager, http, .. } = context;
    ensure!(
        !config.channels.is_empty() || config.ping.is_some(),
        "no [[channel]] is set, so there is nowhere to send a page; add one to prober.toml"
    );
    let pinged = async { Some(ping(http, config.ping.as_ref()?, true).await) };
    let (sent, pinged) = tokio::join!(pager.test(), pinged);
    let failed = sent.iter().map(|(_, result)| result).chain(&pinged).any(Result::is_err);
    if as_json {
        let channels: Vec<_> = sent.iter().map(|(it, result)| as_value(&it.name, result)).collect();
        let ping = pinged.as_ref().map(|result| as_value("ping", result));
        print(format_args!("{:#}", json!({"version": 1, "channels": channels, "ping": ping})));
    } else {
        let named = sent.iter().map(|(channel, result)| (channel.name.as_str(), result));
        for (name, result) in named.chain(pinged.iter().map(|result| ("[ping]", result))) {
            match result {
                Ok(()) => print(format_args!("{name}: sent")),
                Err(cause) if cause.is_permanent() => {
                    print(format_args!("{name}: refused: {cause}"))
                }
                Err(cause) => print(format_args!("{name}: not sent: {cause}")),
            }
        }
    }
    // A channel that was just mended gets what waits for it, which also ends its fault.
    if !failed {
        pager.delivering(async {}).await;
    }
    Ok(if failed { Verdict::Unknown } else { Verdict::Well })
}

fn as_value(name: &str, result: &Result<(), ServiceError>) -> serde_json::Value {
    let failure = result.as_ref().err();
    json!({
        "name": name,
        "sent": result.is_ok(),
        "error": failure.map(ToString::to_string),
        "permanent": failure.map(ServiceError::is_permanent),
    })
}
