//! From what waits in an outbox to what a person reads. The first line is written for a lock screen.

use std::time::Duration;

use jiff::Timestamp;
use prober_policy::{Notification, NotificationKind, Offer, Priority, Topic, format_duration};
use readiness_api::meaning::Command;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::queue::{Content, Dropped, Page, Queue};
use super::thread::Thread;
use crate::settings::OWN_NAME;

/// Leaves room for the title, the advice and escapes within the smallest limit of any service.
const DIGEST_BYTES: usize = 1400;
const STATUS: &[Offer] = &[Offer { command: Command::Status, argument: None }];
const LATE_AFTER: Duration = Duration::from_mins(2);

/// One message to one channel. Its text is redacted, and not yet escaped or cut.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    /// The same at each attempt to send it.
    pub id: String,
    pub host: String,
    pub at: Timestamp,
    pub priority: Priority,
    pub title: String,
    pub lines: Vec<String>,
    /// The targets and notifications that it tells of: one, several in a digest, or none.
    pub notifications: Vec<(String, Notification)>,
    /// Whom it pings, as the service writes them. They come from the config alone.
    pub mentions: Vec<String>,
    /// The earlier message that it follows up.
    pub thread: Option<Thread>,
}

/// What to send in a chat in place of `prober COMMAND` for a target, if there is such a chat command.
pub(crate) type ChatCommandFor = fn(&Offer, Option<&str>) -> Option<String>;

/// How pages are worded for one channel.
#[derive(Clone, Debug)]
pub(super) struct Formatter {
    pub host: String,
    /// This many targets with news at once make a digest.
    pub digests_from: Option<usize>,
    /// What a command starts with, if the channel takes them.
    pub command_prefix: Option<&'static str>,
    pub names_targets: bool,
    pub chat_command: ChatCommandFor,
}

/// A notification as plain text.
pub(crate) fn render(target: &str, notification: &Notification) -> String {
    let first = format!("{target} {}", notification.headline);
    let lines = std::iter::once(&first).chain(&notification.details).chain(&notification.advice);
    lines.cloned().collect::<Vec<_>>().join("\n")
}

impl Message {
    pub(crate) fn text(&self) -> String {
        std::iter::once(&self.title).chain(&self.lines).cloned().collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn is_good_news(&self) -> bool {
        !self.notifications.is_empty()
            && self
                .notifications
                .iter()
                .all(|(_, notification)| notification.kind == NotificationKind::Resolved)
    }

    /// As JSON, for a program.
    pub(crate) fn event(&self) -> Value {
        let notifications = self.notifications.iter().map(|(target, notification)| {
            let topic = Topic { entries: Vec::new(), follows: None, ..notification.topic.clone() };
            let mut notification =
                json!(Notification { topic, offers: Vec::new(), ..notification.clone() });
            notification["target"] = json!(target);
            notification
        });
        let (kind, target) = match &self.notifications[..] {
            [] => (json!(NotificationKind::Event), json!(OWN_NAME)),
            [(target, notification)] => (json!(notification.kind), json!(target)),
            _ => (json!("digest"), Value::Null),
        };
        json!({
            "version": 1,
            "id": self.id,
            "at": self.at,
            "host": self.host,
            "target": target,
            "kind": kind,
            "priority": self.priority,
            "title": self.title,
            "text": self.text(),
            "notices": notifications.collect::<Vec<_>>(),
        })
    }

    /// What to try, in turn, with a service that objects to it. The mentions are given up last.
    pub(super) fn fallbacks(&self) -> Vec<Message> {
        if self.mentions.is_empty() {
            return vec![self.bare()];
        }
        let mut silent = Message { mentions: Vec::new(), ..self.clone() };
        silent.lines.insert(0, "The service refused this channel's `mention`.".into());
        let least = silent.bare();
        vec![self.bare(), silent, least]
    }

    /// The least that is still worth sending.
    fn bare(&self) -> Message {
        let plain = |c: &char| c.is_ascii_alphanumeric() || " :,.-".contains(*c);
        Message {
            title: self.title.chars().filter(plain).take(100).collect(),
            lines: vec!["The service refused the rest of this page.".into()],
            ..self.clone()
        }
    }
}

impl Formatter {
    /// The next message of `queue`, and how many of its pages that takes.
    pub(super) fn next(&self, queue: &Queue, now: Timestamp) -> Option<(Message, usize)> {
        if let Some(dropped) = &queue.dropped {
            return Some((self.loss(dropped), 0));
        }
        let together = digestible(&queue.pages);
        let first = queue.pages.first()?;
        let is_digest = self.digests_from.is_some_and(|least| together.len() >= least);
        let count = if is_digest { together.len() } else { 1 };
        let keys: Vec<_> = queue.pages[..count].iter().map(|page| page.key.as_str()).collect();
        let blank = self.blank(&keys.join(" "), first.at);
        let mut message = match &first.content {
            _ if count > 1 => self.digest(&together, blank),
            Content::Notification { target, notification } => {
                self.single(target, notification, blank)
            }
            Content::Reply { text } => Message { title: text.clone(), ..blank },
        };
        let age = now.duration_since(first.at).try_into().unwrap_or_default();
        if age >= LATE_AFTER {
            message.lines.insert(0, format!("Delayed: this was {} ago.", format_duration(age)));
        }
        Some((message, count))
    }

