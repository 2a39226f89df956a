//! Whether people's messages are answered. A turn runs from a person's message to the agent's reply.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::TurnsCheck;

use super::gateway_log::{Entries, Entry};
use super::records::{Id, Message, MessageKind, Reply};
use super::timeouts::Timeouts;
use crate::probe::work::{WINDOW, age, count, judge_turns};

/// A reply is recorded this soon after the message that ends its turn.
const REPLY_FOLLOWS_WITHIN: Duration = Duration::from_secs(60);
/// By this long after the log has a turn's end, whatever the turn wrote to the database has been read.
const RECORDED_WITHIN: Duration = Duration::from_secs(2);
/// The log rounds the length of a turn to this.
const ROUNDING: Duration = Duration::from_millis(100);

/// What the records come to.
#[derive(Default)]
pub(super) struct History {
    conversations: BTreeMap<Id, Conversation>,
    /// The time of each chat's last record.
    chats: BTreeMap<Id, Timestamp>,
    /// When each turn ended, and whether it was answered.
    outcomes: Vec<(Timestamp, bool)>,
    /// When the model last said anything.
    model_spoke: Option<Timestamp>,
}

enum Event<'a> {
    Message(&'a Message),
    Reply(&'a Reply),
    /// The log has the end of a turn that wrote no last message.
    Unanswered {
        chat: Id,
        began: Timestamp,
    },
}

#[derive(Default)]
struct Conversation {
    open: Option<OpenTurn>,
    /// When a turn ended whose reply has not been seen. A reply that was streamed never is.
    awaits_reply: Option<Timestamp>,
}

/// A turn that has not ended, as far as the database shows.
#[derive(Default)]
struct OpenTurn {
    /// A person who gets no answer asks again, which is no progress.
    questions: Vec<Message>,
    /// When the agent last did something.
    worked: Option<Timestamp>,
    unfinished_tools: u32,
    asks_person: bool,
}

/// A person's wait for an answer.
struct Wait {
    chat: Id,
    began: Timestamp,
    progressed: Timestamp,
    /// The date of the turn's last row. `progressed` can be later, since a question waits from when it is seen.
    dated: Timestamp,
    is_for_model: bool,
    /// For this long after that, the turn may itself be waiting for the person.
    excused: Duration,
}

/// What is known beside the database.
pub(super) struct Context<'a> {
    pub now: Timestamp,
    /// A turn is stuck after this long without progress.
    pub limit: Duration,
    /// How many turns the gateway says that it has in hand. This can be too high, or too low.
    pub in_hand: u64,
    pub log: Option<Entries<'a>>,
    pub timeouts: Timeouts,
}

impl History {
    pub(super) fn of(messages: &[Message], replies: &[Reply], cx: &Context<'_>) -> Self {
        // Rows are in order only within a conversation, since another's may have been written again.
        let mut latest = BTreeMap::new();
        let mut events = Vec::new();
        for message in messages {
            let at = latest.entry(message.conversation).or_insert(message.dated);
            *at = message.dated.max(*at);
            events.push((*at, Event::Message(message)));
        }
        events.extend(unanswered_ends(messages, cx));
        events.extend(replies.iter().map(|reply| (reply.created, Event::Reply(reply))));
        events.sort_by_key(|(at, _)| *at);

        let mut history = Self::default();
        for (at, event) in events {
            match event {
                Event::Message(message) => history.add_message(message),
                Event::Reply(reply) => history.add_reply(reply),
                Event::Unanswered { chat, began } => history.add_unanswered(chat, began, at),
            }
        }
        history.outcomes.sort_unstable();
        history
    }

    fn add_message(&mut self, message: &Message) {
        let Message { kind, written, .. } = *message;
        self.chats.insert(message.chat, written);
        if matches!(kind, MessageKind::Answer | MessageKind::ToolCalls { .. }) {
            self.model_spoke = self.model_spoke.max(Some(written));
        }
        let conversation = self.conversations.entry(message.conversation).or_default();
        match (kind, &mut conversation.open) {
            (MessageKind::Question, open) => {
                let turn = open.get_or_insert_default();
                turn.questions.push(*message);
                turn.unfinished_tools = 0;
            }
            (MessageKind::Answer | MessageKind::Apology | MessageKind::Other, _) => {
                if kind != MessageKind::Other {
                    self.outcomes.push((written, kind == MessageKind::Answer));
                }
                *conversation = Conversation { open: None, awaits_reply: Some(written) };
            }
            // A delegation in the background goes on after its turn has ended.
            (_, None) => {}
            (MessageKind::ToolCalls { count, asks_person }, Some(turn)) => {
                (turn.unfinished_tools, turn.asks_person) = (count, asks_person);
                turn.worked = Some(written);
            }
            (MessageKind::ToolResult, Some(turn)) => {
                turn.unfinished_tools = turn.unfinished_tools.saturating_sub(1);
                turn.worked = Some(written);
            }
            (MessageKind::Progress, Some(turn)) => turn.worked = Some(written),
        }
    }

