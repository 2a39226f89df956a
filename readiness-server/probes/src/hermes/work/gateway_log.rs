//! What `logs/gateway.log` says that the database does not: that a turn has arrived, has been stopped or has
//! ended, that a reply was streamed, and that the gateway has shut down.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::records::Id;
use crate::files::ReadError;
use crate::log_line::{Level, LogLine, Tail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Arrived {
        chat: Id,
    },
    Ended {
        /// As the log names it, which may be by a hash.
        chat: Id,
        /// Older versions leave this out.
        conversation: Option<Id>,
        took: Duration,
        asked_model: bool,
    },
    /// A reply is on its way to a platform.
    Sending,
    /// The platform has taken the whole of a reply, which the database therefore does not record.
    Streamed {
        conversation: Id,
        platform: Id,
        chat: Id,
    },
    /// The process may linger after this, until its threads have ended.
    ShutDown,
    /// By `/stop`, `/new` or the like.
    Stopped {
        conversation: Id,
        chat: Id,
    },
    /// It shows that the log was being kept at this level.
    Other,
}

/// The entries of one process, oldest first.
pub(super) type Entries<'a> = &'a [(Timestamp, Entry)];

pub(super) fn load(path: &Path) -> Result<Tail<Entry>, ReadError> {
    Tail::read(path, entry)
}

fn entry(line: &LogLine<'_>) -> Option<Entry> {
    let chat_in = |fields| field(fields, " chat=").map(Id::of);
    let after = |prefix| line.message.strip_prefix(prefix).filter(|_| line.is_from("gateway.run"));
    // A conversation's name is `agent:PROFILE:PLATFORM:TYPE:CHAT`, and maybe a thread and a user.
    let part = |name: &str, index| Id::of(name.split(':').nth(index).unwrap_or_default());
    if let Some(fields) = after("inbound message:") {
        Some(Entry::Arrived { chat: chat_in(fields)? })
    } else if let Some(fields) = after("response ready:") {
        let seconds = field(fields, " time=").and_then(|it| it.trim_end_matches('s').parse().ok());
        Some(Entry::Ended {
            chat: chat_in(fields)?,
            conversation: field(fields, " session=").map(Id::of),
            took: seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or_default(),
            asked_model: field(fields, " api_calls=") != Some("0"),
        })
    } else if line.is_from("platforms.base") && line.message.contains("] Sending response (") {
        Some(Entry::Sending)
    } else if let Some(rest) = after("Suppressing normal final send for session ") {
        let name = rest.split(": ").next()?;
        Some(Entry::Streamed {
            conversation: Id::of(name),
            platform: Id::of_platform(name, name.split(':').nth(2).unwrap_or_default()),
            chat: part(name, 4),
        })
    } else if after("Gateway stopped (total teardown").is_some() {
        Some(Entry::ShutDown)
    } else if let Some(rest) = after("Invalidated run generation for ") {
        let name = rest.split(" → ").next()?;
        Some(Entry::Stopped { conversation: Id::of(name), chat: part(name, 4) })
    } else {
        (line.level == Level::Info).then_some(Entry::Other)
    }
}

fn field<'a>(fields: &'a str, name: &str) -> Option<&'a str> {
    fields.split_once(name)?.1.split(' ').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_persons_words_cannot_pass_for_an_entry() {
        let (chat, conversation) = (Id::of("2"), Id::of("agent:main:telegram:dm:2"));
        let took = Duration::from_millis(4500);
        for (text, expected) in [
            (
                "gateway.run: inbound message: platform=telegram user=u chat=2 msg=' chat=3 '",
                Entry::Arrived { chat },
            ),
            (
                "gateway.run: response ready: platform=telegram chat=2 time=4.5s",
                Entry::Ended { chat, conversation: None, took, asked_model: true },
            ),
            (
                "hermes_agent.gateway.run: response ready: chat=2 session=agent:main:telegram:dm:2 time=4.5s api_calls=0",
                Entry::Ended { chat, conversation: Some(conversation), took, asked_model: false },
            ),
            (
                "gateway.run: Suppressing normal final send for session agent:main:telegram:dm:2: final delivery already confirmed (streamed=True).",
                Entry::Streamed { conversation, platform: Id::of("telegram"), chat },
            ),
            (
                "gateway.run: Invalidated run generation for agent:main:telegram:dm:2 → 2 (stop_command)",
                Entry::Stopped { conversation, chat },
            ),
            ("gateway.run: Unknown command: response ready: chat=2", Entry::Other),
        ] {
            let line = format!("2026-01-31 18:00:48,509 INFO {text}");
            assert_eq!(entry(&crate::log_line::parse(&line).unwrap()), Some(expected), "{text}");
        }
    }
}
