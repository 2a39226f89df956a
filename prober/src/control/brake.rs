//! The brake: halting a gateway's new work, on request or when it overspends.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use prober_policy::{Notification, Offer, Priority};
use readiness_api::meaning::Command;
use readiness_api::{Checks, Detail, UsageCheck};
use readiness_probes::usage::Ledger;
use serde::{Deserialize, Serialize};

use super::TargetControl;
use crate::store::{Format, StoredFile};
use crate::sys::{clock, redact};

/// A loop that is still told after a release is a new one once it has made this many calls.
const CALLS_OF_A_NEW_LOOP: u64 = 15;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct LastBrake {
    /// When it was last applied or released.
    at: Option<Timestamp>,
    /// The same, but only for a limit. The day's sum stays past the limit long after a person has resumed.
    limit_at: Option<Timestamp>,
    /// `at` is when it was applied.
    is_on: bool,
    /// The last attempt failed, and a person has been told.
    has_failed: bool,
}

impl Format for LastBrake {}

impl LastBrake {
    /// A pause ends no turn that is under way. This says why one must be ended, if it has gone on spending.
    fn cause_to_stop(
        self,
        usage: &UsageCheck,
        ledger: &Ledger,
        now: Timestamp,
    ) -> Option<&'static str> {
        let has_gone_on =
            ledger.since(self.at.filter(|_| self.is_on)?).calls >= CALLS_OF_A_NEW_LOOP;
        LastBrake { limit_at: self.at, ..self }.cause(usage, ledger, now).filter(|_| has_gone_on)
    }

    /// Why to brake now, if at all.
    fn cause(self, usage: &UsageCheck, ledger: &Ledger, now: Timestamp) -> Option<&'static str> {
        let day_ago = now.checked_sub(Duration::from_hours(24)).unwrap_or_default();
        let since = |at: Option<Timestamp>| {
            at.filter(|at| (day_ago..=now).contains(at)).map(|at| ledger.since(at))
        };
        let is_spent_again = since(self.limit_at).is_none_or(|spent| {
            usage.daily_cost.is_some_and(|limit| spent.usd() > Some(limit))
                || usage.daily_tokens.is_some_and(|limit| spent.tokens > limit)
        });
        // Where no usage is recorded, only the report tells of a loop.
        let is_new_loop = usage.calls_last_day.is_none()
            || since(self.at).is_none_or(|it| it.calls >= CALLS_OF_A_NEW_LOOP);
        let excess = usage.excess().filter(|_| is_spent_again).map(Detail::as_str);
        excess.or((usage.looping > Some(0) && is_new_loop).then_some("in a loop"))
    }
}

/// Whether the gateway has paused the work of all its profiles.
fn is_paused(checks: &Checks) -> bool {
    checks.gateway.check.detail == Some(Detail::Paused) && !checks.gateway.check.other_profile
}