    /// A failed turn may leave no message of its own. The apology for it is then its only trace.
    fn add_reply(&mut self, reply: &Reply) {
        self.chats.insert(reply.chat, reply.created);
        let conversation = self.conversations.entry(reply.conversation).or_default();
        let ended = conversation.awaits_reply.take();
        let is_for_ended_turn = match conversation.open {
            // The next message was queued behind that turn.
            Some(_) => ended.is_some() && !reply.is_apology,
            None => ended.is_some_and(|at| age(at, reply.created) < REPLY_FOLLOWS_WITHIN),
        };
        if !is_for_ended_turn && (conversation.open.take().is_some() || reply.is_apology) {
            self.outcomes.push((reply.created, false));
        }
    }

    /// Hermes records no reply to a turn that a command began, such as `/retry`. The log names only the chat,
    /// which in a group has several conversations.
    fn add_unanswered(&mut self, chat: Id, began: Timestamp, at: Timestamp) {
        let open = self.conversations.values_mut().filter_map(|conversation| {
            let asked =
                conversation.open.as_ref()?.questions.last().filter(|it| it.chat == chat)?;
            Some((asked.dated.duration_since(began).abs(), conversation))
        });
        if let Some((_, conversation)) = open.min_by_key(|(distance, _)| *distance) {
            *conversation = Conversation { open: None, awaits_reply: Some(at) };
            self.outcomes.push((at, false));
        }
    }

    pub(super) fn judge(&self, cx: &Context<'_>) -> TurnsCheck {
        let waiting = self.waiting(cx);
        let stalls = waiting.iter().map(|wait| wait.stalled_for(cx));
        let recent = self.outcomes.iter().filter(|(at, _)| age(*at, cx.now) < WINDOW);
        let failed_in_a_row = count(self.outcomes.iter().rev().take_while(|(_, ok)| !ok));
        let oldest = waiting.iter().map(|wait| age(wait.began, cx.now)).max();

        let mut turns = TurnsCheck::default();
        turns.waiting = count(waiting.iter());
        turns.stuck = count(stalls.clone().filter(|stall| *stall >= cx.limit));
        turns.oldest_wait_seconds = Some(oldest.unwrap_or_default().as_secs());
        turns.stalled_seconds = Some(stalls.max().unwrap_or_default().as_secs());
        turns.window_seconds = Some(WINDOW.as_secs());
        turns.answered = count(recent.clone().filter(|(_, ok)| *ok));
        turns.failed = count(recent.filter(|(_, ok)| !ok));
        turns.failed_in_a_row = failed_in_a_row;
        turns.awaiting_model = count(
            waiting.iter().filter(|it| it.is_for_model && self.model_spoke <= Some(it.progressed)),
        );
        turns.past_timeouts = turns.stuck;
        turns.check = judge_turns(&turns);
        turns
    }

    fn waiting(&self, cx: &Context<'_>) -> Vec<Wait> {
        let open = self.conversations.iter().filter_map(|(id, it)| Some((id, it.open.as_ref()?)));
        let mut waits: Vec<_> = open.filter_map(|(id, turn)| turn.wait(*id, cx)).collect();
        // The gateway does not say which turns it has in hand, so those are taken to be the least alarming.
        waits.sort_by_key(|wait| wait.stalled_for(cx));
        let in_hand = usize::try_from(cx.in_hand).unwrap_or(usize::MAX);
        let lost = waits.split_off(in_hand.min(waits.len()));
        let unrecorded = self.unrecorded(cx.log.unwrap_or_default(), &waits);
        waits.extend(unrecorded.into_iter().take(in_hand - waits.len()));
        waits.extend(lost.into_iter().filter(|wait| self.is_still_awaited(wait, cx)));
        waits
    }