    pub(super) fn test(&self, channel: &str, now: Timestamp) -> Message {
        let mut lines = vec![format!("Pages reach the channel {channel}. There is nothing to do.")];
        lines.extend(self.command_prefix.map(|it| format!("For the commands, send {it}help")));
        Message {
            title: format!("{}: {OWN_NAME} sends this test page", self.host),
            lines,
            ..self.blank(&format!("test {now}"), now)
        }
    }

    fn blank(&self, key: &str, at: Timestamp) -> Message {
        let digest = Sha256::digest(format!("{} {key}", self.host));
        Message {
            id: digest[..12].iter().map(|byte| format!("{byte:02x}")).collect(),
            host: self.host.clone(),
            at,
            priority: Priority::Normal,
            title: String::new(),
            lines: Vec::new(),
            notifications: Vec::new(),
            mentions: Vec::new(),
            thread: None,
        }
    }

    fn single(&self, target: &str, notification: &Notification, blank: Message) -> Message {
        let named = Some(target).filter(|name| self.names_targets && *name != OWN_NAME);
        let mut lines = notification.details.clone();
        lines.extend(
            notification
                .advice
                .iter()
                .flat_map(|advice| self.advise(advice, &notification.offers, named)),
        );
        Message {
            priority: notification.priority,
            title: format!("{}: {target} {}", self.host, notification.headline),
            lines,
            notifications: vec![(target.into(), notification.clone())],
            ..blank
        }
    }

    fn digest(&self, together: &[(&str, &Notification)], blank: Message) -> Message {
        let mut groups: Vec<(Vec<&str>, &Notification)> = Vec::new();
        for (target, notification) in together {
            match groups.iter_mut().find(|(_, first)| first.headline == notification.headline) {
                Some((targets, _)) => targets.push(target),
                None => groups.push((vec![target], notification)),
            }
        }
        groups.sort_by_key(|(_, notification)| {
            (!is_trouble(notification), std::cmp::Reverse(notification.priority))
        });
        let line = |(targets, notification): &(Vec<&str>, &Notification)| match targets[..] {
            [target] => format!("{target} {}", notification.headline),
            _ => format!("Each of {} {}", targets.join(", "), notification.headline),
        };
        let mut lines: Vec<_> = groups.iter().map(line).collect();
        let (all, troubled) =
            (together.len(), together.iter().filter(|it| is_trouble(it.1)).count());
        let resolved = together
            .iter()
            .all(|(_, notification)| notification.kind == NotificationKind::Resolved);
        let headline = match troubled {
            0 if resolved => format!("the trouble with {all} targets is over"),
            0 => format!("news of {all} targets"),
            _ if troubled == all => format!("{all} targets need attention"),
            _ => format!("news of {all} targets, {troubled} in trouble"),
        };
        if troubled > 0 {
            lines.extend(self.advise("`prober status` shows more of each.", STATUS, None));
        }
        let notifications = together.iter().map(|(target, it)| (target.to_string(), (*it).clone()));
        Message {
            priority: together.iter().map(|(_, it)| it.priority).fold(Priority::Low, Ord::max),
            title: format!("{}: {headline}", self.host),
            lines,
            notifications: notifications.collect(),
            ..blank
        }
    }

    fn loss(&self, Dropped { count, from, to }: &Dropped) -> Message {
        let what = match count {
            0 => "lost the pages that waited in a damaged outbox".into(),
            _ => format!("dropped {count} page(s), since too many waited for this channel"),
        };
        let mut lines = Vec::new();
        lines.extend((*count > 0).then(|| format!("They were from {from:.0} to {to:.0}.")));
        lines.extend(self.advise("`prober status` shows how things stand now.", STATUS, None));
        Message {
            title: format!("{}: {OWN_NAME} {what}", self.host),
            lines,
            ..self.blank(&format!("loss {count} {to}"), *to)
        }
    }

    /// The advice, and the chat commands that follow it.
    fn advise(&self, advice: &str, offers: &[Offer], target: Option<&str>) -> Vec<String> {
        let choose = target
            .filter(|_| advice.contains("`prober "))
            .map(|name| format!(" (Add --target {name}.)"));
        let mut lines = vec![format!("{advice}{}", choose.unwrap_or_default())];
        let Some(prefix) = self.command_prefix else { return lines };
        let commands = offers.iter().filter_map(|offer| (self.chat_command)(offer, target));
        let commands: Vec<_> = commands.map(|command| format!("{prefix}{command}")).collect();
        if !commands.is_empty() {
            lines.push(format!("From this chat, send: {}", commands.join(" · ")));
        }
        lines
    }
}

fn is_trouble(notification: &Notification) -> bool {
    matches!(
        notification.kind,
        NotificationKind::Opened | NotificationKind::Worse | NotificationKind::Reminder
    )
}

/// The first notifications, for as long as they fit and no target comes twice, so that each target's stay in
/// order. The prober's own, and requests such as for an approval, are never folded in: their advice is
/// all that they have.
fn digestible(pages: &[Page]) -> Vec<(&str, &Notification)> {
    let (mut together, mut bytes) = (Vec::<(&str, &Notification)>::new(), 0);
    for page in pages {
        let Content::Notification { target, notification } = &page.content else { break };
        let is_new = together.iter().all(|(_, other)| other.headline != notification.headline);
        bytes += target.len() + 2 + if is_new { notification.headline.len() + 8 } else { 0 };
        let repeats = together.iter().any(|(other, _)| other == target);
        let asks = notification.kind == NotificationKind::Event
            && notification.priority >= Priority::High
            && notification.advice.is_some();
        if bytes > DIGEST_BYTES || repeats || asks || target == OWN_NAME {
            break;
        }
        together.push((target, &**notification));
    }
    together
}
