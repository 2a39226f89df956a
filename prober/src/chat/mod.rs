//! Commands from chat. `reader` fetches them, each at most once, `parse` takes them apart, and
//! `commands` carries them out.

mod commands;
mod parse;
mod reader;
mod shared_token;
mod spending;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;

pub(crate) use self::commands::chat_command_for;
pub(crate) use self::shared_token::refuse_shared_token;
use crate::control::TargetControl;
use crate::engine::{CheckResult, Context};
use crate::notify::Channel;
use crate::sys::{clock, uncancellable};
use crate::target::Target;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// The channels that take commands. A run for some of the targets reads none: a command may be about
/// any of them.
fn channels(context: &Context) -> impl Iterator<Item = &Channel> {
    let config = &context.config;
    config.channels.iter().filter(|channel| channel.inbox().is_some() && config.is_whole())
}

/// Obeys the commands that wait. Returns the checks that they led to.
pub(crate) async fn answer_once(context: &Arc<Context>) -> Vec<CheckResult> {
    let each = channels(context).map(|channel| async move {
        let targets = read(context, channel).await.to_check.into_iter();
        join_all(targets.map(|target| follow_up(context.clone(), channel.clone(), target))).await
    });
    join_all(each).await.into_iter().flatten().collect()
}

/// Obeys commands as they come. It ends at once if no channel takes any.
pub(crate) async fn keep_answering(context: &Arc<Context>) {
    let each = channels(context).map(|channel| async move {
        let (mut checks, mut pause) = (JoinSet::new(), POLL_INTERVAL);
        loop {
            let round = read(context, channel).await;
            for target in round.to_check {
                checks.spawn(follow_up(context.clone(), channel.clone(), target));
            }
            while checks.try_join_next().is_some() {}
            pause = if round.failed { (pause * 2).min(LONGEST_BACKOFF) } else { POLL_INTERVAL };
            tokio::time::sleep(pause).await;
        }
    });
    join_all(each).await;
}

/// A command whose cursor is saved is never read again, so a reload must not come before its answer.
async fn read(context: &Arc<Context>, channel: &Channel) -> reader::Round {
    let (context, channel) = (context.clone(), channel.clone());
    uncancellable::run(async move { reader::read(&context, &channel).await })
        .await
        .unwrap_or_default()
}

/// Checks a target now, so that what was asked for is done. The asker hears how it ended, by a page or
/// else by a reply.
async fn follow_up(context: Arc<Context>, channel: Channel, target: Arc<Target>) -> CheckResult {
    let control = TargetControl { context: &context, target: &target };
    let checked = control.check_now().await;
    let paged = checked
        .notifications
        .iter()
        .any(|notification| notification.priority >= channel.min_priority);
    if !paged || control.files().read(&clock::now()).muted.is_some() {
        let text = format!("{}: {}", context.config.host, commands::summary_line(&checked));
        context.pager.reply(&channel, &target.name, &text);
    }
    checked
}
