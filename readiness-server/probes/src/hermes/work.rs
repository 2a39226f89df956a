//! The checks `turns` and `deliveries`. They come from `state.db`, so the database's probe makes them.

mod background;
mod copies;
mod deliveries;
mod gateway_log;
mod records;
mod timeouts;
mod turns;

use std::time::Duration;

use jiff::Timestamp;
use readiness_api::{Check, DeliveriesCheck, Detail, PlatformState, ProcessState, TurnsCheck};

use self::gateway_log::{Entry, GatewayLog};
use self::records::Records;
use self::timeouts::Timeouts;
use crate::Options;
use crate::cached::Cached;
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::Setup;
use crate::probe::database::session::Session;
use crate::probe::work::{WINDOW, age, count};

/// How long a record is kept, and so the longest that anything stays stuck.
const HORIZON: Duration = Duration::from_hours(24);

pub(super) struct WorkWatch {
    records: Records,
    log: Cached<GatewayLog>,
    timeouts: Cached<Timeouts>,
}

#[derive(Clone, Default)]
pub(super) struct WorkReading {
    turns: Option<TurnsCheck>,
    deliveries: Option<DeliveriesCheck>,
    has_shut_down: bool,
}

impl WorkWatch {
    pub(super) fn new(setup: &Setup) -> Self {
        Self {
            records: Records::default(),
            log: Cached::new(setup.home.join("logs/gateway.log"), GatewayLog::load),
            timeouts: Cached::new(setup.home.join("config.yaml"), Timeouts::load),
        }
    }

    /// Takes in what has been written since the last call.
    pub(super) fn update(&mut self, session: &Session, gateway: &Gateway) {
        self.records.update(session.connection(), gateway, Timestamp::now());
    }

    pub(super) fn judge(&mut self, gateway: &Gateway, options: &Options) -> WorkReading {
        let (now, limit) = (Timestamp::now(), options.unanswered_after);
        let Records { messages, replies, background, forgotten, .. } = &self.records;
        let platforms = || gateway.platforms.iter().flatten();
        let in_hand = gateway.active_agents.unwrap_or_default();
        let is_cut_off = platforms().all(|(_, it)| it.state != PlatformState::Connected);
        // The other files are not read at all for a gateway that has had nothing to do.
        let has_worked = in_hand > 0
            || messages.as_ref().is_some_and(|it| !it.is_empty())
            || !background.is_empty();
        let log = (has_worked || is_cut_off).then(|| self.log.get().ok()).flatten();
        let log = log.zip(gateway.started_at.or(gateway.updated_at)).map(|(log, at)| log.since(at));
        let timeouts =
            has_worked.then(|| self.timeouts.get().ok().copied()).flatten().unwrap_or_default();

        let cx = turns::Context { now, limit, in_hand, log, timeouts };
        let turns = messages.as_deref().map(|messages| {
            // An apology would seem the last outcome if the answers that followed it were out of reach.
            let replies = replies.as_deref().unwrap_or_default();
            let replies = &replies[replies.partition_point(|it| it.created < *forgotten)..];
            let history = turns::History::of(messages, replies, &cx);
            let mut turns = history.judge(&cx);
            turns.background = Some(background.progressing(now, limit, timeouts));
            turns
        });
        let log = log.unwrap_or_default();
        let deliveries = replies.as_deref().map(|recorded| {
            let all: Vec<_> = recorded.iter().copied().chain(deliveries::streamed(log)).collect();
            deliveries::judge(&all, platforms().map(|(name, _)| name), now, limit)
        });
        let has_shut_down = is_cut_off && log.iter().any(|(_, entry)| *entry == Entry::ShutDown);
        WorkReading { turns, deliveries, has_shut_down }
    }
}

impl WorkReading {
    pub(super) fn report(mut self, draft: &mut Draft<'_>) {
        if !matches!(draft.process, ProcessState::Alive | ProcessState::Starting) {
            let idle = Check::noted(Detail::NotRunning);
            self.turns = self.turns.map(|_| idle.into());
            self.deliveries = self.deliveries.map(|_| idle.into());
        }
        draft.has_shut_down = self.has_shut_down;
        (draft.checks.turns, draft.checks.deliveries) = (self.turns, self.deliveries);
    }
}
