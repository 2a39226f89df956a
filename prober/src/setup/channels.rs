//! What `prober doctor` says of the channels. It pages nobody, and uses up no command.

use futures_util::future::join_all;

use super::checkup::Checkup;
use crate::page::services;
use crate::run::Context;

const MEND: &str = "Mend its settings, then run `prober notify-test`.";

pub(super) async fn check(checkup: &mut Checkup, context: &Context) {
    let (config, http) = (&context.config, &*context.pager.http);
    let each = config.channels.iter().map(|channel| async move {
        let pages = match services::flaw(&*channel.service) {
            Some(flaw) => Err(flaw),
            None => channel.service.verify(http).await,
        };
        let commands = async {
            crate::chat::refuse_shared_token(config, channel).await?;
            let Some(inbox) = channel.inbox() else { return Ok(None) };
            inbox.diagnose(http).await
        };
        (channel, pages, commands.await)
    });
    let faults = context.pager.faults();
    for (channel, pages, commands) in join_all(each).await {
        let subject = format!("channel {}", channel.name);
        match (pages, faults.iter().find(|fault| fault.key == subject)) {
            (Err(cause), _) if cause.is_permanent() => checkup.fail(&subject, cause, MEND),
            (Err(cause), _) => checkup.fail(&subject, cause, "Check the network, and try again."),
            (Ok(_), Some(fault)) => checkup.fail(&subject, &fault.summary, &fault.advice),
            (Ok(found), None) => checkup.ok(&subject, found),
        }
        let subject = format!("{subject} commands");
        match commands {
            _ if channel.inbox().is_none() => {}
            Ok(None) => checkup.ok(&subject, format!("from {}", channel.allow_users.join(", "))),
            Ok(Some((found, mend))) => checkup.warn(&subject, found, mend),
            Err(cause) => checkup.fail(&subject, cause, "Until that is mended, none is read."),
        }
    }
    for backlog in context.pager.backlogs() {
        checkup.warn("channels", backlog, "Each run tries again.");
    }
    if let Some(flaw) = config.ping.as_ref().and_then(|url| services::reveal_url("url", url).err())
    {
        checkup.fail("[ping]", flaw, MEND);
    }
}