    /// Turns that have arrived, and have not got as far as their first record.
    fn unrecorded(&self, log: Entries<'_>, recorded: &[Wait]) -> Vec<Wait> {
        let mut arrivals = BTreeMap::new();
        for &(at, entry) in log {
            match entry {
                Entry::Arrived { chat } => arrivals.insert(chat, at),
                Entry::Ended { chat, .. } | Entry::Stopped { chat, .. } => arrivals.remove(&chat),
                Entry::Streamed { .. } | Entry::ShutDown | Entry::Other => None,
            };
        }
        arrivals.retain(|chat, at| {
            self.chats.get(chat).is_none_or(|last| last < at)
                && recorded.iter().all(|wait| wait.chat != *chat)
        });
        let wait = |(chat, at)| Wait {
            chat,
            began: at,
            progressed: at,
            dated: at,
            is_for_model: false,
            excused: Duration::ZERO,
        };
        arrivals.into_iter().map(wait).collect()
    }

    /// For a turn that the gateway has let go of. Only a log that was being kept can show that it neither
    /// ended nor was stopped. It is given up after a while, or once work has flowed again.
    fn is_still_awaited(&self, wait: &Wait, cx: &Context<'_>) -> bool {
        let Some(log @ [(log_began, _), ..]) = cx.log else { return false };
        let ended = last_end(log, wait.chat);
        let stuck_for = wait.stalled_for(cx).saturating_sub(cx.limit);
        let has_flowed = self.outcomes.iter().any(|(at, ok)| *ok && age(*at, cx.now) < stuck_for);
        *log_began <= wait.progressed
            && ended < Some(wait.dated)
            && !has_flowed
            && stuck_for < WINDOW
    }
}

impl OpenTurn {
    /// `None` if the person has stopped it, which leaves no trace in the database.
    fn wait(&self, id: Id, cx: &Context<'_>) -> Option<Wait> {
        let (log, latest) = (cx.log.unwrap_or_default(), self.questions.last()?);
        let stopped =
            last(log, |it| matches!(it, Entry::Stopped { conversation, .. } if conversation == id));
        if stopped >= Some(latest.dated) {
            return None;
        }
        // An earlier question counts if the log reaches back to it, and shows no end since.
        let ended = last_end(log, latest.chat);
        let from = log.first().map(|(began, _)| stopped.max(ended).unwrap_or(*began));
        let mut unanswered =
            self.questions.iter().filter(|it| from.is_some_and(|from| it.dated > from));
        let began = unanswered.clone().next().unwrap_or(latest).written;
        let asked = unanswered.find(|it| Some(it.written) >= self.worked).unwrap_or(latest).written;
        let excused = match self.unfinished_tools {
            0 => Duration::ZERO,
            _ if self.asks_person => cx.timeouts.clarify.max(cx.timeouts.approval),
            _ => cx.timeouts.approval,
        };
        let progressed = asked.max(self.worked.unwrap_or_default());
        let dated = latest.dated.max(self.worked.unwrap_or_default());
        let is_for_model = self.unfinished_tools == 0;
        Some(Wait { chat: latest.chat, began, progressed, dated, is_for_model, excused })
    }
}

impl Wait {
    fn stalled_for(&self, cx: &Context<'_>) -> Duration {
        age(self.progressed, cx.now).saturating_sub(self.excused)
    }
}

/// The ends in the log that neither a last message nor a person's stop accounts for.
fn unanswered_ends<'a>(messages: &[Message], cx: &Context<'_>) -> Vec<(Timestamp, Event<'a>)> {
    use MessageKind::{Answer, Apology, Other};
    let log = cx.log.unwrap_or_default();
    let last_messages = messages.iter().filter(|it| matches!(it.kind, Answer | Apology | Other));
    let mut known: BTreeSet<_> = last_messages.map(|it| (it.chat, it.dated)).collect();
    known.extend(log.iter().filter_map(|&(at, entry)| match entry {
        Entry::Stopped { chat, .. } => Some((chat, at)),
        _ => None,
    }));
    let unanswered = |&(at, entry): &(Timestamp, Entry)| {
        let Entry::Ended { chat, took } = entry else { return None };
        let began = at.checked_sub(took.saturating_add(ROUNDING)).ok()?;
        let settled = at.checked_add(RECORDED_WITHIN).ok().filter(|it| *it <= cx.now)?;
        let is_known = known.range((chat, began)..=(chat, settled)).next().is_some();
        (!is_known).then_some((at, Event::Unanswered { chat, began }))
    };
    log.iter().filter_map(unanswered).collect()
}

fn last_end(log: Entries<'_>, of: Id) -> Option<Timestamp> {
    last(log, |entry| matches!(entry, Entry::Ended { chat, .. } if chat == of))
}

fn last(log: Entries<'_>, is_wanted: impl Fn(Entry) -> bool) -> Option<Timestamp> {
    log.iter().rfind(|(_, entry)| is_wanted(*entry)).map(|(at, _)| *at)
}

#[cfg(test)]
mod tests;
