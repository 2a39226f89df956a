//! The steps of `prober stop`.

use std::time::Duration;

use crate::messages::status;
use crate::{Condition, Observation, StopOrder, UnitState};

/// A target that was killed just now may take this long to be seen as gone.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// How far one stop has come.
#[derive(Clone, Copy, Debug, Default)]
pub enum Stopping {
    #[default]
    Begun,
    /// With the time that the stop had taken by then.
    Asked(Duration),
    Ended(Duration),
}

#[derive(Debug)]
pub enum StopStep {
    /// Tell its supervisor to stop it, or else the target itself.
    Ask,
    Wait,
    /// Send its process TERM, and KILL after this long.
    End(Duration),
    /// This order keeps it stopped.
    Done(StopOrder),
    Fail(String),
}

impl Stopping {
    /// What follows a probe. `has_process` says that the process which was there at first is still there.
    pub fn next(
        &mut self,
        seen: &Observation,
        has_process: bool,
        taken: Duration,
        timeout: Duration,
    ) -> StopStep {
        let unit = seen.facts.unit_state();
        let is_wanted_up = unit == Some(UnitState::Running);
        // The order is in force from the start, so the judge says when the target is down.
        let is_over = seen.stop_proof == Some(crate::StopProof::Order) && !is_wanted_up;
        match *self {
            Self::Begun if seen.condition == Condition::Unknown => {
                StopStep::Fail(status::it_is(&seen.summary))
            }
            Self::Begun if !is_over => {
                if let Some(reason) = seen.why_no_restart() {
                    return StopStep::Fail(status::not_stopped_for_want_of_start(reason));
                }
                *self = Self::Asked(taken);
                StopStep::Ask
            }
            // Some supervisors only send TERM, which a hung process does not obey. And a process whose wrapper
            // did not pass the signal on is left behind with none.
            Self::Asked(at) if has_process => {
                match at.saturating_add(timeout).saturating_sub(taken) {
                    left if is_wanted_up && !left.is_zero() => StopStep::Wait,
                    left => {
                        *self = Self::Ended(taken.saturating_add(left));
                        StopStep::End(left)
                    }
                }
            }
            _ if is_over => StopStep::Done(StopOrder {
                is_under_way: false,
                instance: seen.facts.instance.clone(),
                had_failed: unit == Some(UnitState::Failed),
                had_crashed: matches!(self, Self::Begun)
                    && seen.facts.report().is_some_and(|it| it.has(readiness_api::Detail::Died)),
            }),
            Self::Ended(at) if taken > at.saturating_add(LAST_WAIT) => {
                StopStep::Fail(format!("it is still {}", seen.summary))
            }
            Self::Ended(_) => StopStep::Wait,
            Self::Begun | Self::Asked(_) => {
                *self = Self::Ended(taken);
                StopStep::Wait
            }
        }
    }
}
