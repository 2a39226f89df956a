//! Reads one channel's commands. The cursor is on disk before a command is acted on, so none runs twice.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use prober_policy::format_duration;
use tracing::info;

use super::commands;
use super::commands::{ChatCommand, Invocation};
use super::parse::ParsedMessage;
use super::shared_token::refuse_shared_token;
use crate::engine::Context;
use crate::notify::{Channel, ChannelHealth, Inbox, InboxState, Incoming};
use crate::store::StoredFile;
use crate::sys::http::ServiceError;
use crate::target::Target;

/// An older command may no longer be what its sender wants.
const COMMAND_LIFE: Duration = Duration::from_mins(15);
/// How far the service's clock may be behind this host's.
const CLOCK_SLACK: Duration = Duration::from_mins(5);
const MOST_BATCHES: usize = 20;

#[derive(Default)]
pub(super) struct Round {
    /// The targets that commands want checked now.
    pub to_check: Vec<Arc<Target>>,
    pub failed: bool,
}

/// Obeys what has come since the last time, unless another run is doing so.
pub(super) async fn read(context: &Arc<Context>, channel: &Channel) -> Round {
    let lock = context.store.channel_file(&channel.name, "inbox.lock").try_lock();
    let file = InboxState::file(&context.store, &channel.name);
    let (Some(inbox), Ok(Some(_lock)), Ok(saved)) =
        (channel.inbox(), lock, InboxState::load(&file))
    else {
        return Round::default();
    };
    if saved.health.wait().is_some() {
        return Round::default();
    }
    let (state, round) = (saved.clone(), Round::default());
    let mut reader = Reader { context, channel, inbox, file, saved, state, round };
    match reader.catch_up().await {
        Ok(()) => reader.state.health = ChannelHealth::default(),
        Err(failure) => {
            reader.round.failed = true;
            reader.state.health.note(&failure);
            if reader.state.health.cause != reader.saved.health.cause {
                reader.log(&format!("commands are not read: {failure}"));
            }
        }
    }
    // All that this could lose is progress past messages that were no commands.
    let _ = reader.save(false);
    reader.round
}

struct Reader<'a> {
    context: &'a Arc<Context>,
    channel: &'a Channel,
    inbox: &'a dyn Inbox,
    file: StoredFile,
    saved: InboxState,
    state: InboxState,
    round: Round,
}

impl Reader<'_> {
    async fn catch_up(&mut self) -> Result<(), ServiceError> {
        let source = self.inbox.source()?;
        let is_first = source != self.state.source;
        refuse_shared_token(self.context, self.channel, !is_first).await?;
        if is_first {
            self.state = InboxState { source, began: Timestamp::now(), ..InboxState::default() };
        }
        for _ in 0..MOST_BATCHES {
            let cursor = self.state.cursor.clone();
            let batch = self.inbox.read(&self.context.http, cursor.as_deref()).await?;
            for message in batch.messages.iter().filter(|_| !is_first) {
                self.consider(message).await?;
            }
            self.state.cursor = batch.cursor;
            self.state.caught_up |= !batch.more;
            if !batch.more {
                break;
            }
            // The next read may make the service forget these.
            self.save(false)?;
        }
        Ok(())
    }

    async fn consider(&mut self, message: &Incoming) -> Result<(), ServiceError> {
        let slack = if self.state.caught_up { CLOCK_SLACK } else { Duration::ZERO };
        let is_history = elapsed(message.at, self.state.began) > slack;
        let Some(parsed) = ParsedMessage::parse(&message.text).filter(|_| !is_history) else {
            return Ok(());
        };
        let Some(command) = commands::recognise(&parsed) else { return Ok(()) };
        if !self.channel.allow_users.iter().any(|user| user.eq_ignore_ascii_case(&message.user)) {
            self.log(&format!(
                "ignored a command of user {}, who is not in `allow_users`",
                message.user
            ));
            return Ok(());
        }
        if let Some(addressee) = &parsed.addressee
            && !self.inbox.own_name(&self.context.http).await?.eq_ignore_ascii_case(addressee)
        {
            return Ok(());
        }
        self.state.cursor = Some(message.cursor.clone());
        if let Err(failure) = self.save(true) {
            self.state.cursor.clone_from(&self.saved.cursor);
            return Err(failure);
        }
        self.log(&format!("user {} sent: {}", message.user, message.text));
        let answer = self.obey(command, &parsed, message).await;
        let answer = format!("{}: {answer}", self.context.config.host);
        self.context.pager.reply(self.channel, &message.cursor, &answer);
        Ok(())
    }

    async fn obey(
        &mut self,
        command: &ChatCommand,
        parsed: &ParsedMessage,
        message: &Incoming,
    ) -> String {
        let (age, prefix) = (elapsed(message.at, Timestamp::now()), self.inbox.prefix());
        if age > COMMAND_LIFE {
            let (command, age) = (&parsed.verb, format_duration(age));
            return format!(
                "{prefix}{command} was sent {age} ago, and was not run. If you still want it, send it again."
            );
        }
        let sender = format!("user {} on {}", message.user, self.channel.name);
        let mut call = Invocation { context: self.context, parsed, prefix, sender, to_check: None };
        let answer = (command.run)(&mut call).await;
        let to_check = &mut self.round.to_check;
        let new = call.to_check.filter(|new| to_check.iter().all(|it| it.name != new.name));
        to_check.extend(new);
        answer.unwrap_or_else(|error| format!("nothing was done: {error:#}"))
    }

    fn save(&mut self, durable: bool) -> Result<(), ServiceError> {
        if self.state != self.saved {
            let save = || self.file.save(&self.state, durable);
            let saved = save().and_then(|spilled| match spilled {
                // A reboot empties the spare folder, and must not bring back the older cursor.
                Some(_) if durable => {
                    let _ = self.file.remove();
                    save()
                }
                _ => Ok(None),
            });
            saved.map_err(|cause| {
                ServiceError::Refused(format!(
                    "cannot write {}: {cause}",
                    self.file.path().display()
                ))
            })?;
            self.saved = self.state.clone();
        }
        Ok(())
    }

    fn log(&self, text: &str) {
        info!("{}: {text}", self.channel.name);
    }
}

fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
