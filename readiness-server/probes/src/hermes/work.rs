//! The checks `turns` and `deliveries`. They come from `state.db`, so the database's probe makes them.

mod agreement;
mod background;
mod chats;
mod copies;
mod deliveries;
mod gateway_log;
mod records;
mod replies;
mod settings;
mod turns;

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{
    Check, DeliveriesCheck, Detail, GatewayState, PlatformState, ProcessState, TurnsCheck,
};

use self::chats::Chats;
use self::gateway_log::Entry;
use self::records::{Id, Records, Unread};
use self::replies::{Replies, ReplyState};
use self::settings::SettingsWatch;
use self::turns::Context;
use super::OLDEST_WITH_RECORDS;
use super::error_log::lines::{self, Event};
use super::layout::GATEWAY_LOG;
use crate::Version;
use crate::cached::Cached;
use crate::draft::Draft;
use crate::log_line::Tail;
use crate::presence::Gateway;
use crate::probe::abilities::{Lost, report_chats};
use crate::probe::database::session::Session;
use crate::probe::work::{WINDOW, count};
use crate::probe::{Finding, Setup};
use crate::sleep::between;

/// How long a record is kept, unless it is of a failure that still stands.
const HORIZON: Duration = Duration::from_hours(24);
/// From this version on, a failed turn ends with a row that says so, and each profile has logs of its own.
const MARKS_FAILED_TURNS: Version = Version([0, 22, 0]);

pub(super) struct WorkWatch {
    records: Records,
    replies: Replies,
    chats: Chats,
    log: Cached<Tail<Entry>>,
    errors: Cached<Tail<Event>>,
    settings: SettingsWatch,
}

#[derive(Clone, Default)]
pub(super) struct WorkReading {
    turns: Judged<TurnsCheck>,
    deliveries: Judged<DeliveriesCheck>,
    /// `None` where the check `turns` tells that the records are not understood, or in a version that has none.
    failing_chats: Option<Result<Vec<Lost>, Finding>>,
    has_shut_down: bool,
}

#[derive(Clone, Default)]
struct Judged<T> {
    /// `None` in a version that keeps no such records.
    check: Option<T>,
    /// Which of its records are not understood.
    blind: Option<String>,
    quotes: Vec<String>,
}

impl WorkWatch {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            records: Records::default(),
            replies: Replies::default(),
            chats: Chats::default(),
            log: Cached::new(setup.home.join(GATEWAY_LOG), gateway_log::load),
            errors: Cached::new(setup.home.join(lines::FILE), lines::load),
            settings: SettingsWatch::default(),
        }
    }

    /// Takes in what has been written since the last call.
    pub(super) fn update(&mut self, session: &Session, gateway: &Gateway) {
        self.records.update(session.connection(), gateway, Timestamp::now());
        self.replies.update(session.connection(), gateway.started_at);
        self.chats.update(session.connection(), gateway, &self.records.messages);
    }

    pub(super) fn judge(&mut self, setup: &Setup, gateway: &Gateway) -> WorkReading {
        let now = Timestamp::now();
        let started_at = gateway.started_at.or(gateway.updated_at).unwrap_or(now);
        let in_hand = gateway.active_agents.unwrap_or_default();
        let log = self.log.get().ok();
        let present_log = log.map_or(&[][..], |log| log.since(started_at));
        // The other files are not read at all for a gateway that has had nothing to do.
        let has_worked = in_hand > 0
            || !(self.records.messages.is_empty() && self.records.background.is_empty())
            || present_log.iter().any(|(_, it)| matches!(it, Entry::Ended { .. }));
        let errors = has_worked.then(|| self.errors.get().ok()).flatten();
        let errors = errors.map_or(&[][..], |log| &log.entries);
        let failed_calls: Vec<_> =
            errors.iter().filter(|(_, it)| it.is_failed_call).map(|(at, _)| *at).collect();
        let mut platforms = gateway.platforms.iter().flatten();
        let has_shut_down = platforms.all(|(_, it)| it.state != PlatformState::Connected)
            && present_log.iter().any(|(_, it)| *it == Entry::ShutDown);
        let phase = gateway.presence.gateway_state;
        let cx = Context {
            failing_chats: &Vec::from_iter(self.chats.failing(now).map(|it| it.conversation)),
            log_began: log
                .and_then(|log| log.reaches_back_to)
                .unwrap_or(started_at)
                .max(started_at),
            is_stopping: has_shut_down
                || matches!(phase, GatewayState::Draining | GatewayState::Stopped),
            now,
            started_at,
            limit: setup.options.unanswered_after,
            in_hand,
            log: present_log,
            failed_calls: &failed_calls,
            settings: if has_worked { self.settings.get(&setup.home) } else { Default::default() },
        };

        let mut reading = WorkReading { has_shut_down, ..WorkReading::default() };
        let is_older = gateway.version.is_some() && !gateway.is_at_least(OLDEST_WITH_RECORDS);
        if !(is_older && self.records.unread.is_some()) {
            reading.turns = judge_turns(&self.records, &self.replies, errors, &cx);
        }
        if self.records.unread.is_none() {
            reading.failing_chats = self.chats.reading(now).filter(|it| it.is_ok() || !is_older);
        }
        // An older version mixes its profiles' lines in one log.
        let has_own_log = gateway.profiles.is_empty() || gateway.is_at_least(MARKS_FAILED_TURNS);
        if !is_older && has_own_log && reading.turns.blind.is_none() {
            reading.turns.blind = agreement::of_turns(&self.records.messages, &cx);
        }
        if setup.served_by.is_none() && !(is_older && self.replies.unread.is_some()) {
            let whole_log = log.map_or(&[][..], |log| &log.entries);
            reading.deliveries =
                judge_deliveries(&self.records, &self.replies, whole_log, gateway, &cx);
        }
        reading
    }
}

