//! The latest rows of `delivery_obligations`, without their text. The gateway's own home has those of every profile.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Connection, Row};

use super::records::{Id, Unread, profile_of, text, time};

/// Hermes keeps no more than 500 rows, and none for more than a week.
const REPLIES: &str = "
    SELECT created_at, updated_at, state, session_key, platform, chat_id, substr(last_error, 1, 2500)
    FROM delivery_obligations ORDER BY rowid DESC LIMIT 500";

/// Words of the errors that are about one chat, and not about the platform.
const CHAT_ERRORS: [&str; 9] = [
    "blocked",
    "user is deactivated",
    "was kicked",
    "chat not found",
    "not a member",
    "not enough rights",
    "have no rights",
    "cannot send messages to this user",
    "not_in_channel",
];
/// The error of a reply that a start sends again before its platform is ready.
const TOO_EARLY: &str = "send_path_degraded";

#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub conversation: Id,
    pub platform: Id,
    pub chat: Id,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub state: ReplyState,
    /// Its turn may be recorded in another profile's database.
    pub is_of_profile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyState {
    Unsent,
    Delivered,
    Failed,
    /// It failed for a reason of that one chat, such as a person who has blocked the bot.
    RefusedByChat,
}

#[derive(Default)]
pub(super) struct Replies {
    /// Oldest first.
    pub all: Vec<Reply>,
    /// Each platform's last refusal, in its own words.
    pub last_errors: BTreeMap<Id, String>,
    pub unread: Option<Unread>,
}

impl Replies {
    /// `started_at` is the start of the present process.
    pub(super) fn update(&mut self, database: &Connection, started_at: Option<Timestamp>) {
        match Self::read(database, started_at) {
            Ok(replies) => *self = replies,
            Err(error) => {
                if let Some(unread) = Unread::of(&error) {
                    *self = Self { unread: Some(unread), ..Self::default() };
                }
            }
        }
    }

    fn read(database: &Connection, started_at: Option<Timestamp>) -> rusqlite::Result<Self> {
        let (mut query, mut replies) = (database.prepare(REPLIES)?, Self::default());
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let error = text(row, 6);
            let Some(reply) = reply(row) else {
                replies.unread =
                    Some(Unread::OtherForm("a row has an unknown state or time".into()));
                continue;
            };
            // A start sends what earlier processes left, and so these say nothing yet.
            let is_being_sent = reply.state == ReplyState::Unsent || error == TOO_EARLY;
            if is_being_sent && Some(reply.created) < started_at {
                continue;
            }
            if reply.state != ReplyState::Delivered && !error.is_empty() {
                replies.last_errors.entry(reply.platform).or_insert_with(|| error.into());
            }
            replies.all.push(reply);
        }
        replies.all.sort_by_key(|reply| reply.created);
        Ok(replies)
    }
}

fn reply(row: &Row<'_>) -> Option<Reply> {
    let (conversation, error) = (text(row, 3), text(row, 6).to_ascii_lowercase());
    let state = match text(row, 2) {
        "pending" | "attempting" => ReplyState::Unsent,
        "delivered" => ReplyState::Delivered,
        "failed" | "abandoned" if CHAT_ERRORS.iter().any(|it| error.contains(it)) => {
            ReplyState::RefusedByChat
        }
        "failed" | "abandoned" => ReplyState::Failed,
        _ => return None,
    };
    Some(Reply {
        conversation: Id::of(conversation),
        platform: Id::of_platform(conversation, text(row, 4)),
        chat: Id::of(text(row, 5)),
        created: time(row, 0)?,
        updated: time(row, 1)?,
        state,
        is_of_profile: profile_of(conversation).is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rows: &str) -> Replies {
        let database = Connection::open_in_memory().unwrap();
        let table = "CREATE TABLE delivery_obligations
            (created_at, updated_at, state, last_error, session_key, platform DEFAULT 't', chat_id DEFAULT '2');
            INSERT INTO delivery_obligations (created_at, updated_at, state, last_error, session_key) VALUES";
        database.execute_batch(&format!("{table} {rows}")).unwrap();
        let mut replies = Replies::default();
        replies.update(&database, Timestamp::from_second(100).ok());
        replies
    }

    #[test]
    fn an_earlier_processs_refusals_stand_and_its_unsent_replies_do_not() {
        let replies = read(
            "(90, 105, 'failed', 'send_path_degraded', 'k'), (91, 91, 'pending', NULL, 'k'),
             (92, 93, 'abandoned', 'Forbidden', 'agent:work:t:dm:2'), (106, 107, 'delivered', NULL, 'k')",
        );
        let found: Vec<_> = replies.all.iter().map(|it| (it.state, it.platform)).collect();
        let of_profile = Id::of("work:t");
        assert_eq!(found, [(ReplyState::Failed, of_profile), (ReplyState::Delivered, Id::of("t"))]);
        assert_eq!((&*replies.last_errors[&of_profile], replies.unread), ("Forbidden", None));
    }

    #[test]
    fn an_unknown_state_is_not_passed_over() {
        assert!(read("(106, 107, 'bounced', NULL, 'k')").unread.is_some());
    }
}