impl TargetControl<'_> {
    fn brake_file(&self) -> StoredFile {
        self.target.folder(&self.context.store).file("brake.json")
    }

    fn last_brake(&self) -> LastBrake {
        self.brake_file().load().ok().flatten().unwrap_or_default()
    }

    fn save_brake(&self, last: LastBrake) -> Result<()> {
        self.brake_file().save(&last, true).map(drop).context("cannot record the brake")
    }

    /// Halts new work, by the gateway's own pause or else by a stop. Returns what was done, and how to resume.
    pub(crate) async fn brake(&self) -> Result<String> {
        let done = self.halt_new_work().await?;
        self.done(&format!("{done} To resume, run `prober start`."))
    }

    async fn halt_new_work(&self) -> Result<&'static str> {
        if let Some(home) = self.target.kind.home()
            && home.pause().await?
        {
            return Ok(
                "It is paused, and takes no new turns or jobs. A turn that is under way goes on, unless you run `prober stop`.",
            );
        }
        self.stop_for("It is stopped, since it has no pause of its own.").await
    }

    async fn stop_for(&self, words: &'static str) -> Result<&'static str> {
        self.stop().await?.map_or(Ok(words), |refusal| bail!(refusal))
    }

    /// Ends the pause that the brake has made, if there is one. A person who starts a gateway has accepted what it
    /// has spent so far.
    pub(super) async fn release_brake(&self, usage: Option<&UsageCheck>) -> Result<()> {
        let Some(home) = self.target.kind.home() else { return Ok(()) };
        if let Some(usage) = usage.filter(|_| self.target.usage.brakes_by_itself) {
            let at = Some(Timestamp::now());
            self.save_brake(LastBrake {
                at,
                limit_at: usage.excess().and(at),
                ..LastBrake::default()
            })?;
        }
        if home.unpause().await? {
            self.done("the brake is released")?;
        }
        Ok(())
    }

    /// Whether a run that has ended with these checks may call for the brake. This reads nothing while all is well.
    pub(crate) fn may_need_brake(&self, checks: &Checks) -> bool {
        self.target.usage.brakes_by_itself
            && checks.gateway.check.detail != Some(Detail::NotRunning)
            && checks.usage.as_ref().is_some_and(|it| it.excess().is_some() || it.looping > Some(0))
            && self.files().read(&clock::now()).paused.is_none()
    }

    /// Applies the brake for `on_overspend`, and says so. A failure is told once, and each later run tries again.
    pub(crate) async fn brake_if_due(&self, checks: &Checks) -> Result<Option<Notification>> {
        let Some(usage) = checks.usage.as_ref().filter(|_| self.may_need_brake(checks)) else {
            return Ok(None);
        };
        // A full disk must not keep the brake off.
        let lock = self.target.folder(&self.context.store).file("brake.lock").try_lock();
        if matches!(lock, Ok(None)) {
            return Ok(None);
        }
        let (last, ledger) =
            (self.last_brake(), self.home()?.usage(self.cx()).await.unwrap_or_default());
        let find_cause =
            if is_paused(checks) { LastBrake::cause_to_stop } else { LastBrake::cause };
        let Some(cause) = find_cause(last, usage, &ledger, Timestamp::now()) else {
            return Ok(None);
        };
        let halted = match is_paused(checks) {
            true => {
                self.stop_for("It is stopped, since its pause did not end the turn that spends.")
                    .await
            }
            false => self.halt_new_work().await,
        };
        let notice = |priority, headline, details, advice: &str, command| Notification {
            advice: Some(advice.into()),
            offers: [command, Command::Usage]
                .map(|command| Offer { command, argument: None })
                .into(),
            ..super::notes::event("brake", priority, headline, details)
        };
        let (notice, last) = match halted {
            Ok(done) => {
                let (at, headline) =
                    (Some(Timestamp::now()), format!("has been braked, since it is {cause}"));
                let advice =
                    "See what spent it with `prober usage`. To resume, run `prober start`.";
                let notice =
                    notice(Priority::High, headline, vec![done.into()], advice, Command::Start);
                (
                    notice,
                    LastBrake {
                        at,
                        limit_at: usage.excess().and(at),
                        is_on: true,
                        has_failed: false,
                    },
                )
            }
            Err(error) if last.has_failed => return Err(error),
            Err(error) => {
                let headline = format!("is {cause}, and could not be braked");
                let (details, advice) = (
                    vec![redact::redact(&format!("{error:#}"))],
                    "It goes on spending. Stop it yourself.",
                );
                (
                    notice(Priority::Urgent, headline, details, advice, Command::Stop),
                    LastBrake { has_failed: true, ..last },
                )
            }
        };
        let told = self.tell(notice).await;
        self.save_brake(last).and(told)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn after_a_release_only_new_spending_or_a_new_loop_brings_the_brake_back() {
        let now = Timestamp::from_second(1_000_000).unwrap();
        let ago = |minutes: u64| now.checked_sub(Duration::from_mins(minutes)).ok();
        let periods = json!([
            [ago(30).unwrap().as_millisecond(), [20, 900, 0, null]],
            [ago(5).unwrap().as_millisecond(), [1, 200, 0, null]]
        ]);
        let ledger = serde_json::from_value(
            json!({"accounts": [{"source": "a", "model": "m", "periods": periods}]}),
        )
        .unwrap();
        for (limit, looping, at, limit_at, expected) in [
            (1000, 0, None, None, Some("over daily tokens")),
            (1000, 0, ago(10), ago(10), None),
            (1000, 0, ago(40), ago(40), Some("over daily tokens")),
            (1000, 0, ago(10), None, Some("over daily tokens")),
            (2000, 0, None, None, None),
            (2000, 1, None, None, Some("in a loop")),
            (2000, 1, ago(10), None, None),
            (2000, 1, ago(40), None, Some("in a loop")),
        ] {
            let usage = json!({"status": "degraded", "calls_last_day": 21, "tokens_last_day": 1100, "daily_tokens": limit, "looping": looping});
            let last = LastBrake { at, limit_at, ..LastBrake::default() };
            assert_eq!(
                last.cause(&serde_json::from_value(usage.clone()).unwrap(), &ledger, now),
                expected,
                "{usage} {at:?}"
            );
        }
    }
}