fn judge_turns(
    records: &Records,
    replies: &Replies,
    errors: &[(Timestamp, Event)],
    cx: &Context<'_>,
) -> Judged<TurnsCheck> {
    let blind = records.unread.as_ref().map(|unread| match unread {
        Unread::NoTable => "state.db lacks the table messages or sessions".into(),
        Unread::OtherForm(why) => format!("the messages in state.db: {why}"),
    });
    if blind.is_some() && records.messages.is_empty() {
        return Judged { check: Some(Check::ok().into()), blind, quotes: Vec::new() };
    }
    // An apology would seem the last outcome if the answers that followed it were out of reach.
    let replies = &replies.all[replies.all.partition_point(|it| it.created < records.forgotten)..];
    let (mut turns, last_answer) = turns::judge(&records.messages, replies, cx);
    turns.background = Some(records.background.progressing(cx.now, cx.limit, cx.settings));

    let is_news = |at: &Timestamp| Some(*at) > last_answer;
    let logged = |is_wanted: fn(&Event) -> bool| {
        let mut found = errors.iter().rev().filter(|(at, event)| is_news(at) && is_wanted(event));
        found.find_map(|(_, event)| event.words.clone())
    };
    let recorded =
        records.last_error.as_ref().filter(|(at, _)| is_news(at)).map(|(_, it)| it.clone());
    let quote = match turns.check.detail {
        Some(Detail::TurnsFailing) => {
            recorded.or_else(|| logged(|it| it.is_failed_call)).or_else(|| logged(|_| true))
        }
        Some(Detail::ProviderFailing) => logged(|it| it.is_failed_call),
        _ => None,
    };
    Judged { check: Some(turns), blind, quotes: Vec::from_iter(quote) }
}

fn judge_deliveries(
    records: &Records,
    replies: &Replies,
    log: &[(Timestamp, Entry)],
    gateway: &Gateway,
    cx: &Context<'_>,
) -> Judged<DeliveriesCheck> {
    // Only the log could show that a reply was streamed after a refusal.
    let log_began = log.first().map_or(cx.now, |(at, _)| *at);
    let is_known = |it: &&replies::Reply| {
        it.state == ReplyState::Delivered
            || it.updated >= log_began
            || between(it.updated, cx.now) < HORIZON
    };
    let mut all: Vec<_> =
        replies.all.iter().filter(is_known).copied().chain(deliveries::streamed(log)).collect();
    // A profile's streamed replies are in its own log.
    let has_doubt = all.iter().any(|it| it.is_of_profile && it.state != ReplyState::Delivered);
    for home in gateway.profiles.values().filter(|_| has_doubt) {
        let log = gateway_log::load(&home.join(GATEWAY_LOG));
        all.extend(log.iter().flat_map(|log| deliveries::streamed(&log.entries)));
    }
    let names = gateway.platforms.iter().flat_map(|all| all.keys());
    let check = deliveries::judge(&all, names, cx.now, cx.limit);
    let refusals =
        check.failing_platforms.iter().filter_map(|name| replies.last_errors.get(&Id::of(name)));
    Judged {
        blind: replies
            .unread
            .as_ref()
            .and_then(|it| agreement::of_replies(it, &records.messages, cx)),
        quotes: refusals.cloned().collect(),
        check: Some(check),
    }
}

impl WorkReading {
    pub(super) fn report(self, draft: &mut Draft<'_>) {
        draft.has_shut_down = self.has_shut_down;
        if let Some(failing) = self.failing_chats {
            report_chats(draft, failing);
        }
        draft.checks.turns = self.turns.report("turns", |it| it.check, draft);
        draft.checks.deliveries = self.deliveries.report("deliveries", |it| it.check, draft);
    }
}

impl<T: From<Check>> Judged<T> {
    fn report(self, name: &str, verdict: fn(&T) -> Check, draft: &mut Draft<'_>) -> Option<T> {
        let counted = self.check?;
        if !matches!(draft.process, ProcessState::Alive | ProcessState::Starting) {
            return Some(Check::noted(Detail::NotRunning).into());
        }
        // A failure that is proved is the greater news. A wait is not proved by records that are in doubt.
        let is_failing =
            matches!(verdict(&counted).detail, Some(Detail::TurnsFailing | Detail::RepliesFailing));
        if self.blind.is_some() && !is_failing {
            let is_starting = draft.process == ProcessState::Starting;
            draft.note_cause(name, self.blind);
            let blind = if is_starting {
                Check::noted(Detail::Starting)
            } else {
                Check::degraded(Detail::NotUnderstood)
            };
            return Some(blind.into());
        }
        self.quotes.into_iter().for_each(|words| draft.quote(name, Some(words)));
        Some(counted)
    }
}
