//! Puts the database's rows and the log's lines in order, and finds how each turn ended.
//!
//! A turn is answered only by a row that proves it, and cancelled only by a line that does. Any other end is a
//! failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::super::gateway_log::{Entries, Entry};
use super::super::records::{Id, Message, MessageKind};
use super::super::replies::Reply;
use super::Context;
use crate::sleep::between;

/// A reply is recorded this soon after the message that ends its turn.
const REPLY_FOLLOWS_WITHIN: Duration = Duration::from_secs(60);
/// By this long after the log or the database has a turn's end, the other has it too.
const RECORDED_WITHIN: Duration = Duration::from_secs(2);
/// The log rounds the length of a turn to this.
const ROUNDING: Duration = Duration::from_millis(100);

/// What the records come to.
#[derive(Default)]
pub(super) struct History {
    pub conversations: BTreeMap<Id, Conversation>,
    /// The time of each chat's last record.
    pub chats: BTreeMap<Id, Timestamp>,
    /// When each turn ended, whether it was answered, and its conversation where that is known.
    pub outcomes: Vec<(Timestamp, bool, Option<Id>)>,
    /// When the model last said anything.
    pub model_spoke: Option<Timestamp>,
    pub last_question: Option<Timestamp>,
}

enum Event<'a> {
    Message(&'a Message),
    Reply(&'a Reply),
    /// The log has the end of a turn that no row accounts for. With `has_failed`, it shows that the model gave nothing.
    Unanswered {
        chat: Id,
        conversation: Option<Id>,
        began: Timestamp,
        has_failed: bool,
    },
    /// The present process began, and so has none of the turns that were open.
    Start,
}

#[derive(Default)]
pub(super) struct Conversation {
    pub open: Option<OpenTurn>,
    /// When a turn ended whose reply has not been seen. A reply that was streamed never is.
    awaits_reply: Option<Timestamp>,
}

/// A turn that is not known to have ended.
#[derive(Default)]
pub(super) struct OpenTurn {
    /// A person who gets no answer asks again, which is no progress.
    pub questions: Vec<Message>,
    /// When the agent last did something.
    pub worked: Option<Timestamp>,
    pub unfinished_tools: u32,
    pub asks_person: bool,
    /// Its last row may have ended it.
    pub unproved_end: Option<Timestamp>,
}

impl History {
    pub(super) fn of(messages: &[Message], replies: &[Reply], cx: &Context<'_>) -> Self {
        // Rows are in order only within a conversation, since another's may have been written again.
        let mut latest = BTreeMap::new();
        let mut events = vec![(cx.started_at, Event::Start)];
        for message in messages {
            let at = latest.entry(message.conversation).or_insert(message.dated);
            // A question that was sent before the start may have arrived after it.
            *at = message.dated.max(*at).max(message.written.min(cx.started_at));
            events.push((*at, Event::Message(message)));
        }
        events.extend(unanswered_ends(messages, cx));
        events.extend(replies.iter().map(|reply| (reply.created, Event::Reply(reply))));
        events.sort_by_key(|(at, _)| *at);

        let mut history = Self::default();
        for (at, event) in events {
            match event {
                Event::Message(message) => history.add_message(message, cx),
                Event::Reply(reply) => history.add_reply(reply, cx),
                Event::Unanswered { chat, conversation, began, has_failed } => {
                    let closed = history.close_nearest(chat, conversation, began, at);
                    if closed.is_some() && !cx.is_stopping || has_failed {
                        history.outcomes.push((at, false, closed.or(conversation)));
                    }
                }
                Event::Start => history.conversations.clear(),
            }
        }
        if cx.in_hand == 0 && !cx.is_stopping {
            let open = history.conversations.iter().filter_map(|(id, it)| {
                Some((it.open.as_ref()?.failed_at(*id, cx)?, false, Some(*id)))
            });
            history.outcomes.extend(open);
        }
        history.outcomes.sort_unstable();
        history
    }

    fn add_message(&mut self, message: &Message, cx: &Context<'_>) {
        let Message { conversation: id, written, .. } = *message;
        let kind = cx.kind_of(message);
        self.chats.insert(message.chat, written);
        if matches!(kind, MessageKind::Answer | MessageKind::ToolCalls { .. }) {
            self.model_spoke = self.model_spoke.max(Some(written));
        }
        let conversation = self.conversations.entry(id).or_default();
        match (kind, &mut conversation.open) {
            (MessageKind::Question, open) => {
                // A question that directly follows such a row has interrupted the turn, which goes on with it.
                let has_ended = |turn: &mut OpenTurn| {
                    turn.unproved_end.is_some_and(|at| between(at, message.dated) > RECORDED_WITHIN)
                };
                let failed_at = open.take_if(has_ended).and_then(|turn| turn.failed_at(id, cx));
                self.outcomes.extend(failed_at.map(|at| (at, false, Some(id))));
                self.last_question = self.last_question.max(Some(written));
                let turn = open.get_or_insert_default();
                turn.questions.push(*message);
                (turn.unfinished_tools, turn.unproved_end) = (0, None);
            }
            (MessageKind::Answer | MessageKind::Failure, _) => {
                self.outcomes.push((written, kind == MessageKind::Answer, Some(id)));
                *conversation = Conversation { open: None, awaits_reply: Some(written) };
            }
            // A delegation in the background goes on after its turn has ended, and a job's result is copied in.
            (_, None) => {}
            (MessageKind::Unproved { .. }, Some(turn)) => turn.unproved_end = Some(written),
            (MessageKind::ToolCalls { count, asks_person }, Some(turn)) => {
                (turn.unfinished_tools, turn.asks_person) = (count, asks_person);
                (turn.worked, turn.unproved_end) = (Some(written), None);
            }
            (MessageKind::ToolResult, Some(turn)) => {
                turn.unfinished_tools = turn.unfinished_tools.saturating_sub(1);
                turn.worked = Some(written);
            }
            (MessageKind::Progress, Some(turn)) => turn.worked = Some(written),
        }
    }

    /// A reply to a turn that has no answer is an apology, whatever its words.
    fn add_reply(&mut self, reply: &Reply, cx: &Context<'_>) {
        if reply.is_of_profile && !self.conversations.contains_key(&reply.conversation) {
            return;
        }
        self.chats.insert(reply.chat, reply.created);
        let conversation = self.conversations.entry(reply.conversation).or_default();
        // The open turn may have been queued behind the one that this reply is for.
        let ended = conversation.awaits_reply.take();
        let is_for_ended_turn =
            ended.is_some_and(|at| between(at, reply.created) < REPLY_FOLLOWS_WITHIN);
        let closed = conversation.open.take_if(|_| !is_for_ended_turn);
        if closed.is_some_and(|turn| !turn.was_stopped(reply.conversation, cx)) {
            self.outcomes.push((reply.created, false, Some(reply.conversation)));
        }
    }

    /// Closes the turn that the log means, and gives its conversation. Older versions name only the chat,
    /// which in a group has several conversations.
    fn close_nearest(
        &mut self,
        chat: Id,
        named: Option<Id>,
        began: Timestamp,
        at: Timestamp,
    ) -> Option<Id> {
        let open = self.conversations.iter_mut().filter_map(|(id, conversation)| {
            let is_meant = |it: &&Message| named.map_or(it.chat == chat, |named| named == *id);
            let asked = conversation.open.as_ref()?.questions.last().filter(is_meant)?;
            Some((asked.dated.duration_since(began).abs(), *id, conversation))
        });
        let (_, id, nearest) = open.min_by_key(|(distance, ..)| *distance)?;
        *nearest = Conversation { open: None, awaits_reply: Some(at) };
        Some(id)
    }
}

impl OpenTurn {
    /// When a person last stopped a turn of this conversation.
    pub(super) fn last_stop(id: Id, cx: &Context<'_>) -> Option<Timestamp> {
        last(cx.log, |it| matches!(it, Entry::Stopped { conversation, .. } if conversation == id))
    }

    pub(super) fn was_stopped(&self, id: Id, cx: &Context<'_>) -> bool {
        let asked = self.questions.last().map(|it| it.dated);
        let ended = self.unproved_end.and_then(|at| at.checked_add(RECORDED_WITHIN).ok());
        cx.log.iter().any(|(at, entry)| {
            matches!(entry, Entry::Stopped { conversation, .. } if *conversation == id)
                && Some(*at) >= asked
                && ended.is_none_or(|ended| *at <= ended)
        })
    }

    /// When it failed, given that it is over. Only a log that reaches back that far can rule out a person's stop.
    fn failed_at(&self, id: Id, cx: &Context<'_>) -> Option<Timestamp> {
        let (log_began, _) = cx.log.first()?;
        let is_known = |at: &Timestamp| at >= log_began && between(*at, cx.now) >= RECORDED_WITHIN;
        self.unproved_end.filter(|at| is_known(at) && !self.was_stopped(id, cx))
    }
}

/// The ends in the log that neither a last row nor a person's stop accounts for. `/retry` deletes the rows of the
/// turn that it repeats, and a turn that cannot reach its model may write none.
fn unanswered_ends<'a>(messages: &[Message], cx: &Context<'_>) -> Vec<(Timestamp, Event<'a>)> {
    let is_last =
        |it: &&Message| matches!(cx.kind_of(it), MessageKind::Answer | MessageKind::Failure);
    let last_rows =
        messages.iter().filter(is_last).map(|it| ([it.chat, it.conversation], it.dated));
    let stops = cx.log.iter().filter_map(|&(at, entry)| match entry {
        Entry::Stopped { chat, conversation } => Some(([chat, conversation], at)),
        _ => None,
    });
    let known: BTreeSet<_> =
        last_rows.chain(stops).flat_map(|(ids, at)| ids.map(|id| (id, at))).collect();
    let unanswered = |&(at, entry): &(Timestamp, Entry)| {
        let Entry::Ended { chat, conversation, took, asked_model } = entry else { return None };
        let began = at.checked_sub(took.saturating_add(ROUNDING)).ok()?;
        let settled = at.checked_add(RECORDED_WITHIN).ok().filter(|it| *it <= cx.now)?;
        // Renaming a profile renames its conversations, and the log may name a chat by a hash.
        let is_known = (conversation.into_iter().chain([chat]))
            .any(|id| known.range((id, began)..=(id, settled)).next().is_some());
        let has_failed =
            !asked_model || cx.failed_calls.iter().any(|call| (began..=at).contains(call));
        (!is_known).then_some((at, Event::Unanswered { chat, conversation, began, has_failed }))
    };
    cx.log.iter().filter_map(unanswered).collect()
}

pub(super) fn last(log: Entries<'_>, is_wanted: impl Fn(Entry) -> bool) -> Option<Timestamp> {
    log.iter().rfind(|(_, entry)| is_wanted(*entry)).map(|(at, _)| *at)
}
