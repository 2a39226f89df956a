//! Whether people's messages are answered. A turn runs from a person's message to the agent's reply.

mod history;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use readiness_api::TurnsCheck;

use self::history::{History, OpenTurn, last};
use super::gateway_log::{Entries, Entry};
use super::records::{Id, Message, MessageKind};
use super::replies::Reply;
use super::settings::Settings;
use crate::probe::work::{WINDOW, count, judge_turns};
use crate::sleep::between;
use crate::sleep::waited;

/// A question's row is dated no longer than this before the log has its arrival.
const ARRIVES_WITHIN: Duration = Duration::from_secs(5);

/// A person's wait for an answer.
struct Wait {
    chat: Id,
    conversation: Option<Id>,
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
    /// When the present process began.
    pub started_at: Timestamp,
    /// A turn is stuck after this long without progress.
    pub limit: Duration,
    /// How many turns the gateway says that it has in hand, in all its profiles. This can be too high, or too low.
    pub in_hand: u64,
    /// That of the present process.
    pub log: Entries<'a>,
    /// From when the log should show this process's turns.
    pub log_began: Timestamp,
    /// The gateway is shutting down, and cuts its turns off.
    pub is_stopping: bool,
    /// When calls to the model provider have failed, oldest first.
    pub failed_calls: &'a [Timestamp],
    pub settings: Settings,
    /// The conversations that fail by themselves, and so say nothing of the provider.
    pub failing_chats: &'a [Id],
}

impl Context<'_> {
    fn kind_of(&self, message: &Message) -> MessageKind {
        match message.kind {
            MessageKind::Unproved { is_plain: true } if self.settings.relays_turns => {
                MessageKind::Answer
            }
            kind => kind,
        }
    }
}

/// The check, and when a turn was last answered.
pub(super) fn judge(
    messages: &[Message],
    replies: &[Reply],
    cx: &Context<'_>,
) -> (TurnsCheck, Option<Timestamp>) {
    let mut history = History::of(messages, replies, cx);
    let (in_hand, lost) = history.waits(cx);
    let (awaited, given_up): (Vec<_>, Vec<_>) =
        lost.into_iter().partition(|it| history.is_still_awaited(it, cx));
    history
        .outcomes
        .extend(given_up.iter().map(|wait| (wait.progressed, false, wait.conversation)));
    history.outcomes.sort_unstable();

    let waiting = in_hand.iter().chain(&awaited);
    let stalls = waiting.clone().map(|wait| wait.stalled_for(cx));
    let outcomes = history.outcomes.iter();
    let recent = outcomes.clone().filter(|(at, ..)| between(*at, cx.now) < WINDOW);
    let oldest = waiting.clone().map(|wait| waited(wait.began, cx.now)).max();
    let last_failed_call = cx.failed_calls.last().copied().filter(|at| {
        history.model_spoke < Some(*at) && waited(*at, cx.now) < cx.settings.silence.max(cx.limit)
    });
    let is_retrying = |wait: &&Wait| wait.is_for_model && last_failed_call >= Some(wait.dated);

    let mut turns = TurnsCheck::default();
    turns.waiting = count(waiting.clone());
    turns.stuck = count(stalls.clone().filter(|stall| *stall >= cx.limit));
    turns.oldest_wait_seconds = Some(oldest.unwrap_or_default().as_secs());
    turns.stalled_seconds = Some(stalls.max().unwrap_or_default().as_secs());
    turns.window_seconds = Some(WINDOW.as_secs());
    turns.answered = count(recent.clone().filter(|(_, ok, _)| *ok));
    turns.failed = count(recent.filter(|(_, ok, _)| !ok));
    let in_a_row = outcomes.clone().rev().take_while(|(_, ok, _)| !ok);
    turns.failed_in_a_row =
        count(in_a_row.filter(|(.., id)| id.is_none_or(|id| !cx.failing_chats.contains(&id))));
    turns.awaiting_model =
        count(waiting.filter(|it| it.is_for_model && history.model_spoke <= Some(it.progressed)));
    turns.retrying = count(in_hand.iter().filter(is_retrying));
    // A turn that the gateway has let go of is known only by a line that the log lacks, which proves too little.
    turns.past_timeouts = count(
        in_hand.iter().filter(|it| !is_retrying(it) && it.stalled_for(cx) >= cx.settings.silence),
    );
    turns.check = judge_turns(&turns);
    (turns, outcomes.rev().find(|(_, ok, _)| *ok).map(|(at, ..)| *at))
}

