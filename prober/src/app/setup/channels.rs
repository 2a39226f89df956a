//! What `prober doctor` says of the channels. It pages nobody, and uses up no command.

use futures_util::future::join_all;

use crate::chat::refuse_shared_token;
use crate::engine::Context;
use crate::notify::services;
use crate::target::DoctorReport;

const MEND: &str = "Mend its settings, then run `prober notify-test`.";

pub(super) async fn check(report: &mut DoctorReport, context: &Context) {
    let (config, http) = (&context.config, &context.http);
    let each = config.channels.iter().map(|channel| async move {
        let pages = match services::settings_error(&*channel.service) {
            Some(settings_error) => Err(settings_error),
            None => channel.service.verify(http).await,
        };
        let commands = async {
            refuse_shared_token(context, channel, false).await?;
            let Some(inbox) = channel.inbox() else { return Ok(None) };
            inbox.diagnose(http).await
        };
        (channel, pages, commands.await)
    });
    let faults = context.pager.faults();
    for (channel, pages, commands) in join_all(each).await {
        let subject = format!("channel {}", channel.name);
        match (pages, faults.iter().find(|fault| fault.id.subject.as_ref() == Some(&channel.name)))
        {
            (Err(cause), _) if cause.is_permanent() => report.fail(&subject, cause, MEND),
            (Err(cause), _) => report.fail(&subject, cause, "Check the network, and try again."),
            (Ok(_), Some(fault)) => report.fail(&subject, &fault.summary, &fault.advice.text),
            (Ok(found), None) => report.ok(&subject, found),
        }
        if channel.service.needs_mention() && !channel.mentions.is_set() {
            report.warn(
                &subject,
                "its pages mention nobody, so they may wake no one",
                "Set `mention` to whoever is on call, or to [] if every message there notifies them.",
            );
        }
        if let Some((found, mend)) = channel.service.outdated_setting() {
            report.warn(&subject, found, mend);
        }
        let subject = format!("{subject} commands");
        match commands {
            _ if channel.inbox().is_none() => {}
            Ok(None) => report.ok(&subject, format!("from {}", channel.allow_users.join(", "))),
            Ok(Some((found, mend))) => report.warn(&subject, found, mend),
            Err(cause) => report.fail(&subject, cause, "Until that is mended, none is read."),
        }
    }
    for backlog in context.pager.backlogs() {
        report.warn("channels", backlog, "Each run tries again.");
    }
    if let Some(settings_error) =
        config.ping.as_ref().and_then(|url| services::resolve_url("url", url).err())
    {
        report.fail("[ping]", settings_error, MEND);
    }
}
