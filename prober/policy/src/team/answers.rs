//! Waiting for an answer, and making sure that each answer counts once.

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::Request;
use crate::bounded::keep_last;
use crate::context::Context;
use crate::deadlines::Deadline;
use crate::time::Tick;

const HANDLED_KEPT: usize = 256;

/// A wait for an answer. A reminder comes first, and then pages at ever longer intervals.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct AnswerWait {
    pub since: Tick,
    follow_ups: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FollowUp {
    Remind,
    Page,
}

impl AnswerWait {
    pub(super) fn new(since: Tick) -> Self {
        Self { since, follow_ups: 0 }
    }

    /// One that has had its reminder and its first page.
    pub(super) fn paged(since: Tick) -> Self {
        Self { since, follow_ups: 2 }
    }

    /// The follow-up that is due, if any. It is recorded as sent.
    pub(super) fn take_due(&mut self, cx: &Context) -> Option<FollowUp> {
        if !cx.has_passed(Deadline::FollowUp { sent: self.follow_ups }, self.since) {
            return None;
        }
        *self = Self { since: cx.tick, follow_ups: self.follow_ups.saturating_add(1) };
        Some(if self.follow_ups == 1 { FollowUp::Remind } else { FollowUp::Page })
    }
}

/// The answers and messages that have been acted on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct HandledIds(Vec<String>);

impl HandledIds {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether the id is new, as a set does.
    pub(super) fn insert(&mut self, id: &str) -> bool {
        let is_new = !self.0.iter().any(|handled| handled == id);
        if is_new {
            self.0.push(id.into());
            keep_last(&mut self.0, HANDLED_KEPT);
        }
        is_new
    }

    /// What a person has just said about `id`. Each answer is returned once.
    pub(super) fn take_answer<'a>(&mut self, id: &str, cx: &Context<'a>) -> Option<&'a Answer> {
        cx.controls.requests.iter().find_map(|request| match request {
            Request::Answer(answer) if answer.about.eq_ignore_ascii_case(id) => {
                self.insert(&answer.token).then_some(answer)
            }
            _ => None,
        })
    }
}
