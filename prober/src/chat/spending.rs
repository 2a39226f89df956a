//! The commands that show and halt a gateway's spending, start it again, and back it up.

use anyhow::{Result, ensure};

use super::commands::Invocation;
use crate::control::DEFAULT_DAYS;

/// Telegram sends a bare `/start` when a chat is opened, so the command needs a word after it there.
pub(super) const FILLER: &str = "now";

pub(super) async fn usage(call: &mut Invocation<'_>) -> Result<String> {
    let words = call.words();
    let chosen = call.any(&words)?.iter().filter(|it| it.home().is_some() || !words.is_empty());
    let mut all = Vec::new();
    for target in chosen {
        all.push(call.control(target).spending(DEFAULT_DAYS).await?.lines());
    }
    ensure!(!all.is_empty(), "no target has a home on this machine");
    Ok(all.join("\n\n"))
}

pub(super) async fn brake(call: &mut Invocation<'_>) -> Result<String> {
    let target = call.one(&call.words())?;
    let in_chat = |verb| format!("send {}{verb} {}", call.prefix, target.name);
    let done = call.control(target).brake().await?;
    Ok(done
        .replace("run `prober start`", &in_chat("start"))
        .replace("run `prober stop`", &in_chat("stop")))
}

pub(super) async fn stop(call: &mut Invocation<'_>) -> Result<String> {
    let target = call.one(&call.words())?;
    let refusal = call.control(target).stop().await?;
    call.to_check = Some(target.clone());
    Ok(refusal.unwrap_or_else(|| {
        format!("{0} is stopped. To start it, send {1}start {0}", target.name, call.prefix)
    }))
}

pub(super) async fn start(call: &mut Invocation<'_>) -> Result<String> {
    let words = call
        .words()
        .into_iter()
        .filter(|it| *it != FILLER || call.context.config.target(it).is_ok());
    let (force, words): (Vec<_>, Vec<_>) = words.partition(|it| *it == "force");
    let target = call.one(&words)?;
    if let Some(refusal) = call.control(target).request_start(!force.is_empty()).await? {
        return Ok(refusal
            .replace("add --force", &format!("send {}start {} force", call.prefix, target.name)));
    }
    call.to_check = Some(target.clone());
    Ok(format!("starting {}.", target.name))
}

pub(super) async fn backup(call: &mut Invocation<'_>) -> Result<String> {
    let target = call.one(&call.words())?;
    let (mut answer, problems) = call.control(target).backup(false).await?;
    answer.extend(
        problems.iter().map(|it| format!("\n{}: {}. {}", target.name, it.summary, it.advice)),
    );
    Ok(answer)
}
