//! Whom a channel's pages ping, and which pages do.

use anyhow::Result;
use prober_policy::{NotificationKind, Priority};

use super::channel::PRIORITIES;
use super::message::Message;
use super::services::Service;
use crate::settings::{Fields, OneOrMore};

/// Together these leave most of the shortest message of any service for the page.
const MOST_MENTIONS: usize = 10;
const MOST_BYTES_EACH: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct Mentions {
    /// As the service writes them. An empty list is a choice, and `None` may be an oversight.
    whom: Option<Vec<String>>,
    from: Priority,
}

impl Mentions {
    pub(super) fn read(fields: &mut Fields, service: &dyn Service) -> Result<Mentions> {
        let written = fields.optional::<OneOrMore<String>>("mention")?;
        let has_priority = fields.peek("mention_priority").is_some();
        let from = fields.choice_or("mention_priority", PRIORITIES, Priority::High)?;
        let Some(OneOrMore(written)) = written else {
            return match has_priority {
                true => Err(fields.missing("mention")),
                false => Ok(Mentions { whom: None, from }),
            };
        };
        if written.len() > MOST_MENTIONS {
            return Err(fields.error(format!("`mention` may have at most {MOST_MENTIONS} items")));
        }
        let mut whom = Vec::new();
        for item in written.iter().map(|item| item.trim()) {
            let mention = match item.len() {
                ..=MOST_BYTES_EACH => service.mention(item),
                _ => Err("has an item that is too long for one id"),
            };
            let mention = mention.map_err(|rule| fields.error(format!("`mention` {rule}")))?;
            // Discord refuses an id that is allowed twice.
            if !whom.contains(&mention) {
                whom.push(mention);
            }
        }
        Ok(Mentions { whom: Some(whom), from })
    }

    pub(crate) fn is_set(&self) -> bool {
        self.whom.is_some()
    }

    pub(super) fn all(&self) -> Vec<String> {
        self.whom.clone().unwrap_or_default()
    }

    /// Those whom this message pings. The end of a problem wakes nobody.
    pub(super) fn due(&self, message: &Message) -> Vec<String> {
        let mut news = message.notifications.iter().map(|(_, notification)| notification);
        let wakes =
            news.any(|it| it.priority >= self.from && it.kind != NotificationKind::Resolved);
        if wakes { self.all() } else { Vec::new() }
    }
}

/// An item of `mention`. Its id is yet to be checked by the service.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Whom<'a> {
    User(&'a str),
    Role(&'a str),
    Here,
    Everyone,
}

impl Whom<'_> {
    /// It also takes the forms that people copy out of Discord and Slack.
    pub(super) fn parse(written: &str) -> Whom<'_> {
        let inner = written.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        let word = inner.unwrap_or(written).trim_start_matches(['@', '!']);
        let role = ["role:", "&", "subteam^"].into_iter().find_map(|mark| {
            let (start, id) = word.split_at_checked(mark.len())?;
            start.eq_ignore_ascii_case(mark).then_some(id.trim())
        });
        match (role, word.to_ascii_lowercase().as_str()) {
            (Some(id), _) => Whom::Role(id),
            (None, "here") => Whom::Here,
            (None, "everyone" | "channel") => Whom::Everyone,
            (None, _) => Whom::User(word),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_may_be_written_as_its_service_does() {
        for (forms, whom) in [
            (["7", "<@7>", "<@!7>", "@7"], Whom::User("7")),
            (["role:7", "Role: 7", "<@&7>", "<!subteam^7>"], Whom::Role("7")),
            (["here", "@here", "<!here>", "HERE"], Whom::Here),
            (["everyone", "@everyone", "<!channel>", "@channel"], Whom::Everyone),
        ] {
            forms.into_iter().for_each(|form| assert_eq!(Whom::parse(form), whom, "{form}"));
        }
    }
}