impl History {
    /// The turns that the gateway has in hand, and those that it has let go of with no end in the log.
    fn waits(&self, cx: &Context<'_>) -> (Vec<Wait>, Vec<Wait>) {
        let open = self.conversations.iter().filter_map(|(id, it)| Some((id, it.open.as_ref()?)));
        let mut waits: Vec<_> = open.filter_map(|(id, turn)| turn.wait(*id, cx)).collect();
        // The gateway does not say which turns it has in hand, so those are taken to be the least alarming.
        waits.sort_by_key(|wait| wait.stalled_for(cx));
        let in_hand = usize::try_from(cx.in_hand).unwrap_or(usize::MAX);
        let mut lost = waits.split_off(in_hand.min(waits.len()));
        // Only a log that was being kept can show that such a turn neither ended nor was stopped.
        lost.retain(|wait| {
            cx.log.first().is_some_and(|(began, _)| *began <= wait.progressed)
                && last_end(cx.log, wait.chat, wait.conversation) < Some(wait.dated)
        });
        let unrecorded = self.unrecorded(cx.log, &waits);
        waits.extend(unrecorded.into_iter().take(in_hand - waits.len()));
        (waits, lost)
    }

    /// Turns that have arrived, and have not got as far as their first record.
    fn unrecorded(&self, log: Entries<'_>, recorded: &[Wait]) -> Vec<Wait> {
        let mut arrivals = BTreeMap::new();
        for &(at, entry) in log {
            match entry {
                Entry::Arrived { chat } => arrivals.insert(chat, at),
                Entry::Ended { chat, .. } | Entry::Stopped { chat, .. } => arrivals.remove(&chat),
                Entry::Sending | Entry::Streamed { .. } | Entry::ShutDown | Entry::Other => None,
            };
        }
        arrivals.retain(|chat, at| match self.chats.get(chat) {
            Some(last) => last < at && recorded.iter().all(|wait| wait.chat != *chat),
            // The log may name the chat by a hash, and then any question since may be this one.
            None => self.last_question.is_none_or(|last| between(last, *at) > ARRIVES_WITHIN),
        });
        let wait = |(chat, at)| Wait {
            chat,
            conversation: None,
            began: at,
            progressed: at,
            dated: at,
            is_for_model: false,
            excused: Duration::ZERO,
        };
        arrivals.into_iter().map(wait).collect()
    }

    /// A turn that the gateway has let go of has failed after a while, or once work has flowed again.
    fn is_still_awaited(&self, wait: &Wait, cx: &Context<'_>) -> bool {
        let stuck_for = wait.stalled_for(cx).saturating_sub(cx.limit);
        let has_flowed =
            self.outcomes.iter().any(|(at, ok, _)| *ok && waited(*at, cx.now) < stuck_for);
        !has_flowed && stuck_for < WINDOW
    }
}

impl OpenTurn {
    /// `None` if the person has stopped it, or its last row may have ended it.
    fn wait(&self, id: Id, cx: &Context<'_>) -> Option<Wait> {
        let latest = self.questions.last()?;
        if self.unproved_end.is_some() || self.was_stopped(id, cx) {
            return None;
        }
        // An earlier question counts if the log reaches back to it, and shows no end since.
        let ended = Self::last_stop(id, cx).max(last_end(cx.log, latest.chat, Some(id)));
        let from = cx.log.first().map(|(began, _)| ended.unwrap_or(*began));
        let mut unanswered =
            self.questions.iter().filter(|it| from.is_some_and(|from| it.dated > from));
        let began = unanswered.clone().next().unwrap_or(latest).written;
        let asked = unanswered.find(|it| Some(it.written) >= self.worked).unwrap_or(latest).written;
        let Settings { approval, clarify, .. } = cx.settings;
        let worked = self.worked.unwrap_or_default();
        Some(Wait {
            chat: latest.chat,
            conversation: Some(id),
            began,
            progressed: asked.max(worked),
            dated: latest.dated.max(worked),
            is_for_model: self.unfinished_tools == 0,
            excused: match self.unfinished_tools {
                0 => Duration::ZERO,
                _ if self.asks_person => clarify.max(approval),
                _ => approval,
            },
        })
    }
}

impl Wait {
    fn stalled_for(&self, cx: &Context<'_>) -> Duration {
        waited(self.progressed, cx.now).saturating_sub(self.excused)
    }
}

fn last_end(log: Entries<'_>, of_chat: Id, of_conversation: Option<Id>) -> Option<Timestamp> {
    last(log, |entry| match entry {
        Entry::Ended { conversation: Some(named), .. } if of_conversation.is_some() => {
            Some(named) == of_conversation
        }
        Entry::Ended { chat, .. } => chat == of_chat,
        _ => false,
    })
}

#[cfg(test)]
mod tests;
